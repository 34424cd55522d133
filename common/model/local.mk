# Link with common/libbase.la.
noinst_LTLIBRARIES += common/model/libconfig.la
common_model_libconfig_la_SOURCES = \
	common/model/checks.c \
	common/model/config.c \
	common/model/config_families.c \
	common/model/config_rope.c \
	common/model/config_settings.c \
	common/model/config_tables.h \
	common/model/model.h
common_model_libconfig_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
common_model_libconfig_la_LIBADD = $(JANSSON_LIBS)
