# A program that links it also needs kernels/libloader.la and common/libbase.la.
noinst_LTLIBRARIES += worker/selftest/libselftest.la
worker_selftest_libselftest_la_SOURCES = \
	worker/selftest/attention.c \
	worker/selftest/basic.c \
	worker/selftest/collectives.c \
	worker/selftest/experts.c \
	worker/selftest/judge.c \
	worker/selftest/layers.c \
	worker/selftest/selftest.c worker/selftest/selftest.h \
	worker/selftest/suites.h \
	worker/selftest/trial.c worker/selftest/trial.h \
	worker/selftest/vocabulary.c
worker_selftest_libselftest_la_LIBADD = -lm

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/selftest.test
TESTS += tests/unit/selftest.test
tests_unit_selftest_test_SOURCES = tests/unit/selftest.c tests/unit/cpu.h
tests_unit_selftest_test_LDADD = worker/selftest/libselftest.la $(CPU_TEST_LIBS)
endif
