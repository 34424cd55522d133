# Link with common/libbase.la.
noinst_LTLIBRARIES += worker/checkpoint/libsafetensors.la
worker_checkpoint_libsafetensors_la_SOURCES = \
	worker/checkpoint/safetensors.c worker/checkpoint/safetensors.h \
	worker/checkpoint/safetensors_directory.c \
	worker/checkpoint/safetensors_header.c \
	worker/checkpoint/safetensors_output.c \
	worker/checkpoint/safetensors_set.h
worker_checkpoint_libsafetensors_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
worker_checkpoint_libsafetensors_la_LIBADD = $(JANSSON_LIBS)

# Link with $(TRAINER_LIBS).
noinst_LTLIBRARIES += worker/checkpoint/libcheckpoint.la
worker_checkpoint_libcheckpoint_la_SOURCES = \
	worker/checkpoint/agreement.c worker/checkpoint/agreement.h \
	worker/checkpoint/blocks.c worker/checkpoint/blocks.h \
	worker/checkpoint/candidates.c worker/checkpoint/candidates.h \
	worker/checkpoint/changes.c worker/checkpoint/changes.h \
	worker/checkpoint/default_directory.c worker/checkpoint/default_directory.h \
	worker/checkpoint/disk.c worker/checkpoint/disk.h \
	worker/checkpoint/export.c worker/checkpoint/export.h \
	worker/checkpoint/export_files.c worker/checkpoint/export_files.h \
	worker/checkpoint/export_directory.c worker/checkpoint/export_directory.h \
	worker/checkpoint/export_tokenizer.c \
	worker/checkpoint/directory.c worker/checkpoint/directory.h \
	worker/checkpoint/identity.c worker/checkpoint/identity.h \
	worker/checkpoint/index.c worker/checkpoint/index.h \
	worker/checkpoint/manifest.c worker/checkpoint/manifest.h \
	worker/checkpoint/origin.c worker/checkpoint/origin.h \
	worker/checkpoint/reader.c worker/checkpoint/reader.h \
	worker/checkpoint/receipt.c worker/checkpoint/receipt.h \
	worker/checkpoint/restore.c worker/checkpoint/restore.h \
	worker/checkpoint/resume.c worker/checkpoint/resume.h \
	worker/checkpoint/room.c worker/checkpoint/room.h \
	worker/checkpoint/saver.c worker/checkpoint/saver.h
worker_checkpoint_libcheckpoint_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS)
worker_checkpoint_libcheckpoint_la_LIBADD = $(JANSSON_LIBS) $(XXHASH_LIBS) -lpthread
