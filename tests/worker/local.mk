# What the worker's tests share, and those that span its directories.
check_PROGRAMS += tests/worker/tensors
tests_worker_tensors_SOURCES = tests/worker/tensors.c
tests_worker_tensors_LDADD = worker/checkpoint/libsafetensors.la common/libbase.la -lm

check_LTLIBRARIES += tests/worker/pentad-backend-slow.la tests/worker/slow-files.la
tests_worker_pentad_backend_slow_la_SOURCES = tests/worker/slow-backend.c tests/worker/slow.h
tests_worker_pentad_backend_slow_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
tests_worker_pentad_backend_slow_la_LIBADD = kernels/libloader.la common/libbase.la
check_LTLIBRARIES += tests/worker/pentad-backend-routing.la
tests_worker_pentad_backend_routing_la_SOURCES = tests/worker/routing-backend.c
tests_worker_pentad_backend_routing_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
tests_worker_pentad_backend_routing_la_LIBADD = kernels/libloader.la common/libbase.la
tests_worker_slow_files_la_SOURCES = tests/worker/slow-files.c tests/worker/slow.h
tests_worker_slow_files_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
tests_worker_slow_files_la_LIBADD = -ldl

if HAVE_CMOCKA
check_PROGRAMS += tests/worker/optim/lr_schedule.test
TESTS += tests/worker/optim/lr_schedule.test
tests_worker_optim_lr_schedule_test_SOURCES = tests/worker/optim/lr_schedule.c
tests_worker_optim_lr_schedule_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

if HAVE_BATS
TESTS += tests/worker/oracle.bats
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/worker/dropout.bats tests/worker/families.bats
LONG_TESTS += tests/worker/layers/lora.bats tests/worker/layers/narrow.bats
if HAVE_GPUSIM
LONG_TESTS += tests/worker/families-gpu.bats tests/worker/layers/narrow-gpu.bats
endif
endif
endif
endif

EXTRA_DIST += \
	tests/worker/attention.bash \
	tests/worker/dropout.bats \
	tests/worker/families-gpu.bats \
	tests/worker/families.bats \
	tests/worker/layers/lora.bats \
	tests/worker/layers/narrow-gpu.bats \
	tests/worker/layers/narrow.bats \
	tests/worker/models \
	tests/worker/oracle.bats \
	tests/worker/slow.bash \
	tests/worker/training.bash

include tests/worker/checkpoint/local.mk
include tests/worker/data/local.mk
include tests/worker/monitor/local.mk
include tests/worker/parallel/local.mk
include tests/worker/tools/local.mk
include tests/worker/train/local.mk
