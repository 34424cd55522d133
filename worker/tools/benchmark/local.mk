noinst_LTLIBRARIES += worker/tools/benchmark/libbenchmark.la
worker_tools_benchmark_libbenchmark_la_SOURCES = \
	worker/tools/benchmark/benchmark.c worker/tools/benchmark/benchmark.h \
	worker/tools/benchmark/exercise.c worker/tools/benchmark/exercise.h \
	worker/tools/benchmark/figures.c worker/tools/benchmark/figures.h \
	worker/tools/benchmark/profile.c worker/tools/benchmark/profile.h \
	worker/tools/benchmark/report.h worker/tools/benchmark/report_json.c worker/tools/benchmark/report_text.c
worker_tools_benchmark_libbenchmark_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_tools_benchmark_libbenchmark_la_LIBADD = $(JANSSON_LIBS)
