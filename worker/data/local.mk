# Link with common/libbase.la.
noinst_LTLIBRARIES += worker/data/libdata.la
worker_data_libdata_la_SOURCES = \
	worker/data/dataset.c worker/data/dataset.h \
	worker/data/llmc.c \
	worker/data/megatron.c \
	worker/data/shuffle.c worker/data/shuffle.h \
	worker/data/tokens.c worker/data/tokens.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/dataset.test
TESTS += tests/unit/dataset.test
tests_unit_dataset_test_SOURCES = \
	tests/unit/dataset.c tests/unit/scratch.c tests/unit/scratch.h
tests_unit_dataset_test_LDADD = \
	worker/data/libdata.la common/libbase.la $(CMOCKA_LIBS)
endif
