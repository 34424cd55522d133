if HAVE_CMOCKA
check_PROGRAMS += tests/worker/tools/dry_run.test
TESTS += tests/worker/tools/dry_run.test
tests_worker_tools_dry_run_test_SOURCES = tests/worker/tools/dry_run.c
tests_worker_tools_dry_run_test_CPPFLAGS = \
	$(AM_CPPFLAGS) -DMODULE_PATH='"$(abs_builddir)/sim:$(STAGE)$(pkglibdir)"'
if HAVE_GPUSIM
tests_worker_tools_dry_run_test_CPPFLAGS += -DWITH_SIMULATOR
endif
tests_worker_tools_dry_run_test_LDADD = worker/tools/libtools.la $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

check_LTLIBRARIES += tests/worker/tools/pentad-backend-garbling.la
tests_worker_tools_pentad_backend_garbling_la_SOURCES = tests/worker/tools/garbling-backend.c
tests_worker_tools_pentad_backend_garbling_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
tests_worker_tools_pentad_backend_garbling_la_LIBADD = kernels/libloader.la common/libbase.la

if HAVE_BATS
TESTS += tests/worker/tools/benchmark.bats tests/worker/tools/dry-run.bats
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/worker/tools/links.bats
if HAVE_GPUSIM
if HAVE_CUDNN
LONG_TESTS += tests/worker/tools/preflight.bats
endif
endif
endif
endif
endif

EXTRA_DIST += \
	tests/worker/tools/benchmark.bats \
	tests/worker/tools/dry-run.bats \
	tests/worker/tools/links.bats \
	tests/worker/tools/preflight.bats
