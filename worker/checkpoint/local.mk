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

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/safetensors.test
TESTS += tests/unit/safetensors.test
tests_unit_safetensors_test_SOURCES = \
	tests/unit/safetensors.c tests/unit/scratch.c tests/unit/scratch.h
tests_unit_safetensors_test_LDADD = \
	worker/checkpoint/libsafetensors.la common/libbase.la $(CMOCKA_LIBS)
endif
