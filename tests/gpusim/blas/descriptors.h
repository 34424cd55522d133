/* What the simulator keeps inside cuBLASLt's opaque structures. The defaults are cublasLt.h's. */
#ifndef PENTAD_TESTS_GPUSIM_BLAS_DESCRIPTORS_H
#define PENTAD_TESTS_GPUSIM_BLAS_DESCRIPTORS_H

#include <cublasLt.h>

#include "tests/gpusim/machine/device.h"

namespace gpusim
{

/* Each starts with a tag, which tells one that was initialised from any other memory. */

struct Handle {
    static constexpr const char *name = "the handle";
    uint64_t tag = 0x68616e646c65;
};

/* Column-major. */
struct Layout {
    static constexpr const char *name = "a matrix layout";
    uint64_t tag = 0x6c61796f7574;
    uint32_t type = CUDA_R_32F;
    uint64_t rows = 0, cols = 0;
    int64_t ld = 0;
};

struct Operation {
    static constexpr const char *name = "the operation descriptor";
    uint64_t tag = 0x6d61746d756c;
    int32_t compute_type = CUBLAS_COMPUTE_32F, scale_type = CUDA_R_32F;
    int32_t transa = CUBLAS_OP_N, transb = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    void *bias = nullptr;
    int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
    int32_t processors = 0;      /* to aim for */
    int32_t scale_modes[2] = {}; /* of A and B */
    const void *scales[2] = {};
};

struct Preference {
    static constexpr const char *name = "the preference";
    uint64_t tag = 0x707265666572;
    uint64_t workspace_bytes = 0;
    uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
    uint32_t alignments[4] = {256, 256, 256, 256}; /* of A, B, C and D */
};

/* What the heuristic was told, and so what its algorithm may rely on. */
struct Algorithm {
    static constexpr const char *name = "the algorithm";
    uint64_t tag = 0x616c676f;
    uint64_t workspace_bytes = 0;
    uint64_t variant = 0; /* types, transpositions, epilogue and modes */
    uint16_t alignments[4] = {}, ld_alignments[4] = {}, bias_alignment = 0;
    uint16_t size_factors[3] = {}; /* the powers of two that divide m, n and k, up to 4 */
    bool declines = false;
};

template <typename Contents, typename Opaque>
void initialise(Opaque *opaque, const Contents &contents)
{
    static_assert(sizeof(Contents) <= sizeof(Opaque));
    if (!opaque)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%s is NULL", Contents::name);
    new (opaque) Contents(contents);
}

template <typename Contents>
Contents &contents_of(const void *opaque, int status = CUBLAS_STATUS_INVALID_VALUE)
{
    auto *contents = static_cast<Contents *>(const_cast<void *>(opaque));
    if (!contents || contents->tag != Contents().tag)
        refuse(status, "%s is not initialised", Contents::name);
    return *contents;
}

/* Thrown for an answer of "not supported" that is no fault of the caller's, and so not reported. */
struct Declined {
};

/* Runs `body`, which returns nothing, or refuses or declines. */
template <typename Body>
cublasStatus_t blas_call(const char *name, const Body &body)
{
    return entry_point<cublasStatus_t>(name, [&](Device &device) {
        try {
            body(device);
        } catch (const Declined &) {
            return CUBLAS_STATUS_NOT_SUPPORTED;
        }
        return CUBLAS_STATUS_SUCCESS;
    });
}

} // namespace gpusim

#endif
