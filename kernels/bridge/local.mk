noinst_LTLIBRARIES += kernels/bridge/libbridge.la
kernels_bridge_libbridge_la_SOURCES = \
	kernels/bridge/bridge.c kernels/bridge/bridge.h kernels/bridge/options.h \
	kernels/bridge/crossing.c kernels/bridge/crossing.h \
	kernels/bridge/mixed.c
kernels_bridge_libbridge_la_LIBADD = -lpthread
