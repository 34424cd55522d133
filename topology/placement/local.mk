topology_libtopology_la_SOURCES += \
	topology/placement/binding.c \
	topology/placement/crossing.c topology/placement/crossing.h \
	topology/placement/flows.c topology/placement/flows.h \
	topology/placement/gpu_order.c \
	topology/placement/host.c topology/placement/host.h \
	topology/placement/gpu_types.c topology/placement/gpu_types.h \
	topology/placement/nodes.c topology/placement/nodes.h \
	topology/placement/placement.c topology/placement/placement.h \
	topology/placement/review.c \
	topology/placement/warnings.c topology/placement/warnings.h \
	topology/placement/order/anneal.c \
	topology/placement/order/construct.c \
	topology/placement/order/exhaust.c \
	topology/placement/order/order.c \
	topology/placement/order/search.c topology/placement/order/search.h
