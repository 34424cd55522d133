# A program that links it also needs kernels/libloader.la and common/libbase.la.
noinst_LTLIBRARIES += worker/tools/selftest/libselftest.la
worker_tools_selftest_libselftest_la_SOURCES = \
	worker/tools/selftest/attention.c \
	worker/tools/selftest/basic.c \
	worker/tools/selftest/case.c worker/tools/selftest/case.h \
	worker/tools/selftest/collectives.c \
	worker/tools/selftest/experts.c \
	worker/tools/selftest/layers.c \
	worker/tools/selftest/narrow.c \
	worker/tools/selftest/selftest.c worker/tools/selftest/selftest.h \
	worker/tools/selftest/vocabulary.c
worker_tools_selftest_libselftest_la_LIBADD = -lm
