noinst_LTLIBRARIES += kernels/bridge/libbridge.la
kernels_bridge_libbridge_la_SOURCES = \
	kernels/bridge/bridge.h \
	kernels/bridge/collective.c \
	kernels/bridge/compute.c \
	kernels/bridge/courier.c kernels/bridge/courier.h \
	kernels/bridge/crossing.c \
	kernels/bridge/device.c \
	kernels/bridge/exchange.c \
	kernels/bridge/group.c \
	kernels/bridge/library.c \
	kernels/bridge/staging.c \
	kernels/bridge/state.h \
	kernels/bridge/sum.c \
	kernels/bridge/sweep.c
kernels_bridge_libbridge_la_LIBADD = -lpthread

if HAVE_CMOCKA
check_PROGRAMS += tests/worker/train/kinds.test
TESTS += tests/worker/train/kinds.test
tests_worker_train_kinds_test_SOURCES = tests/worker/train/kinds.c
tests_worker_train_kinds_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

EXTRA_DIST += tests/worker/mixed.bats tests/kernels/bridge.bats
if HAVE_BATS
if HAVE_PMIX
if HAVE_MPI
check_PROGRAMS += tests/kernels/bridge-ranks
TESTS += tests/kernels/bridge.bats
tests_kernels_bridge_ranks_SOURCES = tests/kernels/bridge-ranks.c
tests_kernels_bridge_ranks_LDADD = worker/tools/selftest/libselftest.la $(TRAINER_LIBS)
if HAVE_SLURM
if HAVE_GPUSIM
TESTS += tests/worker/mixed.bats
endif
endif
endif
endif
endif
