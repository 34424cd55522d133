# How a model is divided among ranks. Link with libconfig.la and common/libbase.la.
noinst_LTLIBRARIES += model/libshard.la
model_libshard_la_SOURCES = \
	model/canonical.c model/canonical.h \
	model/groups.c model/groups.h \
	model/memory.c model/memory.h \
	model/parameters.c model/parameters.h \
	model/schedule.c model/schedule.h \
	model/schedule_buffers.c model/schedule_buffers.h \
	model/sent.c model/sent.h \
	model/timeline.c model/timeline.h \
	model/shard.c model/shard.h

if HAVE_CMOCKA
check_PROGRAMS += tests/model/shard.test
TESTS += tests/model/shard.test
tests_model_shard_test_SOURCES = tests/model/shard.c
tests_model_shard_test_LDADD = model/libshard.la model/libconfig.la \
	topology/libspec.la common/libbase.la $(CMOCKA_LIBS)

check_PROGRAMS += tests/model/schedule.test
TESTS += tests/model/schedule.test
tests_model_schedule_test_SOURCES = tests/model/schedule.c tests/model/pipelines.h
tests_model_schedule_test_LDADD = $(tests_model_shard_test_LDADD)

check_PROGRAMS += tests/model/timeline.test
TESTS += tests/model/timeline.test
tests_model_timeline_test_SOURCES = tests/model/timeline.c tests/model/pipelines.h
tests_model_timeline_test_LDADD = $(tests_model_shard_test_LDADD)
endif
