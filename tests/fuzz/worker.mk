# What the worker reads, and the files about models and runs that the launcher reads too.
check_LTLIBRARIES += tests/fuzz/libparts.la
tests_fuzz_libparts_la_SOURCES = tests/fuzz/parts.c tests/fuzz/parts.h
FILE_FUZZ_LIBS = tests/fuzz/libparts.la tests/fuzz/libfuzz.la
EXTRA_DIST += \
	tests/fuzz/checkpoint.dict tests/fuzz/config.dict tests/fuzz/metrics.dict \
	tests/fuzz/safetensors.dict tests/fuzz/csv.dict tests/fuzz/tokens.dict

check_PROGRAMS += tests/fuzz/config.fuzz
TESTS += tests/fuzz/config.fuzz
tests_fuzz_config_fuzz_SOURCES = tests/fuzz/config.c
tests_fuzz_config_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_config_fuzz_LDADD = $(FILE_FUZZ_LIBS) $(cost_libraries)

check_PROGRAMS += tests/fuzz/csv.fuzz
TESTS += tests/fuzz/csv.fuzz
tests_fuzz_csv_fuzz_SOURCES = tests/fuzz/csv.c
tests_fuzz_csv_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_csv_fuzz_LDADD = $(FILE_FUZZ_LIBS) $(cost_libraries)

EXTRA_DIST += tests/bench/limits-files.sh tests/worker/limits.bash tests/worker/limits.bats

if BUILD_WORKER
if HAVE_BATS
TESTS += tests/worker/limits.bats
endif

check_PROGRAMS += tests/fuzz/tokens.fuzz
TESTS += tests/fuzz/tokens.fuzz
tests_fuzz_tokens_fuzz_SOURCES = tests/fuzz/tokens.c
tests_fuzz_tokens_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_tokens_fuzz_LDADD = $(FILE_FUZZ_LIBS) \
	worker/data/libdata.la common/rendezvous/libstore.la common/libbase.la -lm

check_PROGRAMS += tests/fuzz/safetensors.fuzz
TESTS += tests/fuzz/safetensors.fuzz
tests_fuzz_safetensors_fuzz_SOURCES = tests/fuzz/safetensors.c
tests_fuzz_safetensors_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_safetensors_fuzz_LDADD = $(FILE_FUZZ_LIBS) $(TRAINER_LIBS)

check_PROGRAMS += tests/fuzz/checkpoint.fuzz
TESTS += tests/fuzz/checkpoint.fuzz
tests_fuzz_checkpoint_fuzz_SOURCES = tests/fuzz/checkpoint.c
tests_fuzz_checkpoint_fuzz_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_fuzz_checkpoint_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_checkpoint_fuzz_LDADD = $(FILE_FUZZ_LIBS) \
	$(TRAINER_LIBS)

check_PROGRAMS += tests/fuzz/metrics.fuzz
TESTS += tests/fuzz/metrics.fuzz
tests_fuzz_metrics_fuzz_SOURCES = tests/fuzz/metrics.c
tests_fuzz_metrics_fuzz_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_fuzz_metrics_fuzz_LDFLAGS = $(FUZZ_LINK_FLAGS)
tests_fuzz_metrics_fuzz_LDADD = $(FILE_FUZZ_LIBS) \
	launcher/libreport.la launcher/libstep.la \
	$(TRAINER_LIBS) -lpthread
endif
