# One rank of a training job, without the command around it.
noinst_LTLIBRARIES += worker/libtrainer.la
worker_libtrainer_la_SOURCES = \
	worker/train/backend_limits.c worker/train/backend_limits.h \
	worker/train/balance/divide.c worker/train/balance/divide.h \
	worker/train/balance/measure.c worker/train/balance/measure.h \
	worker/monitor/console.c worker/monitor/console.h \
	worker/data/batch.c worker/data/batch.h \
	worker/train/default_backend.c worker/train/default_backend.h \
	worker/parallel/engine.c worker/parallel/engine.h \
	worker/train/inputs.c worker/train/inputs.h \
	worker/parallel/job.c worker/parallel/job.h \
	worker/train/kinds.c worker/train/kinds.h worker/train/kinds_layout.c \
	worker/train/memory_check.c worker/train/memory_check.h \
	worker/options.c worker/options.h worker/settings.c \
	worker/checkpoint/position.h \
	worker/train/stop.c worker/train/stop.h worker/train/time_limit.c worker/train/time_limit.h \
	worker/train/trainer.c worker/train/trainer.h \
	worker/train/workload.c worker/train/workload.h
include worker/layers/local.mk
worker_libtrainer_la_CPPFLAGS = $(AM_CPPFLAGS) $(XXHASH_CFLAGS)
worker_libtrainer_la_LIBADD = $(XXHASH_LIBS)
TRAINER_LIBS = \
	worker/libtrainer.la worker/checkpoint/libsafetensors.la worker/data/libdata.la \
	kernels/bridge/libbridge.la kernels/trace/libtracer.la \
	kernels/libloader.la topology/libtopology.la topology/libspec.la \
	model/libshard.la model/libconfig.la common/rendezvous/libstore.la common/libbase.la -lm

bin_PROGRAMS += worker/pentad-train
worker_pentad_train_SOURCES = \
	worker/main.c worker/monitor/metrics.c worker/monitor/metrics.h \
	worker/monitor/metrics_file.c worker/monitor/metrics_file.h worker/train/run.c worker/train/run.h
worker_pentad_train_LDADD = worker/tools/libtools.la worker/monitor/libmonitor.la \
	worker/checkpoint/libcheckpoint.la worker/tools/selftest/libselftest.la $(TRAINER_LIBS)
