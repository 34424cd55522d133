# Link with common/libbase.la.
noinst_LTLIBRARIES += worker/checkpoint/libsafetensors.la
worker_checkpoint_libsafetensors_la_SOURCES = \
	worker/checkpoint/safetensors.c worker/checkpoint/safetensors.h \
	worker/checkpoint/safetensors_directory.c
worker_checkpoint_libsafetensors_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_checkpoint_libsafetensors_la_LIBADD = $(JANSSON_LIBS)

worker_libtrainer_la_SOURCES += \
	worker/checkpoint/directory.c worker/checkpoint/directory.h \
	worker/checkpoint/export.c worker/checkpoint/export.h \
	worker/checkpoint/gradients.c worker/checkpoint/gradients.h \
	worker/checkpoint/import.c worker/checkpoint/import.h \
	worker/checkpoint/import_digest.c \
	worker/checkpoint/index.c worker/checkpoint/index.h \
	worker/checkpoint/lookup.c worker/checkpoint/lookup.h \
	worker/checkpoint/lora.c worker/checkpoint/lora.h \
	worker/checkpoint/manifest.c worker/checkpoint/manifest.h \
	worker/checkpoint/storage.c worker/checkpoint/storage.h \
	worker/checkpoint/origin.c worker/checkpoint/origin.h \
	worker/checkpoint/output.c worker/checkpoint/output.h \
	worker/checkpoint/quantized.c worker/checkpoint/quantized.h \
	worker/checkpoint/reader.c worker/checkpoint/reader.h \
	worker/checkpoint/saver.c worker/checkpoint/saver.h
