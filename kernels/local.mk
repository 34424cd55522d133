noinst_LTLIBRARIES += kernels/libloader.la
kernels_libloader_la_SOURCES = \
	kernels/backend.h kernels/collective.h kernels/compact.h kernels/compute.h kernels/device.h \
	kernels/dropout.h kernels/library.h kernels/narrow.h kernels/operations.h kernels/tensor.h \
	kernels/loader.c
kernels_libloader_la_CPPFLAGS = $(AM_CPPFLAGS) \
	-DPT_BINDIR='"$(bindir)"' -DPT_PKGLIBDIR='"$(pkglibdir)"'
kernels_libloader_la_LIBADD = $(LOADER_LIBS)
