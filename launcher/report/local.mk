# `pentad report`. It shares its page with the plan's, so it is part of libreport.la.
launcher_libreport_la_SOURCES += \
	launcher/report/command.c launcher/report/command.h \
	launcher/report/digest.c \
	launcher/report/episodes.c \
	launcher/report/heat.c \
	launcher/report/history.c launcher/report/history.h \
	launcher/report/parts.h \
	launcher/report/series.c \
	launcher/report/skim.c launcher/report/skim.h \
	launcher/report/summary.c
report_page += \
	launcher/report/heat.js \
	launcher/report/plot.js \
	launcher/report/run.css \
	launcher/report/run.html \
	launcher/report/run.js

EXTRA_DIST += tests/topology/long-run.awk tests/topology/run-report.bats
if HAVE_BATS
TESTS += tests/topology/run-report.bats
endif
