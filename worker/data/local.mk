# Link with common/store/libstore.la and common/libbase.la.
noinst_LTLIBRARIES += worker/data/libdata.la
worker_data_libdata_la_SOURCES = \
	worker/data/broadcast.c worker/data/broadcast.h \
	worker/data/chain.c worker/data/chain.h \
	worker/data/dataset.c worker/data/dataset.h \
	worker/data/llmc.c \
	worker/data/megatron.c \
	worker/data/mixture.c worker/data/mixture.h \
	worker/data/overlap.c worker/data/overlap.h \
	worker/data/prefetch.c worker/data/prefetch.h \
	worker/data/shuffle.c worker/data/shuffle.h \
	worker/data/sources.c worker/data/sources.h \
	worker/data/stamp.c worker/data/stamp.h \
	worker/data/text.c \
	worker/data/text_key.c worker/data/text_key.h \
	worker/data/token_cache.c worker/data/token_cache.h \
	worker/data/tokenize.c worker/data/tokenize.h \
	worker/data/tokens.c worker/data/tokens.h \
	worker/data/vocabulary.c worker/data/vocabulary.h
worker_data_libdata_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS)
worker_data_libdata_la_LIBADD = $(JANSSON_LIBS) $(XXHASH_LIBS)

bin_SCRIPTS += worker/data/pentad-tokenize
EXTRA_DIST += worker/data/pentad_tokenize.py tests/training/data.bats \
	tests/training/token-cache.bats tests/training/tokenize.bats tests/training/tokenizer.bash
CLEANFILES += worker/data/pentad-tokenize
worker/data/pentad-tokenize: worker/data/pentad_tokenize.py Makefile
	$(AM_V_GEN)$(MKDIR_P) worker/data && sed 's/[@]VERSION@/$(VERSION)/' $< >$@ && chmod +x $@

check_PROGRAMS += tests/bench/loader-speed
tests_bench_loader_speed_SOURCES = tests/bench/loader-speed.c tests/unit/host_engine.h
tests_bench_loader_speed_LDADD = $(TRAINER_LIBS)

if HAVE_BATS
TESTS += tests/training/data.bats tests/training/tokenize.bats
LONG_TESTS += tests/training/token-cache.bats
endif

if HAVE_CMOCKA
corpus_sources = tests/unit/corpus.c tests/unit/corpus.h tests/unit/scratch.c tests/unit/scratch.h
check_PROGRAMS += tests/unit/dataset.test
TESTS += tests/unit/dataset.test
tests_unit_dataset_test_SOURCES = \
	tests/unit/dataset.c $(corpus_sources)
tests_unit_dataset_test_LDADD = \
	worker/data/libdata.la common/store/libstore.la common/libbase.la $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/changed-data.test
TESTS += tests/unit/changed-data.test
tests_unit_changed_data_test_SOURCES = tests/unit/changed-data.c $(corpus_sources)
tests_unit_changed_data_test_LDADD = $(tests_unit_dataset_test_LDADD)

check_PROGRAMS += tests/unit/documents.test
TESTS += tests/unit/documents.test
tests_unit_documents_test_SOURCES = tests/unit/documents.c $(corpus_sources)
tests_unit_documents_test_LDADD = $(tests_unit_dataset_test_LDADD)

check_PROGRAMS += tests/unit/mixture.test
TESTS += tests/unit/mixture.test
tests_unit_mixture_test_SOURCES = tests/unit/mixture.c $(corpus_sources)
tests_unit_mixture_test_LDADD = $(tests_unit_dataset_test_LDADD)

check_PROGRAMS += tests/unit/prefetch.test
TESTS += tests/unit/prefetch.test
tests_unit_prefetch_test_SOURCES = tests/unit/prefetch.c
tests_unit_prefetch_test_LDADD = $(tests_unit_dataset_test_LDADD)

check_PROGRAMS += tests/unit/batch.test
TESTS += tests/unit/batch.test
tests_unit_batch_test_SOURCES = tests/unit/batch.c tests/unit/host_engine.h
tests_unit_batch_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif
