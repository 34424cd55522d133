trial_sources = tests/topology/draw.h tests/topology/trials.c tests/topology/trials.h
trial_libraries = topology/libtopology.la topology/libspec.la common/libbase.la

# Built with the tests, and run by hand.
check_PROGRAMS += tests/bench/placement-quality tests/bench/placement-speed
tests_bench_placement_quality_SOURCES = tests/bench/placement-quality.c $(trial_sources)
tests_bench_placement_quality_LDADD = $(trial_libraries)
tests_bench_placement_speed_SOURCES = tests/bench/placement-speed.c $(trial_sources)
tests_bench_placement_speed_LDADD = $(trial_libraries)
