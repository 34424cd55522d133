check_PROGRAMS += tests/training/tensors
tests_training_tensors_SOURCES = tests/training/tensors.c
tests_training_tensors_LDADD = worker/checkpoint/libsafetensors.la common/libbase.la -lm

check_PROGRAMS += tests/training/ring
tests_training_ring_SOURCES = tests/training/ring.c
tests_training_ring_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_training_ring_LDADD = $(TRAINER_LIBS) $(JANSSON_LIBS)

if HAVE_BATS
TESTS += tests/training/weights.bats tests/training/oracle.bats tests/training/worker.bats
if HAVE_GPUSIM
TESTS += tests/training/nccl.bats tests/training/overlap.bats
endif
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/training/layouts.bats tests/training/strategies.bats tests/training/uneven.bats
TESTS += tests/training/families.bats tests/training/masks.bats
TESTS += tests/training/predictions.bats tests/training/attention.bats
if HAVE_GPUSIM
TESTS += tests/training/attention-gpu.bats
if HAVE_CUDNN
LONG_TESTS += tests/training/preflight.bats
endif
endif
if HAVE_SLURM
LONG_TESTS += tests/training/job.bats
if HAVE_GPUSIM
LONG_TESTS += tests/training/gpu.bats
endif
endif
endif
endif
endif

EXTRA_DIST += \
	tests/training/attention-gpu.bats \
	tests/training/attention.bash \
	tests/training/attention.bats \
	tests/training/families.bats \
	tests/training/gpu.bats \
	tests/training/job.bats \
	tests/training/layouts.bats \
	tests/training/masks.bats \
	tests/training/models \
	tests/training/nccl.bats \
	tests/training/oracle.bats \
	tests/training/overlap.bats \
	tests/training/preflight.bats \
	tests/training/strategies.bats \
	tests/training/training.bash \
	tests/training/uneven.bats \
	tests/training/weights.bats \
	tests/training/worker.bats
