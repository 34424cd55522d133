topology_libtopology_la_SOURCES += \
	topology/node/amd_smi.c \
	topology/node/draft.c topology/node/draft.h \
	topology/node/hwloc.c \
	topology/node/nccl.c \
	topology/node/node.c topology/node/node.h \
	topology/node/nvidia_smi.c \
	topology/node/driver.c \
	topology/node/read.c \
	topology/node/smi_table.c \
	topology/node/sources.h \
	topology/node/driver.h \
	topology/node/xml.c
