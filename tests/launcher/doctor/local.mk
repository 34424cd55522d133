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
tests_fuzz_plugstack_fuzz_SOURCES = tests/fuzz/plugstack.c \
	launcher/doctor/slurm/conf.c launcher/doctor/slurm/plugstack.c
tests_fuzz_plugstack_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_plugstack_fuzz_LDADD = tests/fuzz/libfuzz.la common/libbase.la
