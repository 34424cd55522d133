# The real cuDNN with no GPU, and how its frontend gets here.
EXTRA_DIST += tests/cudnn/h100-for-9.19.json tests/cudnn/h100-for-9.29.json tests/cudnn/frontend.bats

if HAVE_BATS
TESTS += tests/cudnn/frontend.bats
endif

if HAVE_CUDNN
if HAVE_CMOCKA
# The test links this, so that cuDNN finds it loaded, even on a machine that has the real one.
check_LTLIBRARIES += tests/cudnn/libcuda.la
tests_cudnn_libcuda_la_SOURCES = tests/cudnn/driver.c
nodist_tests_cudnn_libcuda_la_SOURCES = tests/cudnn/stubs.c
tests_cudnn_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_cudnn_libcuda_la_LDFLAGS = -rpath /nowhere -version-number 1

# cuDNN looks up many functions that it never calls here. 34 is CUDA_ERROR_STUB_LIBRARY.
tests/cudnn/stubs.c:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) $(CUDA_CPPFLAGS) -E -dD -include cuda.h -x c /dev/null | \
		grep -ow 'cu[A-Z][A-Za-z0-9_]*' | sort -u | sed \
		's/.*/int &(void); __attribute__((weak, visibility("default"))) int &(void) { return 34; }/' >$@
CLEANFILES += tests/cudnn/stubs.c

check_PROGRAMS += tests/cudnn/graphs.test tests/cudnn/absent.test
TESTS += tests/cudnn/graphs.test tests/cudnn/absent.test
tests_cudnn_graphs_test_SOURCES = tests/cudnn/graphs.c tests/common/scratch.c tests/common/scratch.h
tests_cudnn_graphs_test_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_cudnn_graphs_test_LDFLAGS = -no-install -Wl,--no-as-needed
tests_cudnn_graphs_test_LDADD = tests/cudnn/libcuda.la kernels/gpu/cuda/libgraph.la \
	$(tests_model_shard_test_LDADD) $(CUDNN_LIBS) $(CUDA_LIBS)

tests_cudnn_absent_test_SOURCES = tests/cudnn/absent.c kernels/gpu/cuda/cudnn_absent.c
tests_cudnn_absent_test_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_cudnn_absent_test_LDADD = common/libbase.la $(CMOCKA_LIBS)
endif
endif
