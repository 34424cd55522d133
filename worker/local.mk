# One rank of a training job, without the command around it.
noinst_LTLIBRARIES += worker/libtrainer.la
worker_libtrainer_la_SOURCES = \
	worker/options.c worker/options.h worker/settings.c \
	worker/parallel/backend_map.c worker/parallel/backend_map.h \
	worker/parallel/engine.c worker/parallel/engine.h \
	worker/parallel/hang.c worker/parallel/hang.h \
	worker/parallel/job.c worker/parallel/job.h \
	worker/parallel/nodes.c worker/parallel/nodes.h \
	worker/parallel/progress.h \
	worker/parallel/timings.h \
	worker/parallel/tracker.c worker/parallel/tracker.h \
	worker/train/changes.c worker/train/changes.h \
	worker/train/console.c worker/train/console.h \
	worker/train/export_only.c worker/train/export_only.h \
	worker/train/inputs.c worker/train/inputs.h \
	worker/train/memory_check.c worker/train/memory_check.h \
	worker/train/resume.c worker/train/resume.h \
	worker/train/run.c worker/train/run.h \
	worker/train/stop.c worker/train/stop.h \
	worker/train/trainer.c worker/train/trainer.h \
	worker/train/workload.c worker/train/workload.h \
	worker/train/balance/divide.c worker/train/balance/divide.h \
	worker/train/balance/measure.c worker/train/balance/measure.h
include worker/layers/local.mk
worker_libtrainer_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS)
worker_libtrainer_la_LIBADD = common/libjson.la $(XXHASH_LIBS) -lpthread
TRAINER_LIBS = \
	worker/libtrainer.la worker/checkpoint/libsafetensors.la worker/data/libdata.la \
	kernels/bridge/libbridge.la kernels/trace/libtracer.la \
	kernels/libloader.la topology/libtopology.la topology/libspec.la \
	model/libmodel.la common/rendezvous/libstore.la common/libbase.la -lm

bin_PROGRAMS += worker/pentad-train
worker_pentad_train_SOURCES = worker/main.c
worker_pentad_train_LDADD = worker/tools/libtools.la worker/tools/selftest/libselftest.la $(TRAINER_LIBS)
