# One rank of a training job, without the command around it.
noinst_LTLIBRARIES += worker/libtrainer.la
worker_libtrainer_la_SOURCES = worker/options.c worker/options.h worker/settings.c
worker_libtrainer_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS)
worker_libtrainer_la_LIBADD = common/libjson.la $(XXHASH_LIBS) -lpthread
TRAINER_LIBS = \
	worker/libtrainer.la worker/checkpoint/libsafetensors.la worker/data/libdata.la \
	kernels/bridge/libbridge.la kernels/trace/libtracer.la \
	kernels/libloader.la \
	common/rendezvous/libstore.la $(cost_libraries) -lm

bin_PROGRAMS += worker/pentad-train
worker_pentad_train_SOURCES = worker/main.c
worker_pentad_train_LDADD = worker/tools/libtools.la worker/tools/selftest/libselftest.la $(TRAINER_LIBS)
