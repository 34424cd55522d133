# Link with common/rendezvous/libstore.la and common/libbase.la.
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
EXTRA_DIST += worker/data/pentad_tokenize.py tests/worker/data.bats \
	tests/worker/token-cache.bats tests/worker/tokenize.bats tests/worker/tokenizer.bash
CLEANFILES += worker/data/pentad-tokenize
worker/data/pentad-tokenize: worker/data/pentad_tokenize.py Makefile
	$(AM_V_GEN)$(MKDIR_P) worker/data && sed 's/[@]VERSION@/$(VERSION)/' $< >$@ && chmod +x $@

check_PROGRAMS += tests/bench/loader-speed
tests_bench_loader_speed_SOURCES = tests/bench/loader-speed.c tests/worker/host_engine.h
tests_bench_loader_speed_LDADD = $(TRAINER_LIBS)

if HAVE_BATS
TESTS += tests/worker/data.bats tests/worker/tokenize.bats
LONG_TESTS += tests/worker/token-cache.bats
endif

if HAVE_CMOCKA
corpus_sources = tests/worker/data/corpus.c tests/worker/data/corpus.h tests/common/scratch.c tests/common/scratch.h
check_PROGRAMS += tests/worker/data/dataset.test
TESTS += tests/worker/data/dataset.test
tests_worker_data_dataset_test_SOURCES = \
	tests/worker/data/dataset.c $(corpus_sources)
tests_worker_data_dataset_test_LDADD = \
	worker/data/libdata.la common/rendezvous/libstore.la common/libbase.la $(CMOCKA_LIBS)

check_PROGRAMS += tests/worker/data/changed-data.test
TESTS += tests/worker/data/changed-data.test
tests_worker_data_changed_data_test_SOURCES = tests/worker/data/changed-data.c $(corpus_sources)
tests_worker_data_changed_data_test_LDADD = $(tests_worker_data_dataset_test_LDADD)

check_PROGRAMS += tests/worker/data/documents.test
TESTS += tests/worker/data/documents.test
tests_worker_data_documents_test_SOURCES = tests/worker/data/documents.c $(corpus_sources)
tests_worker_data_documents_test_LDADD = $(tests_worker_data_dataset_test_LDADD)

check_PROGRAMS += tests/worker/data/mixture.test
TESTS += tests/worker/data/mixture.test
tests_worker_data_mixture_test_SOURCES = tests/worker/data/mixture.c $(corpus_sources)
tests_worker_data_mixture_test_LDADD = $(tests_worker_data_dataset_test_LDADD)

check_PROGRAMS += tests/worker/data/prefetch.test
TESTS += tests/worker/data/prefetch.test
tests_worker_data_prefetch_test_SOURCES = tests/worker/data/prefetch.c
tests_worker_data_prefetch_test_LDADD = $(tests_worker_data_dataset_test_LDADD)

check_PROGRAMS += tests/worker/data/batch.test
TESTS += tests/worker/data/batch.test
tests_worker_data_batch_test_SOURCES = tests/worker/data/batch.c tests/worker/host_engine.h
tests_worker_data_batch_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif
