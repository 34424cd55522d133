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
check_PROGRAMS += tests/unit/kinds.test
TESTS += tests/unit/kinds.test
tests_unit_kinds_test_SOURCES = tests/unit/kinds.c
tests_unit_kinds_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

EXTRA_DIST += tests/training/mixed.bats tests/unit/bridge.bats
if HAVE_BATS
if HAVE_PMIX
if HAVE_MPI
check_PROGRAMS += tests/unit/bridge-ranks
TESTS += tests/unit/bridge.bats
tests_unit_bridge_ranks_SOURCES = tests/unit/bridge-ranks.c
tests_unit_bridge_ranks_LDADD = worker/selftest/libselftest.la $(TRAINER_LIBS)
if HAVE_SLURM
if HAVE_GPUSIM
TESTS += tests/training/mixed.bats
endif
endif
endif
endif
endif
