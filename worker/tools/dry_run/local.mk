noinst_LTLIBRARIES += worker/tools/dry_run/librehearsal.la
worker_tools_dry_run_librehearsal_la_SOURCES = \
	worker/tools/dry_run/dry_run.c worker/tools/dry_run/dry_run.h \
	worker/tools/dry_run/exchanges.c \
	worker/tools/dry_run/faults.c \
	worker/tools/dry_run/pool.c worker/tools/dry_run/pool.h \
	worker/tools/dry_run/recorder.c worker/tools/dry_run/recorder.h \
	worker/tools/dry_run/recorder_collectives.c worker/tools/dry_run/recorder_state.h \
	worker/tools/dry_run/recording.c worker/tools/dry_run/recording.h \
	worker/tools/dry_run/rehearsal.c worker/tools/dry_run/rehearsal.h \
	worker/tools/dry_run/replay.c worker/tools/dry_run/replay.h worker/tools/dry_run/replay_state.h \
	worker/tools/dry_run/report.c worker/tools/dry_run/report.h \
	worker/tools/dry_run/routing.c worker/tools/dry_run/routing.h \
	worker/tools/dry_run/timeline.c worker/tools/dry_run/timeline.h
worker_tools_dry_run_librehearsal_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_tools_dry_run_librehearsal_la_LIBADD = $(JANSSON_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/worker/tools/dry_run.test
TESTS += tests/worker/tools/dry_run.test
tests_worker_tools_dry_run_test_SOURCES = tests/worker/tools/dry_run.c
tests_worker_tools_dry_run_test_CPPFLAGS = \
	$(AM_CPPFLAGS) -DMODULE_PATH='"$(abs_builddir)/sim:$(STAGE)$(pkglibdir)"'
if HAVE_GPUSIM
tests_worker_tools_dry_run_test_CPPFLAGS += -DWITH_SIMULATOR
endif
tests_worker_tools_dry_run_test_LDADD = worker/tools/dry_run/librehearsal.la $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif
if HAVE_BATS
TESTS += tests/worker/dry-run.bats
endif

EXTRA_DIST += tests/bench/dry-run-scale.sh tests/worker/dry-run.bats
