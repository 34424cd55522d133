# The site's policy, and what the plugin may and may not do to a cluster.
SITE_TESTS = \
	tests/slurm/linkage.bats \
	tests/slurm/privileges.bats
EXTRA_DIST += tests/slurm/site.bats
EXTRA_DIST += $(SITE_TESTS) \
	tests/slurm/credentials.awk \
	tests/slurm/hostile-cases.bash \
	tests/slurm/hostile-lane \
	tests/slurm/hostile.bats \
	tests/slurm/site.bash

if HAVE_SLURM
check_LTLIBRARIES += tests/slurm/careless.la
tests_slurm_careless_la_SOURCES = tests/slurm/careless.c
tests_slurm_careless_la_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
tests_slurm_careless_la_CFLAGS = $(AM_CFLAGS) -fvisibility=default
tests_slurm_careless_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath /nowhere
if HAVE_BATS
TESTS += $(SITE_TESTS)
LONG_TESTS += tests/slurm/site.bats
LONG_TESTS += tests/slurm/hostile.bats
endif
endif
