pkglib_LTLIBRARIES += kernels/cpu/pentad-backend-cpu.la
kernels_cpu_pentad_backend_cpu_la_SOURCES = \
	kernels/cpu/activation.c \
	kernels/cpu/adamw.c \
	kernels/cpu/attention.c \
	kernels/cpu/backend.c \
	kernels/cpu/device.h \
	kernels/cpu/elementwise.c \
	kernels/cpu/embed.c \
	kernels/cpu/experts.c \
	kernels/cpu/isa.h \
	kernels/cpu/loss.c \
	kernels/cpu/matmul.c \
	kernels/cpu/narrow_matmul.c \
	kernels/cpu/norm.c \
	kernels/cpu/operations.h \
	kernels/cpu/quantize.c \
	kernels/cpu/rope.c \
	kernels/cpu/small_matmul.c \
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
kernels_cpu_pentad_backend_cpu_la_SOURCES += kernels/cpu/collective.c
kernels_cpu_pentad_backend_cpu_la_LIBADD += $(MPI_LIBS) $(LOADER_LIBS)
endif
