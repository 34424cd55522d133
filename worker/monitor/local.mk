# What a step itself calls is part of the trainer.
worker_libtrainer_la_SOURCES += \
	worker/monitor/blame.c worker/monitor/blame.h \
	worker/monitor/figures.h \
	worker/monitor/ledger.c worker/monitor/ledger.h \
	worker/monitor/nodes.c worker/monitor/nodes.h \
	worker/monitor/tally.c worker/monitor/tally.h \
	worker/monitor/tracker.c worker/monitor/tracker.h \
	worker/monitor/trail.h

noinst_LTLIBRARIES += worker/monitor/libmonitor.la
worker_monitor_libmonitor_la_SOURCES = \
	worker/monitor/cards.c worker/monitor/cards.h \
	worker/monitor/diagnosis.c worker/monitor/diagnosis.h \
	worker/monitor/evidence.h \
	worker/monitor/heat.c worker/monitor/heat.h \
	worker/monitor/monitor.c worker/monitor/monitor.h \
	worker/monitor/peers.c worker/monitor/peers.h \
	worker/monitor/review_json.c worker/monitor/review_json.h \
	worker/monitor/signs.c \
	worker/monitor/watchdog.c worker/monitor/watchdog.h \
	worker/monitor/wording.c

if HAVE_CMOCKA
check_PROGRAMS += tests/worker/monitor/blame.test tests/worker/monitor/diagnosis.test
TESTS += tests/worker/monitor/blame.test tests/worker/monitor/diagnosis.test
tests_worker_monitor_blame_test_SOURCES = tests/worker/monitor/blame.c
tests_worker_monitor_blame_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
tests_worker_monitor_diagnosis_test_SOURCES = tests/worker/monitor/diagnosis.c
tests_worker_monitor_diagnosis_test_LDADD = worker/monitor/libmonitor.la $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

check_LTLIBRARIES += tests/worker/pentad-backend-slow.la tests/worker/slow-files.la
tests_worker_pentad_backend_slow_la_SOURCES = tests/worker/slow-backend.c tests/worker/slow.h
tests_worker_pentad_backend_slow_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
tests_worker_pentad_backend_slow_la_LIBADD = kernels/libloader.la common/libbase.la
tests_worker_slow_files_la_SOURCES = tests/worker/slow-files.c tests/worker/slow.h
tests_worker_slow_files_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
tests_worker_slow_files_la_LIBADD = -ldl

EXTRA_DIST += tests/worker/diagnosis.bats tests/worker/slow.bash tests/worker/stall.bats
if HAVE_BATS
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/worker/diagnosis.bats tests/worker/stall.bats
endif
endif
endif
