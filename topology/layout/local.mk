topology_libspec_la_SOURCES += \
	topology/layout/grid.c topology/layout/grid.h \
	topology/layout/spec.c topology/layout/spec.h \
	topology/layout/spec_check.c \
	topology/layout/spec_parse.c \
	topology/layout/stack.c topology/layout/stack.h \
	topology/layout/stack_args.c topology/layout/stack_args.h \
	topology/layout/uneven.c topology/layout/uneven.h
