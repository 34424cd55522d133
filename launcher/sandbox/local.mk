# `pentad sandbox`.
pentad_SOURCES += \
	launcher/sandbox/cgroups.c launcher/sandbox/cgroups.h \
	launcher/sandbox/cluster.c launcher/sandbox/cluster.h \
	launcher/sandbox/config.c launcher/sandbox/config.h \
	launcher/sandbox/daemons.c launcher/sandbox/daemons.h \
	launcher/sandbox/keeper.c launcher/sandbox/keeper.h \
	launcher/sandbox/kernel.c launcher/sandbox/kernel.h \
	launcher/sandbox/network.c launcher/sandbox/network.h \
	launcher/sandbox/sandbox.c
