# Link with common/libbase.la.
noinst_LTLIBRARIES += common/model/libconfig.la
common_model_libconfig_la_SOURCES = \
	common/model/checks.c \
	common/model/config.c \
	common/model/config_families.c \
	common/model/config_layers.c \
	common/model/config_rope.c \
	common/model/config_settings.c \
	common/model/config_tables.h \
	common/model/differences.c \
	common/model/model.h \
	common/model/portable.c common/model/portable.h
common_model_libconfig_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
common_model_libconfig_la_LIBADD = $(JANSSON_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/config.test tests/unit/model.test
TESTS += tests/unit/config.test tests/unit/model.test
config_test_helpers = \
	tests/unit/configs.c tests/unit/configs.h tests/unit/scratch.c tests/unit/scratch.h
tests_unit_config_test_SOURCES = tests/unit/config.c $(config_test_helpers)
tests_unit_config_test_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_unit_config_test_LDADD = \
	common/model/libconfig.la common/libbase.la $(JANSSON_LIBS) $(CMOCKA_LIBS)
tests_unit_model_test_SOURCES = tests/unit/model.c $(config_test_helpers)
tests_unit_model_test_LDADD = common/model/libshard.la $(tests_unit_config_test_LDADD)
endif
