# `pentad topo`, `pentad plan` and the reports. Brings Jansson along; needs libtopology.la and
# common/model.
noinst_LTLIBRARIES += launcher/libreport.la
launcher_libreport_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
launcher_libreport_la_LIBADD = $(JANSSON_LIBS)
launcher_libreport_la_SOURCES = \
	launcher/plan.c launcher/plan.h \
	launcher/plan_nodes.c launcher/plan_nodes.h \
	launcher/report.c launcher/report.h \
	launcher/report_json.c \
	launcher/report_map.c \
	launcher/report_parts.h \
	launcher/report_table.c launcher/report_table.h \
	launcher/topo.c launcher/topo.h
