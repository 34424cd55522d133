# Properties that hold for any seeded input, and names that stay text.
EXTRA_DIST += tests/topology/names.bats
if HAVE_BATS
TESTS += tests/topology/names.bats
endif

if HAVE_CMOCKA
property_sources = tests/topology/properties.c tests/topology/properties.h
check_PROGRAMS += tests/topology/properties-layout.test tests/topology/properties-placement.test
TESTS += tests/topology/properties-layout.test tests/topology/properties-placement.test
tests_topology_properties_layout_test_SOURCES = tests/topology/properties-layout.c $(property_sources)
tests_topology_properties_layout_test_LDADD = $(spec_test_libraries)
tests_topology_properties_placement_test_SOURCES = tests/topology/properties-placement.c \
	tests/topology/properties-jobs.c tests/topology/properties-jobs.h $(property_sources)
tests_topology_properties_placement_test_LDADD = $(topology_test_libraries)
endif
