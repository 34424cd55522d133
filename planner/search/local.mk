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
