# A program that links it also needs kernels/libloader.la and common/libbase.la.
noinst_LTLIBRARIES += worker/tools/selftest/libselftest.la
worker_tools_selftest_libselftest_la_SOURCES = \
	worker/tools/selftest/attention.c \
	worker/tools/selftest/basic.c \
	worker/tools/selftest/collectives.c \
	worker/tools/selftest/experts.c \
	worker/tools/selftest/judge.c \
	worker/tools/selftest/layers.c \
	worker/tools/selftest/selftest.c worker/tools/selftest/selftest.h \
	worker/tools/selftest/suites.h \
	worker/tools/selftest/trial.c worker/tools/selftest/trial.h \
	worker/tools/selftest/vocabulary.c
worker_tools_selftest_libselftest_la_LIBADD = -lm

if HAVE_CMOCKA
check_PROGRAMS += tests/worker/tools/selftest.test
TESTS += tests/worker/tools/selftest.test
tests_worker_tools_selftest_test_SOURCES = tests/worker/tools/selftest.c tests/kernels/cpu.h
tests_worker_tools_selftest_test_LDADD = worker/tools/selftest/libselftest.la $(CPU_TEST_LIBS)
endif
