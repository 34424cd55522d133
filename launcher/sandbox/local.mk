# `pentad sandbox`.
pentad_SOURCES += \
	launcher/sandbox/cluster.c launcher/sandbox/cluster.h \
	launcher/sandbox/daemons.c launcher/sandbox/daemons.h \
	launcher/sandbox/keeper.c launcher/sandbox/keeper.h \
	launcher/sandbox/isolation.c launcher/sandbox/isolation.h \
	launcher/sandbox/sandbox.c
