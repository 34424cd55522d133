topology_bats_tests = tests/topology/plan.bats tests/topology/topo.bats
topology_bats_tests += tests/topology/fabric.bats tests/topology/reports.bats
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
	tests/unit/binding.test \
	tests/unit/fabric.test \
	tests/unit/grid.test \
	tests/unit/host.test \
	tests/unit/node.test \
	tests/unit/placement.test \
	tests/unit/spec.test
check_PROGRAMS += $(topology_unit_tests)
TESTS += $(topology_unit_tests)

spec_test_libraries = topology/libspec.la common/libbase.la $(CMOCKA_LIBS)
tests_unit_grid_test_SOURCES = tests/unit/grid.c
tests_unit_grid_test_LDADD = $(spec_test_libraries)
tests_unit_spec_test_SOURCES = tests/unit/spec.c
tests_unit_spec_test_LDADD = $(spec_test_libraries)

topology_test_libraries = topology/libtopology.la $(spec_test_libraries)
tests_unit_binding_test_SOURCES = tests/unit/binding.c
tests_unit_binding_test_LDADD = $(topology_test_libraries)
tests_unit_fabric_test_SOURCES = tests/unit/fabric.c
tests_unit_fabric_test_LDADD = $(topology_test_libraries)
tests_unit_host_test_SOURCES = tests/unit/host.c
tests_unit_host_test_LDADD = $(topology_test_libraries)
tests_unit_node_test_SOURCES = tests/unit/node.c tests/unit/scratch.c tests/unit/scratch.h
tests_unit_node_test_CPPFLAGS = $(AM_CPPFLAGS) $(LIBXML_CFLAGS)
tests_unit_node_test_LDADD = $(topology_test_libraries)
tests_unit_placement_test_SOURCES = tests/unit/placement.c
tests_unit_placement_test_LDADD = $(topology_test_libraries)
endif

# -rpath makes libtool build a shared library. It is never installed.
check_LTLIBRARIES += tests/topology/libnvidia-ml.la
tests_topology_libnvidia_ml_la_SOURCES = tests/topology/nvml.c
tests_topology_libnvidia_ml_la_LDFLAGS = -shared -version-info 1 -rpath $(abs_builddir)
