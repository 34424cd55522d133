FRAMEWORK_TESTS = \
	tests/frameworks/containers.bats \
	tests/frameworks/per-node.bats \
	tests/frameworks/renumbering.bats
EXTRA_DIST += tests/frameworks/examples.bats
EXTRA_DIST += $(FRAMEWORK_TESTS)

if HAVE_SLURM
check_LTLIBRARIES += tests/frameworks/container.la
tests_frameworks_container_la_SOURCES = tests/frameworks/container.c
tests_frameworks_container_la_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
tests_frameworks_container_la_CFLAGS = $(AM_CFLAGS) -fvisibility=default
tests_frameworks_container_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath /nowhere
if HAVE_BATS
if HAVE_PMIX
TESTS += $(FRAMEWORK_TESTS)
LONG_TESTS += tests/frameworks/examples.bats
endif
endif
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/topology/layout/stacks.test
TESTS += tests/topology/layout/stacks.test
tests_topology_layout_stacks_test_SOURCES = tests/topology/layout/stacks.c
tests_topology_layout_stacks_test_LDADD = topology/libspec.la common/libbase.la \
	$(CMOCKA_LIBS)
endif
