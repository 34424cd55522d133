# `pentad topo`, `pentad plan` and the reports. Brings Jansson along; needs libtopology.la and
# model.
noinst_LTLIBRARIES += launcher/libreport.la
launcher_libreport_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
launcher_libreport_la_LIBADD = common/libjson.la
launcher_libreport_la_SOURCES = \
	launcher/plan/nodes.c launcher/plan/nodes.h \
	launcher/plan/options.c launcher/plan/options.h \
	launcher/plan/plan.c launcher/plan/plan.h \
	launcher/plan/replay.c launcher/plan/replay.h \
	launcher/render/page.c launcher/render/page.h \
	launcher/render/report.c launcher/render/report.h \
	launcher/render/file.c \
	launcher/render/forecast.c \
	launcher/render/forecast_json.c \
	launcher/render/html.c \
	launcher/render/json.c \
	launcher/render/json_values.h \
	launcher/render/kinds.c \
	launcher/render/map.c \
	launcher/render/mixing.c \
	launcher/topo/node.c launcher/topo/node.h \
	launcher/topo/node_json.c \
	launcher/render/parts.h \
	launcher/render/replay.c launcher/render/replay.h \
	launcher/render/replay_json.c \
	launcher/render/sbatch.c \
	launcher/render/words.c launcher/render/words.h \
	launcher/topo/topo.c launcher/topo/topo.h

# The HTML report's own sources are compiled in, as strings.
report_page = \
	launcher/render/html/charts.js \
	launcher/render/html/forecast.css \
	launcher/render/html/forecast.js \
	launcher/render/html/map.js \
	launcher/render/html/model.js \
	launcher/render/html/page.css \
	launcher/render/html/page.html \
	launcher/render/html/page.js \
	launcher/render/html/summary.js
include launcher/report/local.mk
nodist_launcher_libreport_la_SOURCES = launcher/render/embedded.c
EXTRA_DIST += $(report_page) build-aux/embed
CLEANFILES += launcher/render/embedded.c

launcher/render/embedded.c: $(report_page) build-aux/embed
	$(AM_V_GEN)$(MKDIR_P) launcher/render && \
	(cd $(srcdir) && $(SHELL) build-aux/embed $(report_page)) >$@.new && mv $@.new $@
