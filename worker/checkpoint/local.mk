# Link with common/libbase.la.
noinst_LTLIBRARIES += worker/checkpoint/libsafetensors.la
worker_checkpoint_libsafetensors_la_SOURCES = \
	worker/checkpoint/safetensors.c worker/checkpoint/safetensors.h \
	worker/checkpoint/safetensors_folder.c \
	worker/checkpoint/safetensors_header.c \
	worker/checkpoint/safetensors_output.c \
	worker/checkpoint/safetensors_set.h
worker_checkpoint_libsafetensors_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_checkpoint_libsafetensors_la_LIBADD = $(JANSSON_LIBS)
