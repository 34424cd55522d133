pkglib_LTLIBRARIES += kernels/cpu/pentad-backend-cpu.la
kernels_cpu_pentad_backend_cpu_la_SOURCES = \
	kernels/cpu/activation.c \
	kernels/cpu/adamw.c \
	kernels/cpu/attention.c kernels/cpu/attention.h \
	kernels/cpu/attention_backward.c \
	kernels/cpu/backend.c \
	kernels/cpu/device.c kernels/cpu/device.h \
	kernels/cpu/elementwise.c \
	kernels/cpu/embed.c \
	kernels/cpu/experts.c \
	kernels/cpu/head_norm.c \
	kernels/cpu/isa.c kernels/cpu/isa.h \
	kernels/cpu/loss.c \
	kernels/cpu/matmul.c \
	kernels/cpu/norm.c \
	kernels/cpu/operations.h \
	kernels/cpu/product.c kernels/cpu/product.h \
	kernels/cpu/rope.c \
	kernels/cpu/threads.c kernels/cpu/threads.h \
	kernels/cpu/vector.h
kernels_cpu_pentad_backend_cpu_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENBLAS_CFLAGS) $(MPI_CFLAGS)
# These let loops with a comparison or a square root vectorise. Unlike -ffast-math, they keep
# infinities, NaN and the order of sums.
kernels_cpu_pentad_backend_cpu_la_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS) \
	-fno-math-errno -fno-trapping-math -ffp-contract=fast
kernels_cpu_pentad_backend_cpu_la_LDFLAGS = $(MODULE_LINK_FLAGS)
kernels_cpu_pentad_backend_cpu_la_LIBADD = common/libbase.la $(OPENBLAS_LIBS) -lm

if HAVE_MPI
kernels_cpu_pentad_backend_cpu_la_SOURCES += \
	kernels/cpu/collective.c \
	kernels/cpu/network.c kernels/cpu/network.h \
	kernels/cpu/stream.c kernels/cpu/stream.h \
	kernels/cpu/transfer.c kernels/cpu/transfer.h
kernels_cpu_pentad_backend_cpu_la_LIBADD += $(MPI_LIBS) $(LOADER_LIBS)
endif

CPU_TEST_LIBS = kernels/libloader.la common/libbase.la $(CMOCKA_LIBS) -lm

if HAVE_CMOCKA
CPU_TESTS = \
	tests/kernels/cpu-attention.test tests/kernels/cpu-compute.test tests/kernels/cpu-device.test \
	tests/kernels/cpu-experts.test tests/kernels/cpu-layers.test tests/kernels/cpu-vocabulary.test
check_PROGRAMS += $(CPU_TESTS)
TESTS += $(CPU_TESTS)
tests_kernels_cpu_attention_test_SOURCES = tests/kernels/cpu-attention.c tests/kernels/matrix.h
tests_kernels_cpu_attention_test_LDADD = $(CPU_TEST_LIBS)
tests_kernels_cpu_compute_test_SOURCES = tests/kernels/cpu-compute.c tests/kernels/matrix.h
tests_kernels_cpu_compute_test_LDADD = $(CPU_TEST_LIBS)
tests_kernels_cpu_device_test_SOURCES = tests/kernels/cpu-device.c tests/kernels/cpu.h
tests_kernels_cpu_device_test_LDADD = $(CPU_TEST_LIBS)
tests_kernels_cpu_experts_test_SOURCES = tests/kernels/cpu-experts.c tests/kernels/matrix.h
tests_kernels_cpu_experts_test_LDADD = $(CPU_TEST_LIBS)
tests_kernels_cpu_layers_test_SOURCES = tests/kernels/cpu-layers.c tests/kernels/matrix.h
tests_kernels_cpu_layers_test_LDADD = $(CPU_TEST_LIBS)
tests_kernels_cpu_vocabulary_test_SOURCES = tests/kernels/cpu-vocabulary.c tests/kernels/matrix.h
tests_kernels_cpu_vocabulary_test_LDADD = $(CPU_TEST_LIBS)
endif

EXTRA_DIST += tests/kernels/cpu-mpi.bats
if HAVE_MPI
if HAVE_BATS
check_PROGRAMS += tests/kernels/cpu-ranks
TESTS += tests/kernels/cpu-mpi.bats
tests_kernels_cpu_ranks_SOURCES = tests/kernels/cpu-ranks.c
tests_kernels_cpu_ranks_LDADD = worker/tools/selftest/libselftest.la kernels/libloader.la common/libbase.la
endif
endif
