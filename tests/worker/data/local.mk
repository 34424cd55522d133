check_PROGRAMS += tests/bench/loader-speed
tests_bench_loader_speed_SOURCES = tests/bench/loader-speed.c tests/worker/host_engine.h
tests_bench_loader_speed_LDADD = $(TRAINER_LIBS)

check_PROGRAMS += tests/bench/packing-fill
tests_bench_packing_fill_SOURCES = tests/bench/packing-fill.c tests/bench/cpu-time.h
tests_bench_packing_fill_LDADD = worker/data/libdata.la common/rendezvous/libstore.la common/libbase.la -lm

if HAVE_BATS
TESTS += tests/worker/data/formats.bats
LONG_TESTS += tests/worker/data/packed.bats
TESTS += tests/worker/data/data.bats tests/worker/data/tokenize.bats
LONG_TESTS += tests/worker/data/conversations.bats tests/worker/data/corpora.bats \
	tests/worker/data/token-cache.bats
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

check_PROGRAMS += tests/worker/data/packing.test
TESTS += tests/worker/data/packing.test
tests_worker_data_packing_test_SOURCES = tests/worker/data/packing.c
tests_worker_data_packing_test_LDADD = $(tests_worker_data_dataset_test_LDADD)

check_PROGRAMS += tests/worker/data/prefetch.test
TESTS += tests/worker/data/prefetch.test
tests_worker_data_prefetch_test_SOURCES = tests/worker/data/prefetch.c
tests_worker_data_prefetch_test_LDADD = $(tests_worker_data_dataset_test_LDADD)

check_PROGRAMS += tests/worker/data/batch.test
TESTS += tests/worker/data/batch.test
tests_worker_data_batch_test_SOURCES = tests/worker/data/batch.c tests/worker/host_engine.h
tests_worker_data_batch_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

EXTRA_DIST += \
	tests/worker/data/chats.bash \
	tests/worker/data/conversations.bats \
	tests/worker/data/corpora.bats \
	tests/worker/data/data.bats \
	tests/worker/data/formats.bats \
	tests/worker/data/make_tokens.py \
	tests/worker/data/packed.bats \
	tests/worker/data/templates/gemma3.jinja \
	tests/worker/data/templates/gpt-oss.jinja \
	tests/worker/data/templates/llama3.jinja \
	tests/worker/data/templates/qwen3.jinja \
	tests/worker/data/token-cache.bats \
	tests/worker/data/tokenize.bats \
	tests/worker/data/tokenizer.bash
