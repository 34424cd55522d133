report_tests = \
	tests/launcher/reports/placement.bats \
	tests/launcher/reports/plan.bats \
	tests/launcher/reports/run.bats \
	tests/launcher/reports/topo.bats
if HAVE_BATS
TESTS += $(report_tests)
LONG_TESTS += tests/launcher/reports/browser.bats
endif

EXTRA_DIST += \
	$(report_tests) \
	tests/launcher/reports/browser.bats \
	tests/launcher/reports/browser.js \
	tests/launcher/reports/long-run.awk
