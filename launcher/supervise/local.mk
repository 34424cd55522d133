# `pentad supervise`.
launcher_libstep_la_SOURCES += launcher/supervise/spares.c launcher/supervise/spares.h
pentad_SOURCES += \
	launcher/supervise/allocation.c launcher/supervise/allocation.h \
	launcher/supervise/attempt.c launcher/supervise/attempt.h \
	launcher/supervise/child.c launcher/supervise/child.h \
	launcher/supervise/command.c launcher/supervise/command.h \
	launcher/supervise/probe.c launcher/supervise/probe.h \
	launcher/supervise/supervise.c

include tests/launcher/supervise/local.mk
