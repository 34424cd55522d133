DOCTOR_NODE_TESTS = tests/launcher/doctor/node.bats
DOCTOR_SLURM_TESTS = tests/launcher/doctor/slurm.bats
EXTRA_DIST += $(DOCTOR_NODE_TESTS) $(DOCTOR_SLURM_TESTS) \
	tests/launcher/doctor/helpers.bash tests/launcher/doctor/machine.bash
if HAVE_BATS
TESTS += $(DOCTOR_NODE_TESTS)
if HAVE_SLURM
TESTS += $(DOCTOR_SLURM_TESTS)
endif
endif

# -rpath makes libtool build shared libraries. They are never installed.
check_LTLIBRARIES += tests/launcher/doctor/libnccl.la tests/launcher/doctor/old-plugin.la
tests_launcher_doctor_libnccl_la_SOURCES = tests/launcher/doctor/nccl.c
tests_launcher_doctor_libnccl_la_LDFLAGS = -shared -version-info 2 -rpath $(abs_builddir)
tests_launcher_doctor_old_plugin_la_SOURCES = tests/launcher/doctor/old_plugin.c
tests_launcher_doctor_old_plugin_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(abs_builddir)

check_PROGRAMS += tests/fuzz/plugstack.fuzz
TESTS += tests/fuzz/plugstack.fuzz
tests_fuzz_plugstack_fuzz_SOURCES = tests/fuzz/plugstack.c launcher/doctor/slurm/conf.c
tests_fuzz_plugstack_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_plugstack_fuzz_LDADD = tests/fuzz/libfuzz.la common/libbase.la

check_LTLIBRARIES += tests/launcher/doctor/libanalysis.la
tests_launcher_doctor_libanalysis_la_SOURCES = $(DOCTOR_ANALYSIS_SOURCES) tests/launcher/doctor/step.h
tests_launcher_doctor_libanalysis_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
DOCTOR_TEST_LIBS = tests/launcher/doctor/libanalysis.la \
	common/libjson.la $(cost_libraries)

check_PROGRAMS += tests/fuzz/survey.fuzz
TESTS += tests/fuzz/survey.fuzz
tests_fuzz_survey_fuzz_SOURCES = tests/fuzz/survey.c
tests_fuzz_survey_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_survey_fuzz_LDADD = tests/fuzz/libfuzz.la $(DOCTOR_TEST_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/launcher/doctor/compare.test tests/launcher/doctor/link_rates.test
TESTS += tests/launcher/doctor/compare.test tests/launcher/doctor/link_rates.test
tests_launcher_doctor_compare_test_SOURCES = tests/launcher/doctor/compare.c
tests_launcher_doctor_compare_test_LDADD = $(DOCTOR_TEST_LIBS) $(CMOCKA_LIBS)
tests_launcher_doctor_link_rates_test_SOURCES = tests/launcher/doctor/link_rates.c
tests_launcher_doctor_link_rates_test_LDADD = $(DOCTOR_TEST_LIBS) $(CMOCKA_LIBS)
endif
