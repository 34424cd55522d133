trial_sources = tests/topology/draw.h tests/topology/trials.c tests/topology/trials.h
trial_libraries = $(cost_libraries)

# Built with the tests, and run by hand.
check_PROGRAMS += tests/bench/placement-quality tests/bench/placement-speed
tests_bench_placement_quality_SOURCES = tests/bench/placement-quality.c $(trial_sources)
tests_bench_placement_quality_LDADD = $(trial_libraries)
tests_bench_placement_speed_SOURCES = tests/bench/placement-speed.c tests/bench/cpu-time.h \
	$(trial_sources)
tests_bench_placement_speed_LDADD = $(trial_libraries)

EXTRA_DIST += tests/topology/placement.bats
if HAVE_BATS
TESTS += tests/topology/placement.bats
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/topology/placement-kinds.test tests/topology/placement-quality.test tests/model/traffic.test
TESTS += tests/topology/placement-kinds.test tests/topology/placement-quality.test tests/model/traffic.test
tests_topology_placement_kinds_test_SOURCES = tests/topology/placement-kinds.c
tests_topology_placement_kinds_test_LDADD = $(trial_libraries) $(CMOCKA_LIBS)
tests_topology_placement_quality_test_SOURCES = tests/topology/placement-quality.c $(trial_sources)
tests_topology_placement_quality_test_LDADD = $(trial_libraries) $(CMOCKA_LIBS)
tests_model_traffic_test_SOURCES = tests/model/traffic.c
tests_model_traffic_test_LDADD = model/libmodel.la $(trial_libraries) $(CMOCKA_LIBS)
endif
