# What the programs' command lines and reports are made with.
common_libbase_la_SOURCES += \
	common/options.c common/options.h \
	common/table.c common/table.h

# Apart from libbase.la, which must need libc alone. It brings Jansson along.
noinst_LTLIBRARIES += common/libjson.la
common_libjson_la_SOURCES = common/json.c common/json.h \
	common/run_record.c common/run_record.h
common_libjson_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
common_libjson_la_LIBADD = $(JANSSON_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/common/cli.test
TESTS += tests/common/cli.test
tests_common_cli_test_SOURCES = tests/common/cli.c
tests_common_cli_test_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_common_cli_test_LDADD = common/libjson.la common/libbase.la $(CMOCKA_LIBS)
endif
