# Every test speaks TAP: cmocka programs are named *.test, and bats files *.bats. They run the
# product as users get it, from an installation staged inside the build directory.

STAGE = $(abs_builddir)/stage
TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/gnu/tap-driver.sh

TEST_EXTENSIONS = .test .bats .fuzz
TEST_LOG_DRIVER = $(TAP_DRIVER)
TEST_LOG_COMPILER = $(srcdir)/tests/common/run-cmocka
BATS_LOG_DRIVER = $(TAP_DRIVER)
BATS_LOG_COMPILER = $(BATS_WRAPPER) $(BATS) --tap --print-output-on-failure
AM_TESTS_ENVIRONMENT = \
	export PATH='$(STAGE)$(bindir)':"$$PATH"; \
	export PENTAD_SRCDIR='$(abs_srcdir)' PENTAD_BUILDDIR='$(abs_builddir)'; \
	export PENTAD_SANITIZERS='$(enable_sanitizers)'; \
	export PENTAD_BACKEND_PATH='$(abs_builddir)/sim';

if HAVE_SANITIZERS
BATS_WRAPPER = $(srcdir)/tests/sanitized
endif

check_DATA += stage
EXTRA_DIST += tests/sanitized tests/common/run-cmocka tests/common/unit.h

.PHONY: stage
stage: all
	$(AM_V_GEN)$(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(STAGE)' >stage.log 2>&1 \
		|| { cat stage.log; exit 1; }

# Those that would take `make check` past a quarter of an hour. CI runs them too.
.PHONY: check-long
check-long:
	$(MKDIR_P) long
	$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(LONG_TESTS)' TEST_SUITE_LOG=long/test-suite.log

# Those that depend on the clock run one at a time, and want an idle machine.
.PHONY: check-timed
check-timed:
	$(MKDIR_P) timed
	$(MAKE) $(AM_MAKEFLAGS) -j1 check TESTS='$(TIMED_TESTS)' TEST_SUITE_LOG=timed/test-suite.log

CLEANFILES += stage.log
clean-local:
	rm -rf '$(STAGE)' long timed sim
