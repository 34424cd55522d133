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
	common/model/traffic.c common/model/traffic.h \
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
	topology/layout/allocation.c \
	topology/layout/binding.c topology/layout/binding.h \
	topology/layout/crossing.c topology/layout/crossing.h \
	topology/layout/flows.c topology/layout/flows.h \
	topology/layout/gpu_order.c \
	topology/layout/host.c topology/layout/host.h \
	topology/layout/kinds.c topology/layout/kinds.h \
	topology/layout/levels.c topology/layout/levels.h \
	topology/layout/odd_nodes.c topology/layout/odd_nodes.h \
	topology/layout/order/anneal.c \
	topology/layout/order/by_kind.c \
	topology/layout/order/construct.c \
	topology/layout/order/exhaust.c \
	topology/layout/order/order.c \
	topology/layout/order/packing.c topology/layout/order/packing.h \
	topology/layout/order/problem.c topology/layout/order/problem.h \
	topology/layout/order/search.c topology/layout/order/search.h \
	topology/layout/order/straddle.c topology/layout/order/straddle.h \
	topology/layout/placement.c topology/layout/placement.h \
	topology/layout/racks.c \
	topology/layout/review.c \
	topology/layout/steps.h \
	topology/layout/warnings.c topology/layout/warnings.h \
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
	topology/plan/nodes.c topology/plan/nodes.h

include topology/plan/cost.mk
include topology/plan/search.mk
include topology/api/local.mk
include tests/topology/local.mk
include tests/topology/placement.mk
