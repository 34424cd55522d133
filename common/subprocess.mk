common_libbase_la_SOURCES += common/subprocess.c common/subprocess.h

if HAVE_CMOCKA
check_PROGRAMS += tests/common/subprocess.test
TESTS += tests/common/subprocess.test
tests_common_subprocess_test_SOURCES = tests/common/subprocess.c
tests_common_subprocess_test_LDADD = common/libbase.la $(CMOCKA_LIBS)
endif
