# The search, and time and money.
topology_libtopology_la_SOURCES += \
	planner/search/budget.c planner/search/budget.h \
	planner/search/forecast.c planner/search/forecast.h \
	planner/search/mixing.c planner/search/mixing.h \
	planner/search/obvious.c \
	planner/search/outcome.c planner/search/outcome.h \
	planner/search/planner.c planner/search/planner.h \
	planner/search/search.c planner/search/search.h \
	planner/search/settings.c planner/search/settings.h \
	planner/search/sweep.c planner/search/sweep.h

EXTRA_DIST += tests/bench/search-time.sh tests/topology/planner.bats tests/topology/budget.bats \
	tests/topology/mixed.bats
if HAVE_BATS
TESTS += tests/topology/planner.bats tests/topology/budget.bats \
	tests/topology/mixed.bats
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/planner/mixed-runs.test tests/planner/search.test
TESTS += tests/planner/mixed-runs.test tests/planner/search.test
tests_planner_mixed_runs_test_SOURCES = tests/planner/mixed-runs.c
tests_planner_mixed_runs_test_LDADD = $(cost_libraries) $(CMOCKA_LIBS)
tests_planner_search_test_SOURCES = tests/planner/search.c
tests_planner_search_test_LDADD = topology/libtopology.la topology/libspec.la \
	model/libshard.la model/libconfig.la common/libbase.la $(CMOCKA_LIBS)
endif
