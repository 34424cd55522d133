# What pentad-train does besides training. The self-test is a library of its own.
noinst_LTLIBRARIES += worker/tools/libtools.la
worker_tools_libtools_la_SOURCES = worker/tools/tools.h \
	worker/tools/benchmark/benchmark.c \
	worker/tools/benchmark/profile.c worker/tools/benchmark/profile.h \
	worker/tools/dry_run/dry_run.c \
	worker/tools/dry_run/playback.c worker/tools/dry_run/playback.h \
	worker/tools/dry_run/pool.c \
	worker/tools/dry_run/recorder.c worker/tools/dry_run/recorder.h \
	worker/tools/dry_run/timeline.c \
	worker/tools/links/links.c \
	worker/tools/preflight/preflight.c
worker_tools_libtools_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_tools_libtools_la_LIBADD = common/libjson.la
