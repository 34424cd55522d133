check_PROGRAMS += tests/worker/tensors
tests_worker_tensors_SOURCES = tests/worker/tensors.c
tests_worker_tensors_LDADD = worker/checkpoint/libsafetensors.la common/libbase.la -lm

check_PROGRAMS += tests/worker/ring
tests_worker_ring_SOURCES = tests/worker/ring.c
tests_worker_ring_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_worker_ring_LDADD = $(TRAINER_LIBS) $(JANSSON_LIBS)

if HAVE_BATS
TESTS += tests/worker/weights.bats tests/worker/oracle.bats tests/worker/worker.bats
if HAVE_GPUSIM
TESTS += tests/worker/nccl.bats tests/worker/overlap.bats
endif
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/worker/layouts.bats tests/worker/strategies.bats tests/worker/uneven.bats
TESTS += tests/worker/families.bats tests/worker/masks.bats
TESTS += tests/worker/predictions.bats tests/worker/attention.bats
if HAVE_GPUSIM
TESTS += tests/worker/attention-gpu.bats
if HAVE_CUDNN
LONG_TESTS += tests/worker/preflight.bats
endif
endif
if HAVE_SLURM
LONG_TESTS += tests/worker/job.bats
if HAVE_GPUSIM
LONG_TESTS += tests/worker/gpu.bats
endif
endif
endif
endif
endif

EXTRA_DIST += \
	tests/worker/attention-gpu.bats \
	tests/worker/attention.bash \
	tests/worker/attention.bats \
	tests/worker/families.bats \
	tests/worker/gpu.bats \
	tests/worker/job.bats \
	tests/worker/layouts.bats \
	tests/worker/masks.bats \
	tests/worker/models \
	tests/worker/nccl.bats \
	tests/worker/oracle.bats \
	tests/worker/overlap.bats \
	tests/worker/preflight.bats \
	tests/worker/strategies.bats \
	tests/worker/training.bash \
	tests/worker/uneven.bats \
	tests/worker/weights.bats \
	tests/worker/worker.bats
