# `pentad doctor` under srun: the nodes side by side, and their measured rates.

# What judges, and needs no step.
DOCTOR_JUDGE_FILES = \
	launcher/doctor/step/compare.c launcher/doctor/step/compare.h \
	launcher/doctor/step/folder.h launcher/doctor/step/folder_judge.c \
	launcher/doctor/step/merge.c \
	launcher/doctor/step/naming.c launcher/doctor/step/naming.h \
	launcher/doctor/step/promise.c \
	launcher/doctor/step/rates.c launcher/doctor/step/rates.h launcher/doctor/step/rates_judge.c \
	launcher/doctor/step/reports.c launcher/doctor/step/reports.h
pentad_SOURCES += $(DOCTOR_JUDGE_FILES) \
	launcher/doctor/step/chart.c launcher/doctor/step/chart.h \
	launcher/doctor/step/circle.c launcher/doctor/step/circle.h \
	launcher/doctor/step/folder.c \
	launcher/doctor/step/links.c \
	launcher/doctor/step/round.c launcher/doctor/step/round.h \
	launcher/doctor/step/site.c launcher/doctor/step/site.h \
	launcher/doctor/step/step.c launcher/doctor/step/step.h
check_LTLIBRARIES += tests/launcher/doctor/libjudge.la
tests_launcher_doctor_libjudge_la_SOURCES = $(DOCTOR_JUDGE_FILES) launcher/doctor/findings.c \
	tests/launcher/doctor/doctor-step.h
tests_launcher_doctor_libjudge_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
JUDGE_TEST_LIBS = tests/launcher/doctor/libjudge.la launcher/libreport.la topology/libtopology.la \
	topology/libspec.la model/libshard.la model/libconfig.la common/libbase.la

check_PROGRAMS += tests/fuzz/survey.fuzz
TESTS += tests/fuzz/survey.fuzz
tests_fuzz_survey_fuzz_SOURCES = tests/fuzz/survey.c
tests_fuzz_survey_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_survey_fuzz_LDADD = tests/fuzz/libfuzz.la $(JUDGE_TEST_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/launcher/doctor/doctor-links.test tests/launcher/doctor/doctor-nodes.test
TESTS += tests/launcher/doctor/doctor-links.test tests/launcher/doctor/doctor-nodes.test
tests_launcher_doctor_doctor_links_test_SOURCES = tests/launcher/doctor/doctor-links.c
tests_launcher_doctor_doctor_links_test_LDADD = $(JUDGE_TEST_LIBS) $(CMOCKA_LIBS)
tests_launcher_doctor_doctor_nodes_test_SOURCES = tests/launcher/doctor/doctor-nodes.c
tests_launcher_doctor_doctor_nodes_test_LDADD = $(JUDGE_TEST_LIBS) $(CMOCKA_LIBS)
endif

EXTRA_DIST += tests/slurm/doctor-step.bash tests/slurm/doctor-step.bats
if HAVE_BATS
if HAVE_SLURM
TESTS += tests/slurm/doctor-step.bats
endif
endif
