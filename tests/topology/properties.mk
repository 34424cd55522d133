# Properties that hold for any seeded input, and names that stay text.
EXTRA_DIST += tests/launcher/names.bats
if HAVE_BATS
TESTS += tests/launcher/names.bats
endif

if HAVE_CMOCKA
property_sources = tests/topology/properties.c tests/topology/properties.h
check_PROGRAMS += tests/topology/layout/properties.test tests/topology/placement/properties.test
TESTS += tests/topology/layout/properties.test tests/topology/placement/properties.test
tests_topology_layout_properties_test_SOURCES = tests/topology/layout/properties.c $(property_sources)
tests_topology_layout_properties_test_LDADD = $(spec_test_libraries)
tests_topology_placement_properties_test_SOURCES = tests/topology/placement/properties.c \
	tests/topology/placement/jobs.c tests/topology/placement/jobs.h $(property_sources)
tests_topology_placement_properties_test_LDADD = $(topology_test_libraries)
endif
