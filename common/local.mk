# Needs libc alone, so the plugin may link it.
noinst_LTLIBRARIES += common/libbase.la
common_libbase_la_SOURCES = \
	common/activation.h \
	common/arithmetic.h \
	common/clock.h \
	common/communicator.c common/communicator.h \
	common/cpuset.c common/cpuset.h \
	common/degrees.h \
	common/dtype.c common/dtype.h \
	common/error.c common/error.h \
	common/file.c common/file.h \
	common/hub.c common/hub.h \
	common/installation.c common/installation.h \
	common/json_size.c common/json_size.h \
	common/partition.c common/partition.h \
	common/ports.c common/ports.h \
	common/recipe.c common/recipe.h \
	common/secret.c common/secret.h \
	common/signals.c common/signals.h \
	common/strategy.c common/strategy.h \
	common/load_balance.c common/load_balance.h \
	common/text.c common/text.h

# Apart, since the plugin changes no file.
noinst_LTLIBRARIES += common/libdisk.la
common_libdisk_la_SOURCES = common/disk.c common/disk.h

if HAVE_CMOCKA
check_PROGRAMS += tests/common/text.test
TESTS += tests/common/text.test
tests_common_text_test_SOURCES = tests/common/text.c
tests_common_text_test_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_common_text_test_LDADD = common/libjson.la common/libbase.la $(CMOCKA_LIBS)
endif
