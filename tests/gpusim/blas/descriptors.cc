/* cuBLASLt: making descriptors and setting their attributes. */
#include "tests/gpusim/blas/descriptors.h"

#include <cstring>

using namespace gpusim;

struct cublasLtContext {
    uint64_t data[1];
};

namespace
{

template <typename Opaque, typename Contents>
cublasStatus_t create(const char *name, Opaque **created, const Contents &contents)
{
    return blas_call(name, [&](Device &) {
        if (!created)
            refuse(CUBLAS_STATUS_INVALID_VALUE, "the pointer for the result is NULL");
        *created = new Opaque;
        initialise(*created, contents);
    });
}

template <typename Contents, typename Opaque>
cublasStatus_t destroy(const char *name, Opaque *opaque)
{
    return blas_call(name, [&](Device &) {
        contents_of<Contents>(opaque).tag = 0;
        delete opaque;
    });
}

/* An attribute's new value, which must have exactly the size that cublasLt.h gives it. */
struct Value {
    int attribute;
    const void *data;
    size_t size;

    template <typename Field>
    void store(Field &field) const
    {
        if (!data || size != sizeof field)
            refuse(CUBLAS_STATUS_INVALID_VALUE, "attribute %d takes %zu bytes, not %zu", attribute,
                   sizeof field, data ? size : 0);
        memcpy(&field, data, size);
    }

    [[noreturn]] void unknown() const
    {
        refuse(CUBLAS_STATUS_NOT_SUPPORTED, "attribute %d is not simulated", attribute);
    }
};

Layout make_layout(cudaDataType type, uint64_t rows, uint64_t cols, int64_t ld)
{
    Layout layout;
    layout.type = type;
    layout.rows = rows;
    layout.cols = cols;
    layout.ld = ld;
    return layout;
}

Operation make_operation(cublasComputeType_t compute_type, cudaDataType_t scale_type)
{
    Operation operation;
    operation.compute_type = compute_type;
    operation.scale_type = scale_type;
    return operation;
}

constexpr struct {
    cublasStatus_t status;
    const char *text;
} statuses[] = {
    {CUBLAS_STATUS_SUCCESS, "success"},
    {CUBLAS_STATUS_NOT_INITIALIZED, "the library was not initialised"},
    {CUBLAS_STATUS_ALLOC_FAILED, "an allocation failed"},
    {CUBLAS_STATUS_INVALID_VALUE, "invalid value"},
    {CUBLAS_STATUS_EXECUTION_FAILED, "execution failed"},
    {CUBLAS_STATUS_NOT_SUPPORTED, "not supported"},
};

} // namespace

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    for (const auto &entry : statuses)
        if (entry.status == status)
            return entry.text;
    return "unknown status";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    return create(__func__, lightHandle, Handle());
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    return destroy<Handle>(__func__, lightHandle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld)
{
    return create(__func__, matLayout, make_layout(type, rows, cols, ld));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout)
{
    return destroy<Layout>(__func__, matLayout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType)
{
    return create(__func__, matmulDesc, make_operation(computeType, scaleType));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc)
{
    return destroy<Operation>(__func__, matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    return blas_call(__func__, [&](Device &) {
        auto &operation = contents_of<Operation>(matmulDesc);
        Value value = {attr, buf, sizeInBytes};
        switch (attr) {
        case CUBLASLT_MATMUL_DESC_TRANSA:
            return value.store(operation.transa);
        case CUBLASLT_MATMUL_DESC_TRANSB:
            return value.store(operation.transb);
        case CUBLASLT_MATMUL_DESC_EPILOGUE:
            return value.store(operation.epilogue);
        case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
            return value.store(operation.bias);
        case CUBLASLT_MATMUL_DESC_POINTER_MODE:
            return value.store(operation.pointer_mode);
        case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET:
            return value.store(operation.processors);
        case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
            return value.store(operation.scales[0]);
        case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
            return value.store(operation.scales[1]);
#if CUBLAS_VERSION >= 120800
        case CUBLASLT_MATMUL_DESC_A_SCALE_MODE:
            return value.store(operation.scale_modes[0]);
        case CUBLASLT_MATMUL_DESC_B_SCALE_MODE:
            return value.store(operation.scale_modes[1]);
#endif
        default:
            value.unknown();
        }
    });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref)
{
    return create(__func__, pref, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref)
{
    return destroy<Preference>(__func__, pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    return blas_call(__func__, [&](Device &) {
        auto &preference = contents_of<Preference>(pref);
        Value value = {attr, buf, sizeInBytes};
        switch (attr) {
        case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
            return value.store(preference.workspace_bytes);
        case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
            /* Our one algorithm splits no sum, so every mask admits it. */
            return value.store(preference.reduction_schemes);
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
            return value.store(
                preference.alignments[attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
        default:
            value.unknown();
        }
    });
}
