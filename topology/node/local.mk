topology_libtopology_la_SOURCES += \
	topology/node/amd_smi.c \
	topology/node/cpuset.c topology/node/cpuset.h \
	topology/node/draft.c topology/node/draft.h \
	topology/node/hwloc.c \
	topology/node/kfd.c \
	topology/node/live.c \
	topology/node/nccl.c \
	topology/node/node.c topology/node/node.h \
	topology/node/nvidia_smi.c \
	topology/node/nvml.c \
	topology/node/nvml_health.h \
	topology/node/pci.c topology/node/pci.h \
	topology/node/presets.c \
	topology/node/read.c \
	topology/node/smi_table.c topology/node/smi_table.h \
	topology/node/sources.h \
	topology/node/usable.h \
	topology/node/xml.c topology/node/xml.h
