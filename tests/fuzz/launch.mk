# What the plugin and the launcher read.
check_LTLIBRARIES += tests/fuzz/libplacing.la
tests_fuzz_libplacing_la_SOURCES = tests/fuzz/placing.c tests/fuzz/placing.h
LAUNCH_FUZZ_LIBS = tests/fuzz/libplacing.la tests/fuzz/libfuzz.la launcher/libstep.la \
	common/rendezvous/libstore.la $(cost_libraries)

launch_fuzz_targets = \
	tests/fuzz/capture.fuzz \
	tests/fuzz/fabric.fuzz \
	tests/fuzz/hostlist.fuzz \
	tests/fuzz/spec.fuzz \
	tests/fuzz/store.fuzz
if HAVE_SLURM
launch_fuzz_targets += tests/fuzz/record.fuzz
endif
check_PROGRAMS += $(launch_fuzz_targets)
TESTS += $(launch_fuzz_targets)
EXTRA_DIST += tests/fuzz/capture.dict tests/fuzz/fabric.dict tests/fuzz/record.dict \
	tests/fuzz/spec.dict

tests_fuzz_capture_fuzz_SOURCES = tests/fuzz/capture.c
tests_fuzz_capture_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_capture_fuzz_LDADD = $(LAUNCH_FUZZ_LIBS)

tests_fuzz_fabric_fuzz_SOURCES = tests/fuzz/fabric.c
tests_fuzz_fabric_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_fabric_fuzz_LDADD = $(LAUNCH_FUZZ_LIBS)

tests_fuzz_hostlist_fuzz_SOURCES = tests/fuzz/hostlist.c
tests_fuzz_hostlist_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_hostlist_fuzz_LDADD = $(LAUNCH_FUZZ_LIBS)

tests_fuzz_record_fuzz_SOURCES = tests/fuzz/record.c tests/fuzz/reply.c tests/fuzz/reply.h \
	plugin/reply.c
tests_fuzz_record_fuzz_CPPFLAGS = $(AM_CPPFLAGS) $(SLURM_CPPFLAGS)
tests_fuzz_record_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_record_fuzz_LDADD = $(LAUNCH_FUZZ_LIBS)

tests_fuzz_spec_fuzz_SOURCES = tests/fuzz/spec.c
tests_fuzz_spec_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_spec_fuzz_LDADD = $(LAUNCH_FUZZ_LIBS)

tests_fuzz_store_fuzz_SOURCES = tests/fuzz/store.c
tests_fuzz_store_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_store_fuzz_LDADD = $(LAUNCH_FUZZ_LIBS)

generated_step_sources = tests/launcher/launch/steps.c tests/launcher/launch/steps.h
step_libraries = launcher/libstep.la \
	common/rendezvous/libstore.la $(cost_libraries)
check_PROGRAMS += tests/bench/launch-scale tests/launcher/launch/exchange
tests_bench_launch_scale_SOURCES = tests/bench/launch-scale.c tests/bench/cpu-time.h \
	$(generated_step_sources)
tests_bench_launch_scale_LDADD = $(step_libraries)
tests_launcher_launch_exchange_SOURCES = tests/launcher/launch/exchange.c $(generated_step_sources)
tests_launcher_launch_exchange_LDADD = $(step_libraries)
if HAVE_BATS
TESTS += tests/launcher/limits.bats
endif
EXTRA_DIST += tests/bench/limits-launch.sh tests/launcher/limits.bash tests/launcher/limits.bats
