# How a model is divided among ranks. Link with libconfig.la and common/libbase.la.
noinst_LTLIBRARIES += common/model/libshard.la
common_model_libshard_la_SOURCES = \
	common/model/canonical.c common/model/canonical.h \
	common/model/groups.c common/model/groups.h \
	common/model/memory.c common/model/memory.h \
	common/model/parameters.c common/model/parameters.h \
	common/model/schedule.c common/model/schedule.h \
	common/model/schedule_buffers.c common/model/schedule_buffers.h \
	common/model/sent.c common/model/sent.h \
	common/model/timeline.c common/model/timeline.h \
	common/model/shard.c common/model/shard.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/shard.test
TESTS += tests/unit/shard.test
tests_unit_shard_test_SOURCES = tests/unit/shard.c
tests_unit_shard_test_LDADD = common/model/libshard.la common/model/libconfig.la \
	topology/libspec.la common/libbase.la $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/schedule.test
TESTS += tests/unit/schedule.test
tests_unit_schedule_test_SOURCES = tests/unit/schedule.c tests/unit/pipelines.h
tests_unit_schedule_test_LDADD = $(tests_unit_shard_test_LDADD)

check_PROGRAMS += tests/unit/timeline.test
TESTS += tests/unit/timeline.test
tests_unit_timeline_test_SOURCES = tests/unit/timeline.c tests/unit/pipelines.h
tests_unit_timeline_test_LDADD = $(tests_unit_shard_test_LDADD)
endif
