# The simulator builds these two lists a second time.
CUDA_HOST_FILES = \
	kernels/cuda/backend.c \
	kernels/cuda/collective.c \
	kernels/cuda/cudnn_attention.c \
	kernels/cuda/cudnn_choice.c \
	kernels/cuda/device.c \
	kernels/cuda/library.c \
	kernels/cuda/matmul.c \
	kernels/cuda/matmul_choice.c \
	kernels/cuda/stamps.c \
	kernels/cuda/tickets.c \
	kernels/cuda/transfer.c
CUDA_KERNEL_FILES = \
	kernels/cuda/activation.cu \
	kernels/cuda/adamw.cu \
	kernels/cuda/attention.cu \
	kernels/cuda/attention_backward.cu \
	kernels/cuda/attention_delta.cu \
	kernels/cuda/builtin_matmul.cu \
	kernels/cuda/cudnn_staging.cu \
	kernels/cuda/dispatch.cu \
	kernels/cuda/elementwise.cu \
	kernels/cuda/embed.cu \
	kernels/cuda/grouped.cu \
	kernels/cuda/loss.cu \
	kernels/cuda/norm.cu \
	kernels/cuda/rope.cu \
	kernels/cuda/route.cu \
	kernels/cuda/sample.cu \
	kernels/cuda/sum.cu

if HAVE_CUDA
# One object serves the module, the simulator and the tests, because it is slow to compile.
noinst_LTLIBRARIES += kernels/cuda/libgraph.la
kernels_cuda_libgraph_la_SOURCES = kernels/cuda/cudnn_graph.h
kernels_cuda_libgraph_la_CPPFLAGS = -I$(srcdir) $(CUDNN_CPPFLAGS) $(CUDA_CPPFLAGS)
if HAVE_CUDNN
kernels_cuda_libgraph_la_SOURCES += kernels/cuda/cudnn_graph.cc
else
kernels_cuda_libgraph_la_SOURCES += kernels/cuda/cudnn_absent.c
endif
# Any more doubles the time, for code that only fills in descriptors. The target is a pattern, which
# automake does not take for a rule in place of its own.
%-cudnn_graph.lo: override CXXFLAGS += -O1 -g0

pkglib_LTLIBRARIES += kernels/cuda/pentad-backend-cuda.la
kernels_cuda_pentad_backend_cuda_la_SOURCES = \
	$(CUDA_HOST_FILES) $(CUDA_KERNEL_FILES) \
	kernels/cuda/attention.cuh \
	kernels/cuda/cudnn_attention.h \
	kernels/cuda/cudnn_staging.h \
	kernels/cuda/device.h \
	kernels/cuda/grid.cuh \
	kernels/cuda/library.h \
	kernels/cuda/matmul.h \
	kernels/cuda/operations.h \
	kernels/cuda/ptx.cuh \
	kernels/cuda/sample.h \
	kernels/cuda/strip.cuh \
	kernels/cuda/swizzle.cuh \
	kernels/cuda/tickets.h \
	kernels/cuda/tile.cuh \
	kernels/cuda/vector.cuh
kernels_cuda_pentad_backend_cuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
# The C++ library's templates ignore -fvisibility.
kernels_cuda_pentad_backend_cuda_la_LDFLAGS = $(MODULE_LINK_FLAGS) -Wl,--exclude-libs,libgraph.a
kernels_cuda_pentad_backend_cuda_la_LIBADD = kernels/cuda/libgraph.la common/libbase.la \
	$(CUDNN_LIBS) $(CUDA_LIBS)
endif

# Without exceptions and guarded statics, nvcc's launch stubs need nothing of the C++ library.
NVCC_COMPILE = $(NVCC) --forward-unknown-to-host-compiler -std=c++17 -I$(srcdir) \
	-fvisibility=hidden -fno-exceptions -fno-threadsafe-statics \
	$(CUDA_ARCH_FLAGS) $(CUDA_WARNING_FLAGS) $(NVCCFLAGS)

PT_V_NVCC = $(PT_V_NVCC_@AM_V@)
PT_V_NVCC_ = $(PT_V_NVCC_@AM_DEFAULT_V@)
PT_V_NVCC_0 = @echo "  NVCC    " $@;

SUFFIXES = .cu
.cu.lo:
	$(PT_V_NVCC)$(LIBTOOL) $(AM_V_lt) --tag=CXX --mode=compile $(NVCC_COMPILE) \
		-MMD -MP -MT $@ -MF $(@:.lo=.d) -c -o $@ $<

-include $(CUDA_KERNEL_FILES:.cu=.d)
CLEANFILES += $(CUDA_KERNEL_FILES:.cu=.d)

EXTRA_DIST += build-aux/check-ptxas tests/unit/cuda-fixture.h tests/unit/cuda-module.bats
if HAVE_CUDA
if HAVE_BATS
TESTS += tests/unit/cuda-module.bats
endif
endif

if HAVE_GPUSIM
if HAVE_CMOCKA
CUDA_UNIT_TESTS = tests/unit/cuda-masks.test \
	tests/unit/cuda-banks.test tests/unit/cuda-host.test tests/unit/cuda-step.test
check_PROGRAMS += $(CUDA_UNIT_TESTS)
TESTS += $(CUDA_UNIT_TESTS)
tests_unit_cuda_banks_test_SOURCES = tests/unit/cuda-banks.cc
tests_unit_cuda_banks_test_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_unit_cuda_banks_test_LDADD = $(CMOCKA_LIBS)
tests_unit_cuda_host_test_SOURCES = tests/unit/cuda-host.c
tests_unit_cuda_host_test_LDADD = kernels/libloader.la common/libbase.la $(CMOCKA_LIBS)
tests_unit_cuda_masks_test_SOURCES = tests/unit/cuda-masks.c
tests_unit_cuda_masks_test_LDADD = $(tests_unit_cuda_host_test_LDADD)
tests_unit_cuda_step_test_SOURCES = tests/unit/cuda-step.c
tests_unit_cuda_step_test_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_unit_cuda_step_test_LDFLAGS = -export-dynamic
tests_unit_cuda_step_test_LDADD = $(tests_unit_cuda_host_test_LDADD)
endif
endif
