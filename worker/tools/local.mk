# What pentad-train does besides training. The self-test is a library of its own.
noinst_LTLIBRARIES += worker/tools/libtools.la
worker_tools_libtools_la_SOURCES = \
	worker/tools/benchmark/benchmark.c worker/tools/benchmark/benchmark.h \
	worker/tools/benchmark/exercise.c worker/tools/benchmark/exercise.h \
	worker/tools/benchmark/figures.c worker/tools/benchmark/figures.h \
	worker/tools/benchmark/profile.c worker/tools/benchmark/profile.h \
	worker/tools/benchmark/report.h \
	worker/tools/benchmark/report_json.c \
	worker/tools/benchmark/report_text.c \
	worker/tools/dry_run/dry_run.c worker/tools/dry_run/dry_run.h \
	worker/tools/dry_run/exchanges.c \
	worker/tools/dry_run/faults.c \
	worker/tools/dry_run/pool.c worker/tools/dry_run/pool.h \
	worker/tools/dry_run/recorder.c worker/tools/dry_run/recorder.h \
	worker/tools/dry_run/recorder_collectives.c \
	worker/tools/dry_run/recorder_state.h \
	worker/tools/dry_run/recording.c worker/tools/dry_run/recording.h \
	worker/tools/dry_run/rehearsal.c worker/tools/dry_run/rehearsal.h \
	worker/tools/dry_run/replay.c worker/tools/dry_run/replay.h \
	worker/tools/dry_run/replay_state.h \
	worker/tools/dry_run/report.c worker/tools/dry_run/report.h \
	worker/tools/dry_run/routing.c worker/tools/dry_run/routing.h \
	worker/tools/dry_run/timeline.c worker/tools/dry_run/timeline.h \
	worker/tools/links/links.c worker/tools/links/links.h \
	worker/tools/links/report.c worker/tools/links/report.h \
	worker/tools/links/transfers.c worker/tools/links/transfers.h \
	worker/tools/preflight/calls.c worker/tools/preflight/calls.h \
	worker/tools/preflight/preflight.c worker/tools/preflight/preflight.h
worker_tools_libtools_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_tools_libtools_la_LIBADD = $(JANSSON_LIBS)
