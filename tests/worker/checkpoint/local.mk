if HAVE_CMOCKA
check_PROGRAMS += tests/worker/checkpoint/safetensors.test
TESTS += tests/worker/checkpoint/safetensors.test
tests_worker_checkpoint_safetensors_test_SOURCES = \
	tests/worker/checkpoint/safetensors.c tests/common/scratch.c tests/common/scratch.h
tests_worker_checkpoint_safetensors_test_LDADD = \
	worker/checkpoint/libsafetensors.la common/libbase.la $(CMOCKA_LIBS)

check_PROGRAMS += tests/worker/checkpoint/import.test
TESTS += tests/worker/checkpoint/import.test
tests_worker_checkpoint_import_test_SOURCES = tests/worker/checkpoint/import.c $(config_test_helpers)
tests_worker_checkpoint_import_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

check_PROGRAMS += tests/bench/save-stall
tests_bench_save_stall_SOURCES = tests/bench/save-stall.c
tests_bench_save_stall_LDADD = $(TRAINER_LIBS)
EXTRA_DIST += tests/bench/kill-9.sh

check_PROGRAMS += tests/bench/resume-bytes
tests_bench_resume_bytes_SOURCES = tests/bench/resume-bytes.c
tests_bench_resume_bytes_LDADD = $(TRAINER_LIBS)

if HAVE_BATS
TESTS += tests/worker/checkpoint/checkpoint.bats tests/worker/checkpoint/export.bats
TESTS += tests/worker/checkpoint/identity.bats tests/worker/checkpoint/weights.bats
TESTS += tests/worker/checkpoint/quantized.bats
LONG_TESTS += tests/worker/checkpoint/keeping.bats tests/worker/checkpoint/lookup.bats
if HAVE_PMIX
if HAVE_MPI
LONG_TESTS += tests/worker/checkpoint/resume.bats
endif
endif
endif

EXTRA_DIST += \
	tests/worker/checkpoint/checkpoint.bash \
	tests/worker/checkpoint/checkpoint.bats \
	tests/worker/checkpoint/export.bats \
	tests/worker/checkpoint/identity.bats \
	tests/worker/checkpoint/keeping.bats \
	tests/worker/checkpoint/lookup.bats \
	tests/worker/checkpoint/quantized.bats \
	tests/worker/checkpoint/resume.bats \
	tests/worker/checkpoint/sequences.py \
	tests/worker/checkpoint/weights.bats
