if HAVE_CMOCKA
check_PROGRAMS += tests/launcher/supervise/spares.test
TESTS += tests/launcher/supervise/spares.test
tests_launcher_supervise_spares_test_SOURCES = tests/launcher/supervise/spares.c
tests_launcher_supervise_spares_test_LDADD = $(LAUNCH_TEST_LIBS)
endif

if HAVE_BATS
if HAVE_SLURM
LONG_TESTS += tests/launcher/supervise/programs.bats
endif
endif

EXTRA_DIST += tests/launcher/supervise/programs.bats
