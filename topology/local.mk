# Needs libc alone, so the plugin may link it.
noinst_LTLIBRARIES += topology/libspec.la
topology_libspec_la_CPPFLAGS = $(AM_CPPFLAGS) -DPT_BINDIR='"$(bindir)"'
topology_libspec_la_SOURCES = topology/site.c topology/site.h

# Brings hwloc along. Programs list it before libspec.la and libbase.la.
noinst_LTLIBRARIES += topology/libtopology.la
topology_libtopology_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS) $(LIBXML_CFLAGS) $(YAML_CFLAGS)
topology_libtopology_la_LIBADD = $(HWLOC_LIBS) $(YAML_LIBS) -ldl
topology_libtopology_la_SOURCES = \
	model/traffic.c model/traffic.h \
	topology/input.c topology/input.h

include topology/fabric/local.mk
include topology/layout/local.mk
include topology/node/local.mk
include topology/placement/local.mk
include topology/api/local.mk
include tests/topology/local.mk
include tests/topology/placement.mk
