if HAVE_BATS
TESTS += tests/worker/checkpoint.bats tests/worker/export.bats tests/worker/stop.bats
TESTS += tests/worker/identity.bats
LONG_TESTS += tests/worker/keeping.bats
TESTS += tests/worker/signals.bats
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/worker/resume.bats
LONG_TESTS += tests/worker/signals-run.bats
if HAVE_SLURM
LONG_TESTS += tests/worker/signals-srun.bats
LONG_TESTS += tests/worker/time-limit.bats tests/worker/requeue.bats
endif
endif
endif
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/worker/train/stop.test
TESTS += tests/worker/train/stop.test
tests_worker_train_stop_test_SOURCES = tests/worker/train/stop.c worker/train/stop.c worker/train/time_limit.c
tests_worker_train_stop_test_LDADD = common/libbase.la $(CMOCKA_LIBS) -lm -lpthread
endif

check_PROGRAMS += tests/bench/save-stall
tests_bench_save_stall_SOURCES = tests/bench/save-stall.c
tests_bench_save_stall_LDADD = worker/checkpoint/libcheckpoint.la $(TRAINER_LIBS)

EXTRA_DIST += \
	tests/bench/kill-9.sh \
	tests/worker/checkpoint.bash \
	tests/worker/checkpoint.bats \
	tests/worker/export.bats \
	tests/worker/identity.bats \
	tests/worker/keeping.bats \
	tests/worker/requeue.bash \
	tests/worker/requeue.bats \
	tests/worker/resume.bats \
	tests/worker/sequences.py \
	tests/worker/signals-run.bats \
	tests/worker/signals-srun.bats \
	tests/worker/signals.bash \
	tests/worker/signals.bats \
	tests/worker/stop.bats \
	tests/worker/time-limit.bats
