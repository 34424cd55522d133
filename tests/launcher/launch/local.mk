if HAVE_CMOCKA
LAUNCH_UNIT_TESTS = \
	tests/launcher/launch/devices.test \
	tests/launcher/launch/node_records.test \
	tests/launcher/launch/step.test
check_PROGRAMS += $(LAUNCH_UNIT_TESTS)
TESTS += $(LAUNCH_UNIT_TESTS)
LAUNCH_TEST_LIBS = launcher/libstep.la \
	common/rendezvous/libstore.la $(cost_libraries) $(CMOCKA_LIBS)

tests_launcher_launch_devices_test_SOURCES = tests/launcher/launch/devices.c \
	tests/common/scratch.c tests/common/scratch.h
tests_launcher_launch_devices_test_LDADD = $(LAUNCH_TEST_LIBS)
tests_launcher_launch_node_records_test_SOURCES = tests/launcher/launch/node_records.c \
	$(generated_step_sources)
tests_launcher_launch_node_records_test_LDADD = $(LAUNCH_TEST_LIBS)
tests_launcher_launch_step_test_SOURCES = tests/launcher/launch/step.c
tests_launcher_launch_step_test_LDADD = $(LAUNCH_TEST_LIBS)
endif
