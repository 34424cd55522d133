# Link with common/libbase.la.
noinst_LTLIBRARIES += model/libconfig.la
model_libconfig_la_SOURCES = \
	model/checks.c \
	model/config.c \
	model/config_families.c \
	model/config_layers.c \
	model/config_rope.c \
	model/config_settings.c \
	model/config_tables.h \
	model/differences.c \
	model/model.h \
	model/portable.c model/portable.h
model_libconfig_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
model_libconfig_la_LIBADD = $(JANSSON_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/model/config.test tests/model/model.test
TESTS += tests/model/config.test tests/model/model.test
config_test_helpers = \
	tests/model/configs.c tests/model/configs.h tests/common/scratch.c tests/common/scratch.h
tests_model_config_test_SOURCES = tests/model/config.c $(config_test_helpers)
tests_model_config_test_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_model_config_test_LDADD = \
	model/libconfig.la common/libbase.la $(JANSSON_LIBS) $(CMOCKA_LIBS)
tests_model_model_test_SOURCES = tests/model/model.c $(config_test_helpers)
tests_model_model_test_LDADD = model/libshard.la $(tests_model_config_test_LDADD)
endif
