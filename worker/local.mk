# One rank of a training job, without the command around it.
noinst_LTLIBRARIES += worker/libtrainer.la
worker_libtrainer_la_SOURCES = \
	worker/backend_limits.c worker/backend_limits.h \
	worker/balance/divide.c worker/balance/divide.h \
	worker/balance/measure.c worker/balance/measure.h \
	worker/checkpoint/gradients.c worker/checkpoint/gradients.h \
	worker/checkpoint/import.c worker/checkpoint/import.h \
	worker/checkpoint/import_digest.c \
	worker/checkpoint/names.c worker/checkpoint/names.h \
	worker/checkpoint/output.c worker/checkpoint/output.h \
	worker/console.c worker/console.h \
	worker/data/batch.c worker/data/batch.h \
	worker/default_backend.c worker/default_backend.h \
	worker/engine.c worker/engine.h \
	worker/inputs.c worker/inputs.h \
	worker/job.c worker/job.h \
	worker/kinds.c worker/kinds.h worker/kinds_layout.c \
	worker/memory_check.c worker/memory_check.h \
	worker/model/attention.c \
	worker/model/embedding.c \
	worker/model/head.c \
	worker/model/initial.c worker/model/initial.h \
	worker/model/linear.c worker/model/linear.h \
	worker/model/mlp.c \
	worker/model/moe.c \
	worker/model/pass.h \
	worker/model/positions.c worker/model/positions.h \
	worker/model/stage.c worker/model/stage.h \
	worker/model/units.h \
	worker/observer.c worker/observer.h \
	worker/optim/adamw.c worker/optim/adamw.h \
	worker/optim/rate.c worker/optim/rate.h \
	worker/options.c worker/options.h \
	worker/parallel/context.c worker/parallel/context.h \
	worker/parallel/data.c worker/parallel/data.h \
	worker/parallel/expert.c worker/parallel/expert.h \
	worker/parallel/group.c worker/parallel/group.h \
	worker/parallel/mesh.c worker/parallel/mesh.h \
	worker/parallel/pipeline.c worker/parallel/pipeline.h \
	worker/parallel/tensor.c worker/parallel/tensor.h \
	worker/position.h \
	worker/staging.c worker/staging.h \
	worker/stop.c worker/stop.h worker/time_limit.c worker/time_limit.h \
	worker/trainer.c worker/trainer.h \
	worker/workload.c worker/workload.h
worker_libtrainer_la_CPPFLAGS = $(AM_CPPFLAGS) $(XXHASH_CFLAGS)
worker_libtrainer_la_LIBADD = $(XXHASH_LIBS)
TRAINER_LIBS = \
	worker/libtrainer.la worker/checkpoint/libsafetensors.la worker/data/libdata.la \
	kernels/bridge/libbridge.la kernels/libloader.la topology/libtopology.la topology/libspec.la \
	common/model/libshard.la common/model/libconfig.la common/store/libstore.la common/libbase.la -lm

noinst_LTLIBRARIES += worker/links/liblinks.la
worker_links_liblinks_la_SOURCES = \
	worker/links/links.c worker/links/links.h \
	worker/links/report.c worker/links/report.h \
	worker/links/transfers.c worker/links/transfers.h
worker_links_liblinks_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_links_liblinks_la_LIBADD = $(JANSSON_LIBS)

bin_PROGRAMS += worker/pentad-train
worker_pentad_train_SOURCES = \
	worker/main.c worker/metrics.c worker/metrics.h \
	worker/metrics_file.c worker/metrics_file.h worker/run.c worker/run.h \
	worker/preflight/calls.c worker/preflight/calls.h \
	worker/preflight/preflight.c worker/preflight/preflight.h
worker_pentad_train_LDADD = worker/links/liblinks.la worker/monitor/libmonitor.la \
	worker/benchmark/libbenchmark.la worker/rehearsal/librehearsal.la \
	worker/checkpoint/libcheckpoint.la worker/selftest/libselftest.la $(TRAINER_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/uneven.test
TESTS += tests/unit/uneven.test
tests_unit_uneven_test_SOURCES = tests/unit/uneven.c
tests_unit_uneven_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/default-backend.test
TESTS += tests/unit/default-backend.test
tests_unit_default_backend_test_SOURCES = \
	tests/unit/default-backend.c tests/unit/scratch.c tests/unit/scratch.h
tests_unit_default_backend_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/rate.test
TESTS += tests/unit/rate.test
tests_unit_rate_test_SOURCES = tests/unit/rate.c
tests_unit_rate_test_LDADD = $(TRAINER_LIBS) $(CMOCKA_LIBS)
endif

check_LTLIBRARIES += tests/training/pentad-backend-garbling.la
tests_training_pentad_backend_garbling_la_SOURCES = tests/training/garbling-backend.c
tests_training_pentad_backend_garbling_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
tests_training_pentad_backend_garbling_la_LIBADD = kernels/libloader.la common/libbase.la

EXTRA_DIST += tests/training/links.bats
if HAVE_BATS
if HAVE_PMIX
if HAVE_MPI
TESTS += tests/training/links.bats
endif
endif
endif
