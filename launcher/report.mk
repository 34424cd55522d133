# `pentad topo`, `pentad plan` and the reports. Brings Jansson along; needs libtopology.la and
# common/model.
noinst_LTLIBRARIES += launcher/libreport.la
launcher_libreport_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
launcher_libreport_la_LIBADD = $(JANSSON_LIBS)
launcher_libreport_la_SOURCES = \
	launcher/plan.h \
	launcher/report.h \
	launcher/topo.h
