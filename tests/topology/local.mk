topology_bats_tests = tests/topology/fabric.bats
topology_bats_tests += tests/topology/captures.bats
if HAVE_BATS
TESTS += $(topology_bats_tests)
endif

EXTRA_DIST += \
	$(topology_bats_tests) \
	tests/topology/amd-smi.txt \
	tests/topology/helpers.bash \
	tests/topology/helpers.h \
	tests/topology/nccl.xml \
	tests/topology/node.xml \
	tests/topology/rails.ibnetdiscover \
	tests/topology/rocm-smi.txt \
	tests/topology/topology.yaml \
	tests/topology/smi.txt \
	tests/topology/topology.conf

if HAVE_CMOCKA
topology_unit_tests = \
	tests/topology/binding.test \
	tests/topology/fabric.test \
	tests/topology/grid.test \
	tests/topology/host.test \
	tests/topology/node.test \
	tests/topology/placement.test \
	tests/topology/spec.test
check_PROGRAMS += $(topology_unit_tests)
TESTS += $(topology_unit_tests)

spec_test_libraries = topology/libspec.la common/libbase.la $(CMOCKA_LIBS)
tests_topology_grid_test_SOURCES = tests/topology/grid.c
tests_topology_grid_test_LDADD = $(spec_test_libraries)
tests_topology_spec_test_SOURCES = tests/topology/spec.c
tests_topology_spec_test_LDADD = $(spec_test_libraries)

topology_test_libraries = topology/libtopology.la $(spec_test_libraries)
tests_topology_binding_test_SOURCES = tests/topology/binding.c
tests_topology_binding_test_LDADD = $(topology_test_libraries)
tests_topology_fabric_test_SOURCES = tests/topology/fabric.c
tests_topology_fabric_test_LDADD = $(topology_test_libraries)
tests_topology_host_test_SOURCES = tests/topology/host.c
tests_topology_host_test_LDADD = $(topology_test_libraries)
tests_topology_node_test_SOURCES = tests/topology/node.c tests/common/scratch.c tests/common/scratch.h
tests_topology_node_test_CPPFLAGS = $(AM_CPPFLAGS) $(LIBXML_CFLAGS)
tests_topology_node_test_LDADD = $(topology_test_libraries)
tests_topology_placement_test_SOURCES = tests/topology/placement.c
tests_topology_placement_test_LDADD = $(topology_test_libraries)
endif

# -rpath makes libtool build a shared library. It is never installed.
check_LTLIBRARIES += tests/topology/libnvidia-ml.la
tests_topology_libnvidia_ml_la_SOURCES = tests/topology/nvml.c
tests_topology_libnvidia_ml_la_LDFLAGS = -shared -version-info 1 -rpath $(abs_builddir)
