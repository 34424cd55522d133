# Needs libc alone, so the plugin may link it.
noinst_LTLIBRARIES += topology/libspec.la
topology_libspec_la_SOURCES = \
	topology/layout/fit.c \
	topology/layout/grid.c topology/layout/grid.h \
	topology/layout/spec.c topology/layout/spec.h

# Brings hwloc along. Programs list it before libspec.la and libbase.la.
noinst_LTLIBRARIES += topology/libtopology.la
topology_libtopology_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS)
topology_libtopology_la_LIBADD = $(HWLOC_LIBS) -ldl
topology_libtopology_la_SOURCES = \
	topology/fabric/fabric.h \
	topology/fabric/hostlist.h \
	topology/fabric/path.h \
	topology/layout/binding.h \
	topology/layout/host.h \
	topology/layout/placement.h \
	topology/layout/warnings.h \
	topology/node/cpuset.h \
	topology/node/node.h

include launcher/report.mk
