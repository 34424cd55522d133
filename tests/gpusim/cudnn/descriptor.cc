#include "tests/gpusim/cudnn/descriptor.h"

namespace gpusim::cudnn
{
namespace
{

#define ROW(descriptor, name, type)                                                                \
    {                                                                                              \
        CUDNN_BACKEND_##descriptor##_DESCRIPTOR, CUDNN_ATTR_##descriptor##_##name,                 \
            CUDNN_TYPE_##type                                                                      \
    }

constexpr struct {
    cudnnBackendDescriptorType_t descriptor;
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
} settable[] = {
    ROW(DEVICEPROP, DEVICE_ID, INT32),
    ROW(DEVICEPROP, HANDLE, HANDLE),
    ROW(TENSOR, BYTE_ALIGNMENT, INT64),
    ROW(TENSOR, DATA_TYPE, DATA_TYPE),
    ROW(TENSOR, DIMENSIONS, INT64),
    ROW(TENSOR, IS_BY_VALUE, BOOLEAN),
    ROW(TENSOR, IS_VIRTUAL, BOOLEAN),
    ROW(TENSOR, RAGGED_OFFSET_DESC, BACKEND_DESCRIPTOR),
    ROW(TENSOR, STRIDES, INT64),
    ROW(TENSOR, UNIQUE_ID, INT64),
    ROW(MATMUL, COMP_TYPE, DATA_TYPE),
    ROW(OPERATION_MATMUL, ADESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_MATMUL, BDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_MATMUL, CDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_MATMUL, DESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_MATMUL, GEMM_K_OVERRIDE_DESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_MATMUL, GEMM_M_OVERRIDE_DESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_MATMUL, GEMM_N_OVERRIDE_DESC, BACKEND_DESCRIPTOR),
    ROW(POINTWISE, AXIS, INT64),
    ROW(POINTWISE, MATH_PREC, DATA_TYPE),
    ROW(POINTWISE, MODE, POINTWISE_MODE),
    ROW(OPERATION_POINTWISE, ALPHA1, FLOAT),
    ROW(OPERATION_POINTWISE, ALPHA2, FLOAT),
    ROW(OPERATION_POINTWISE, BDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR),
    ROW(OPERATION_POINTWISE, TDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR),
    ROW(REDUCTION, COMP_TYPE, DATA_TYPE),
#if CUDNN_VERSION >= 91100
    ROW(REDUCTION, IS_DETERMINISTIC, BOOLEAN),
#endif
    ROW(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE),
    ROW(OPERATION_REDUCTION, DESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_REDUCTION, XDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_REDUCTION, YDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_RESHAPE, XDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_RESHAPE, YDESC, BACKEND_DESCRIPTOR),
#if GPUSIM_HAS_SDPA_OPERATION
    ROW(OPERATION_SDPA_FWD, KDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, ODESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, QDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, SCALEDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, SEQ_LEN_KVDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, SEQ_LEN_QDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, STATSDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, VDESC, BACKEND_DESCRIPTOR),
#endif
    ROW(OPERATIONGRAPH, HANDLE, HANDLE),
    ROW(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR),
    ROW(ENGINEHEUR, MODE, HEUR_MODE),
    ROW(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    ROW(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    ROW(EXECUTION_PLAN, HANDLE, HANDLE),
    ROW(EXECUTION_PLAN, KERNEL_CACHE, BACKEND_DESCRIPTOR),
    ROW(KERNEL_CACHE, OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    ROW(VARIANT_PACK, DATA_POINTERS, VOID_PTR),
    ROW(VARIANT_PACK, UNIQUE_IDS, INT64),
    ROW(VARIANT_PACK, WORKSPACE, VOID_PTR),
};

size_t size_of(cudnnBackendAttributeType_t type)
{
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
        return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_VOID_PTR:
        return 8;
    default:
        return 4; /* a float, an int or an enumeration */
    }
}

} // namespace

void Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t value_type,
                     int64_t count, const void *values)
{
    Attribute fresh = {value_type, count, {}, {}};
    const auto *handles = static_cast<const cudnnBackendDescriptor_t *>(values);
    const auto *bytes = static_cast<const char *>(values);
    if (value_type != CUDNN_TYPE_BACKEND_DESCRIPTOR)
        fresh.bytes.assign(bytes, bytes + count * size_of(value_type));
    else
        for (int64_t i = 0; i < count; i++)
            fresh.descriptors.push_back(
                std::make_shared<Descriptor>(descriptor_of(handles[i], true)));
    attributes[name] = std::move(fresh);
}

const Attribute &Descriptor::attribute(cudnnBackendAttributeName_t name) const
{
    if (!has(name))
        refuse(CUDNN_STATUS_BAD_PARAM,
               "attribute %d of a descriptor of type %d was not set, or is not simulated", name,
               type);
    return attributes.at(name);
}

const Descriptor &Descriptor::child(cudnnBackendAttributeName_t name) const
{
    return *attribute(name).descriptors.at(0);
}

Descriptor &descriptor_of(cudnnBackendDescriptor_t handle, bool finalized)
{
    auto *descriptor = static_cast<Descriptor *>(handle);
    if (!descriptor)
        refuse(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a descriptor is NULL");
    if (finalized && !descriptor->finalized)
        refuse(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a descriptor of type %d is not finalized",
               descriptor->type);
    return *descriptor;
}

void check_settable(const Descriptor &descriptor, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type)
{
    if (descriptor.finalized)
        refuse(CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is finalized already");
    for (const auto &row : settable)
        if (row.descriptor == descriptor.type && row.name == name && row.type == type)
            return;
    refuse(CUDNN_STATUS_NOT_SUPPORTED,
           "attribute %d with values of type %d is not simulated in a descriptor of type %d", name,
           type, descriptor.type);
}

} // namespace gpusim::cudnn
