if HAVE_BATS
TESTS += tests/training/checkpoint.bats tests/training/export.bats tests/training/stop.bats
TESTS += tests/training/identity.bats
LONG_TESTS += tests/training/keeping.bats
TESTS += tests/training/signals.bats
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/training/resume.bats
LONG_TESTS += tests/training/signals-run.bats
if HAVE_SLURM
LONG_TESTS += tests/training/signals-srun.bats
LONG_TESTS += tests/training/time-limit.bats tests/training/requeue.bats
endif
endif
endif
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/stop.test
TESTS += tests/unit/stop.test
tests_unit_stop_test_SOURCES = tests/unit/stop.c worker/stop.c worker/time_limit.c
tests_unit_stop_test_LDADD = common/libbase.la $(CMOCKA_LIBS) -lm -lpthread
endif

check_PROGRAMS += tests/bench/save-stall
tests_bench_save_stall_SOURCES = tests/bench/save-stall.c
tests_bench_save_stall_LDADD = worker/checkpoint/libcheckpoint.la $(TRAINER_LIBS)

EXTRA_DIST += \
	tests/bench/kill-9.sh \
	tests/training/checkpoint.bash \
	tests/training/checkpoint.bats \
	tests/training/export.bats \
	tests/training/identity.bats \
	tests/training/keeping.bats \
	tests/training/requeue.bash \
	tests/training/requeue.bats \
	tests/training/resume.bats \
	tests/training/sequences.py \
	tests/training/signals-run.bats \
	tests/training/signals-srun.bats \
	tests/training/signals.bash \
	tests/training/signals.bats \
	tests/training/stop.bats \
	tests/training/time-limit.bats
