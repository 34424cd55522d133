#include "tests/gpusim/cudnn/graph.h"

#include <algorithm>

namespace gpusim::cudnn
{
namespace
{

Shape read_shape(const Descriptor &tensor, cudnnBackendAttributeName_t name)
{
    std::vector<int64_t> values = tensor.values<int64_t>(name);
    if (values.empty() || *std::min_element(values.begin(), values.end()) < 1)
        refuse(CUDNN_STATUS_BAD_PARAM, "a tensor's dimensions and strides must be positive");
    if (values == std::vector<int64_t>(values.size(), 1))
        return {1, 1, 1, 1};
    if (values.size() != 4)
        refuse(CUDNN_STATUS_NOT_SUPPORTED, "%zu dimensions are not simulated", values.size());
    return {values[0], values[1], values[2], values[3]};
}

class Reader
{
    Graph &graph;

    /* NULL if the attribute is not set. */
    Tensor *optional(const Descriptor &owner, cudnnBackendAttributeName_t name)
    {
        return owner.has(name) ? tensor(owner, name) : nullptr;
    }

    Tensor *tensor(const Descriptor &owner, cudnnBackendAttributeName_t name)
    {
        const Descriptor &from = owner.child(name);
        auto uid = from.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
        auto [place, is_new] = graph.tensors.try_emplace(uid);
        Tensor &x = place->second;
        if (!is_new)
            return &x;
        x.uid = uid;
        x.type = from.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
        x.dims = read_shape(from, CUDNN_ATTR_TENSOR_DIMENSIONS);
        x.strides = read_shape(from, CUDNN_ATTR_TENSOR_STRIDES);
        x.alignment = from.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
        x.is_virtual = from.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL);
        x.by_value = from.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE);
        x.offsets = optional(from, CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC);
        return &x;
    }

    /* A virtual tensor that the caller does not know. */
    Tensor *temporary(const Shape &dims)
    {
        int64_t uid = std::min<int64_t>(graph.tensors.begin()->first, 0) - 1;
        return &(graph.tensors[uid] = {uid, CUDNN_DATA_FLOAT, dims});
    }

    Tensor *add(const Operation &operation)
    {
        if (operation.output->producer)
            refuse(CUDNN_STATUS_BAD_PARAM, "tensor %ld is written twice", operation.output->uid);
        operation.output->producer = &graph.operations.emplace_back(operation);
        for (Tensor *input : operation.inputs)
            input->consumed = true;
        return operation.output;
    }

    Tensor *pointwise(cudnnPointwiseMode_t mode, std::vector<Tensor *> inputs,
                      Tensor *output = nullptr)
    {
        output = output ? output : temporary(inputs[0]->dims);
        return add({Operation::pointwise, mode, std::move(inputs), output});
    }

    /* With the tensors that override m, n and k. Under GQA, several heads of a share one of b. */
    Tensor *matmul(Tensor *a, Tensor *b, Tensor *c, std::array<const Tensor *, 3> overrides)
    {
        if (a->dims != Shape{c->dims[0], c->dims[1], c->dims[2], b->dims[2]} ||
            b->dims[0] != c->dims[0] || c->dims[1] % b->dims[1] != 0 || b->dims[3] != c->dims[3])
            refuse(CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH,
                   "tensor %ld is not the shape of tensor %ld times tensor %ld", c->uid, a->uid,
                   b->uid);
        const auto [m, n, k] = overrides;
        if (m)
            a->lengths[row_axis] = c->lengths[row_axis] = m;
        if (n)
            b->lengths[col_axis] = c->lengths[col_axis] = n;
        if (k)
            a->lengths[col_axis] = b->lengths[row_axis] = k;
        return add({Operation::matmul, 0, {a, b}, c});
    }

    void read_matmul(const Descriptor &from)
    {
        matmul(tensor(from, CUDNN_ATTR_OPERATION_MATMUL_ADESC),
               tensor(from, CUDNN_ATTR_OPERATION_MATMUL_BDESC),
               tensor(from, CUDNN_ATTR_OPERATION_MATMUL_CDESC),
               {optional(from, CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC),
                optional(from, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC),
                optional(from, CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC)});
    }

    void read_pointwise(const Descriptor &from)
    {
        const Descriptor &function = from.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
        for (auto alpha :
             {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2})
            if (from.has(alpha) && from.value<float>(alpha) != 1)
                refuse(CUDNN_STATUS_NOT_SUPPORTED, "an alpha other than 1 is not simulated");
        Tensor *y = tensor(from, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
        std::vector<Tensor *> inputs = {tensor(from, CUDNN_ATTR_OPERATION_POINTWISE_XDESC)};
        for (auto name :
             {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC})
            if (from.has(name))
                inputs.push_back(tensor(from, name));
        for (const Tensor *x : inputs)
            for (size_t axis = 0; axis < x->dims.size(); axis++)
                if (x->dims[axis] != 1 && x->dims[axis] != y->dims[axis])
                    refuse(CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH,
                           "tensor %ld cannot be broadcast to tensor %ld", x->uid, y->uid);
        auto mode = function.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
        pointwise(mode, inputs, y);
        if (mode == CUDNN_POINTWISE_GEN_INDEX)
            graph.operations.back().axis = function.value<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    }

    void read_reduction(const Descriptor &from)
    {
        Tensor *x = tensor(from, CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
        Tensor *y = tensor(from, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
        int mode = from.child(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                       .value<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
        if (x->dims[0] != y->dims[0] || x->dims[1] % y->dims[1] != 0 || x->dims[2] != y->dims[2] ||
            (x->dims[3] != y->dims[3] && y->dims[3] != 1) ||
            (mode != CUDNN_REDUCE_TENSOR_ADD && mode != CUDNN_REDUCE_TENSOR_MAX))
            refuse(CUDNN_STATUS_NOT_SUPPORTED,
                   "only sums and maxima over columns or groups of heads are simulated");
        /* The frontend gives dk and dv of each query head the offsets of their sums. */
        if (x->offsets && x->offsets == y->offsets)
            x->offset_factor = x->dims[1] / y->dims[1];
        add({Operation::reduction, mode, {x}, y});
    }

    /* A reshape sees the same memory through other dimensions and strides. */
    void read_reshape(const Descriptor &from)
    {
        Tensor *x = tensor(from, CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
        Tensor *y = tensor(from, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
        for (Axis axis : {batch_axis, head_axis, row_axis, col_axis}) {
            int source = axis < row_axis ? axis : row_axis + col_axis - axis;
            if (y->dims[axis] != x->dims[source] ||
                (y->dims[axis] > 1 && y->strides[axis] != x->strides[source]))
                refuse(CUDNN_STATUS_NOT_SUPPORTED, "only a reshape that transposes is simulated");
        }
        add({Operation::transpose, 0, {x}, y});
    }

#if GPUSIM_HAS_SDPA_OPERATION
    /* As the operations that define it. */
    void read_attention(const Descriptor &from)
    {
        Tensor *q = tensor(from, CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC);
        Tensor *k = tensor(from, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC);
        Tensor *v = tensor(from, CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC);
        Tensor *out = tensor(from, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC);
        Tensor *stats = optional(from, CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC);
        Tensor *scale = optional(from, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC);
        Tensor *queries = optional(from, CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC);
        Tensor *keys = optional(from, CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC);
        const auto [batch, heads, rows, size] = q->dims;
        auto reduce = [&, column = Shape{batch, heads, rows, 1}](int mode, Tensor *x) {
            return add({Operation::reduction, mode, {x}, temporary(column)});
        };

        Tensor *kt = temporary({k->dims[0], k->dims[1], k->dims[3], k->dims[2]});
        Tensor *s = matmul(q, add({Operation::transpose, 0, {k}, kt}),
                           temporary({batch, heads, rows, k->dims[2]}), {queries, keys, nullptr});
        if (scale)
            s = pointwise(CUDNN_POINTWISE_MUL, {s, scale});
        Tensor *most = reduce(CUDNN_REDUCE_TENSOR_MAX, s);
        Tensor *p = pointwise(CUDNN_POINTWISE_EXP, {pointwise(CUDNN_POINTWISE_SUB, {s, most})});
        Tensor *sum = reduce(CUDNN_REDUCE_TENSOR_ADD, p);
        if (stats)
            pointwise(CUDNN_POINTWISE_ADD, {most, pointwise(CUDNN_POINTWISE_LOG, {sum})}, stats);
        matmul(pointwise(CUDNN_POINTWISE_DIV, {p, sum}), v, out, {queries, nullptr, keys});
    }
#endif

  public:
    explicit Reader(Graph &into) : graph(into)
    {
    }

    void read(const Descriptor &operation)
    {
        switch (operation.type) {
        case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
            return read_matmul(operation);
        case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
            return read_pointwise(operation);
        case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
            return read_reduction(operation);
        case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
            return read_reshape(operation);
#if GPUSIM_HAS_SDPA_OPERATION
        case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
            return read_attention(operation);
#endif
        default:
            refuse(CUDNN_STATUS_NOT_SUPPORTED, "operation %d is not simulated", operation.type);
        }
    }
};

/* Returns whether an axis learnt its lengths from the other. */
bool share_lengths(Tensor &a, int a_axis, Tensor &b, int b_axis)
{
    const Tensor *&own = a.lengths[a_axis], *&other = b.lengths[b_axis];
    if (a.dims[a_axis] != b.dims[b_axis] || !own == !other)
        return false;
    own = other = own ? own : other;
    return true;
}

/* Only matmuls are told the lengths, but a fused kernel stays within them in all that it touches.
 */
void spread_lengths(Graph &graph)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (const Operation &operation : graph.operations) {
            if (operation.kind == Operation::matmul)
                continue;
            bool swaps = operation.kind == Operation::transpose;
            for (Tensor *input : operation.inputs)
                for (int axis : {row_axis, col_axis})
                    changed |= share_lengths(*input, swaps ? row_axis + col_axis - axis : axis,
                                             *operation.output, axis);
        }
    }
}

} // namespace

int Graph::count(Operation::Kind kind) const
{
    return static_cast<int>(
        std::count_if(operations.begin(), operations.end(),
                      [&](const Operation &each) { return each.kind == kind; }));
}

std::shared_ptr<const Graph> read_graph(const Descriptor &descriptor)
{
    auto graph = std::make_shared<Graph>();
    for (const auto &operation : descriptor.attribute(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors)
        Reader(*graph).read(*operation);
    for (const auto &[uid, tensor] : graph->tensors)
        if (tensor.is_virtual && !tensor.producer)
            refuse(CUDNN_STATUS_BAD_PARAM, "nothing writes the virtual tensor %ld", uid);
    spread_lengths(*graph);
    return graph;
}

} // namespace gpusim::cudnn
