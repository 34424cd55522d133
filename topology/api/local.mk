# libpentad. Its interface only grows, so its soname stays libpentad.so.1: a release that adds to it
# raises the first and last numbers of -version-info, and PENTAD_API_VERSION.
lib_LTLIBRARIES = topology/api/libpentad.la
include_HEADERS = topology/api/pentad.h
topology_api_libpentad_la_SOURCES = topology/api/pentad.c
topology_api_libpentad_la_LIBADD = $(cost_libraries) -lpthread
# libtool takes in the archives whole; --gc-sections drops the planner again.
topology_api_libpentad_la_LDFLAGS = -shared -version-info 1:0:0 -Wl,--gc-sections \
	-Wl,--version-script=$(srcdir)/topology/api/exports.map
EXTRA_topology_api_libpentad_la_DEPENDENCIES = topology/api/exports.map
EXTRA_DIST += topology/api/exports.map

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = topology/api/pentad.pc
