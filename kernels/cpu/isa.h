/* The instruction sets that the loops are compiled for. */
#ifndef PENTAD_KERNELS_CPU_ISA_H
#define PENTAD_KERNELS_CPU_ISA_H

/* Each includes the one before. */
enum pt_isa { PT_PORTABLE, PT_AVX2, PT_AVX512, PT_ISA_COUNT };

/* PT_EACH_ISA(f, x) is f(x, isa, bytes in a vector, function attributes) for each that is built. */
#ifdef HAVE_X86_TARGETS
#define PT_EACH_ISA(f, x)                                                                          \
    f(x, PT_PORTABLE, 16, ) f(x, PT_AVX2, 32, target("avx2,fma"))                                  \
        f(x, PT_AVX512, 64, target("avx512f,avx2,fma"))
#else
#define PT_EACH_ISA(f, x) f(x, PT_PORTABLE, 16, )
#endif

/* For all that a variant calls, which has to be compiled with it to get the same instructions. */
#define PT_INLINE static inline __attribute__((always_inline))

/* For PT_EACH_ISA: the entry of name's variant in a table indexed by enum pt_isa. */
#define PT_VARIANT_ENTRY(name, isa, bytes, attributes) [isa] = name##_##isa,

#endif
