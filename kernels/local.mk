noinst_LTLIBRARIES += kernels/libloader.la
kernels_libloader_la_SOURCES = \
	kernels/backend.h kernels/collective.h kernels/compute.h kernels/device.h kernels/library.h \
	kernels/operations.h kernels/tensor.h kernels/loader.c
kernels_libloader_la_CPPFLAGS = $(AM_CPPFLAGS) \
	-DPT_BINDIR='"$(bindir)"' -DPT_PKGLIBDIR='"$(pkglibdir)"'
kernels_libloader_la_LIBADD = $(LOADER_LIBS)

if HAVE_CMOCKA
check_PROGRAMS += tests/kernels/loader.test
TESTS += tests/kernels/loader.test
tests_kernels_loader_test_SOURCES = tests/kernels/loader.c tests/kernels/cpu.h
tests_kernels_loader_test_LDADD = kernels/libloader.la common/libbase.la $(CMOCKA_LIBS)

# Without -rpath, libtool would make an archive of a library that is not installed.
check_LTLIBRARIES += tests/kernels/old-backend.la
tests_kernels_old_backend_la_SOURCES = tests/kernels/old-backend.c
tests_kernels_old_backend_la_LDFLAGS = $(MODULE_LINK_FLAGS) -rpath $(pkglibdir)
endif
