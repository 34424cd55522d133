# Needs libc alone, so the plugin may link it.
noinst_LTLIBRARIES += topology/libspec.la
topology_libspec_la_SOURCES = \
	topology/layout/fit.c \
	topology/layout/grid.c topology/layout/grid.h \
	topology/layout/spec.c topology/layout/spec.h topology/layout/spec_help.c \
	topology/layout/stack.c topology/layout/stack.h \
	topology/layout/stack_args.c topology/layout/stack_args.h \
	topology/layout/uneven.c topology/layout/uneven.h \
	topology/site.c topology/site.h
topology_libspec_la_CPPFLAGS = $(AM_CPPFLAGS) -DPT_BINDIR='"$(bindir)"'

# Brings hwloc along. Programs list it before libspec.la and libbase.la.
noinst_LTLIBRARIES += topology/libtopology.la
topology_libtopology_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS) $(LIBXML_CFLAGS) $(YAML_CFLAGS)
topology_libtopology_la_LIBADD = $(HWLOC_LIBS) $(YAML_LIBS) -ldl
topology_libtopology_la_SOURCES = \
	model/traffic.c model/traffic.h \
	topology/fabric/conf.c \
	topology/fabric/document.c topology/fabric/document.h \
	topology/fabric/fabric.c topology/fabric/fabric.h \
	topology/fabric/formats.c topology/fabric/formats.h \
	topology/fabric/hostlist.c topology/fabric/hostlist.h \
	topology/fabric/ibnetdiscover.c \
	topology/fabric/names.c topology/fabric/names.h \
	topology/fabric/path.c topology/fabric/path.h \
	topology/fabric/switches.c topology/fabric/switches.h \
	topology/fabric/tree.c topology/fabric/tree.h \
	topology/fabric/yaml.c \
	topology/input.c topology/input.h \
	topology/placement/allocation.c \
	topology/placement/binding.c topology/placement/binding.h \
	topology/placement/crossing.c topology/placement/crossing.h \
	topology/placement/flows.c topology/placement/flows.h \
	topology/placement/gpu_order.c \
	topology/placement/host.c topology/placement/host.h \
	topology/placement/kinds.c topology/placement/kinds.h \
	topology/placement/levels.c topology/placement/levels.h \
	topology/placement/odd_nodes.c topology/placement/odd_nodes.h \
	topology/placement/order/anneal.c \
	topology/placement/order/by_kind.c \
	topology/placement/order/construct.c \
	topology/placement/order/exhaust.c \
	topology/placement/order/order.c \
	topology/placement/order/packing.c topology/placement/order/packing.h \
	topology/placement/order/problem.c topology/placement/order/problem.h \
	topology/placement/order/search.c topology/placement/order/search.h \
	topology/placement/order/straddle.c topology/placement/order/straddle.h \
	topology/placement/placement.c topology/placement/placement.h \
	topology/placement/racks.c \
	topology/placement/review.c \
	topology/placement/steps.h \
	topology/placement/warnings.c topology/placement/warnings.h \
	topology/node/amd_smi.c \
	topology/node/capture.c \
	topology/node/cpuset.c topology/node/cpuset.h \
	topology/node/draft.c topology/node/draft.h \
	topology/node/glue.c topology/node/glue.h \
	topology/node/hwloc.c topology/node/hwloc.h \
	topology/node/hwloc_links.c \
	topology/node/kfd.c \
	topology/node/libxml.c topology/node/libxml.h \
	topology/node/links.c topology/node/links.h \
	topology/node/live.c \
	topology/node/nccl.c \
	topology/node/nics.c topology/node/nics.h \
	topology/node/node.c topology/node/node.h \
	topology/node/nvml.c \
	topology/node/nvml_health.c topology/node/nvml_health.h \
	topology/node/nvml_library.c topology/node/nvml_library.h \
	topology/node/pci.c topology/node/pci.h \
	topology/node/ports.c \
	topology/node/presets.c \
	topology/node/read.c \
	topology/node/smi.c \
	topology/node/sources.h \
	topology/node/usable.h \
	topology/node/words.c topology/node/words.h \
	topology/node/xml.c topology/node/xml.h \
	topology/placement/nodes.c topology/placement/nodes.h

include planner/local.mk
include planner/search/local.mk
include topology/api/local.mk
include tests/topology/local.mk
include tests/topology/placement.mk
