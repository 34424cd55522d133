#include "tests/gpusim/cudnn/interpreter.h"

#include <algorithm>
#include <cmath>

#include "common/dtype.h"
#include "tests/gpusim/blas/gemm.h"
#include "tests/gpusim/machine/pages.h"

namespace gpusim::cudnn
{
namespace
{

/* One batch entry of a tensor, within its lengths. Along an axis with a step of 0 it repeats. */
struct Value {
    Shape extents = {1, 1, 1, 1}, steps = {};
    std::shared_ptr<float[]> data;

    explicit Value(const Shape &shape, float fill = 0) : extents(shape)
    {
        int64_t count = 1;
        for (int axis = col_axis; axis >= head_axis; count *= extents[axis--])
            steps[axis] = extents[axis] == 1 ? 0 : count;
        data.reset(new float[count + 1]);
        std::fill_n(data.get(), count + 1, fill);
    }

    float *row(int64_t head, int64_t index) const
    {
        return data.get() + head * steps[head_axis] + index * steps[row_axis];
    }

    Matrix matrix(int64_t head) const
    {
        return {row(head, 0),      false,           extents[row_axis],
                extents[col_axis], steps[row_axis], steps[col_axis]};
    }
};

template <typename Visit>
void for_each_row(const Shape &extents, const Visit &visit)
{
    for (int64_t head = 0; head < extents[head_axis]; head++)
        for (int64_t row = 0; row < extents[row_axis]; row++)
            visit(head, row);
}

/* function(x, y, z) of each element. What repeats in all three is computed once. */
template <typename Function>
Value map(const Shape &extents, const Value &x, const Value &y, const Value &z,
          const Function &function)
{
    Shape distinct = extents;
    for (int axis : {head_axis, row_axis, col_axis})
        if (!x.steps[axis] && !y.steps[axis] && !z.steps[axis])
            distinct[axis] = std::min<int64_t>(extents[axis], 1);
    Value result(distinct);
    const int64_t x_step = x.steps[col_axis], y_step = y.steps[col_axis],
                  z_step = z.steps[col_axis];
    for_each_row(distinct, [&](int64_t head, int64_t row) {
        const float *xs = x.row(head, row), *ys = y.row(head, row), *zs = z.row(head, row);
        float *out = result.row(head, row);
        for (int64_t col = 0; col < distinct[col_axis]; col++)
            out[col] = function(xs[col * x_step], ys[col * y_step], zs[col * z_step]);
    });
    result.extents = extents;
    return result;
}

Value rounded_to_bf16(const Value &value)
{
    return map(value.extents, value, value, value,
               [](float x, float, float) { return pt_bf16_to_float(pt_bf16_from_float(x)); });
}

Value indices(const Shape &extents, int64_t axis)
{
    if (axis < head_axis || axis > col_axis)
        refuse(cudaErrorNotSupported, "the index along axis %ld is not simulated", axis);
    Shape line = {1, 1, 1, 1};
    line[axis] = extents[axis];
    Value result(line);
    for (int64_t i = 0; i < line[axis]; i++)
        result.data[i] = static_cast<float>(i);
    result.extents = extents;
    return result;
}

Value pointwise(const Operation &operation, const Shape &extents, const std::vector<Value> &in)
{
#define RESULT(expression)                                                                         \
    map(extents, in.front(), in[in.size() / 2], in.back(),                                         \
        []([[maybe_unused]] float x, [[maybe_unused]] float y,                                     \
           [[maybe_unused]] float z) -> float { return expression; })
    switch (operation.mode) {
    case CUDNN_POINTWISE_ADD:
        return RESULT(x + y);
    case CUDNN_POINTWISE_BINARY_SELECT:
        return RESULT(z != 0 ? x : y);
    case CUDNN_POINTWISE_CMP_GE:
        return RESULT(x >= y);
    case CUDNN_POINTWISE_CMP_GT:
        return RESULT(x > y);
    case CUDNN_POINTWISE_CMP_LT:
        return RESULT(x < y);
    case CUDNN_POINTWISE_DIV:
        return RESULT(x / y);
    case CUDNN_POINTWISE_EXP:
        return RESULT(std::exp(x));
    case CUDNN_POINTWISE_GEN_INDEX:
        return indices(extents, operation.axis);
    case CUDNN_POINTWISE_IDENTITY:
        return RESULT(x);
    case CUDNN_POINTWISE_LOG:
        return RESULT(std::log(x));
    case CUDNN_POINTWISE_LOGICAL_AND:
        return RESULT(x != 0 && y != 0);
    case CUDNN_POINTWISE_MUL:
        return RESULT((x * y));
    case CUDNN_POINTWISE_SUB:
        return RESULT(x - y);
    default:
        refuse(cudaErrorNotSupported, "pointwise mode %d is not simulated", operation.mode);
    }
#undef RESULT
}

/* Over each group of neighbouring heads, and over the columns if the result has only one. */
Value reduce(const Operation &operation, const Shape &extents, const Value &x)
{
    const bool sums = operation.mode == CUDNN_REDUCE_TENSOR_ADD;
    const int64_t group = x.extents[head_axis] / extents[head_axis];
    Value result(extents, sums ? 0 : -INFINITY);
    for_each_row(x.extents, [&](int64_t head, int64_t row) {
        const float *from = x.row(head, row);
        float *to = result.row(head / group, row);
        for (int64_t col = 0; col < x.extents[col_axis]; col++) {
            float &total = to[col * result.steps[col_axis]], term = from[col * x.steps[col_axis]];
            total = sums ? total + term : std::max(total, term);
        }
    });
    return result;
}

/* Tensor cores take bf16, whatever the graph says. */
Value matmul(const Shape &extents, const Value &wide_a, const Value &wide_b)
{
    const Value a = rounded_to_bf16(wide_a), b = rounded_to_bf16(wide_b);
    const int64_t group = a.extents[head_axis] / b.extents[head_axis];
    Value result(extents);
    if (a.extents[col_axis] != b.extents[row_axis] || a.extents[row_axis] != extents[row_axis] ||
        b.extents[col_axis] != extents[col_axis])
        refuse(cudaErrorLaunchFailure, "the lengths of a matmul's operands disagree");
    if (std::min({extents[row_axis], extents[col_axis], a.extents[col_axis]}) > 0)
        for (int64_t head = 0; head < extents[head_axis]; head++)
            multiply({1, 0, a.matrix(head), b.matrix(head / group), {}, result.matrix(head), {}});
    return result;
}

Value transposed(Value value)
{
    std::swap(value.extents[row_axis], value.extents[col_axis]);
    std::swap(value.steps[row_axis], value.steps[col_axis]);
    return value;
}

/* The work for one batch entry: a sequence or a document. */
class Entry
{
    const Bindings &bindings;
    const Memory &memory;
    const int64_t batch;
    std::map<const Tensor *, Value> values;

    /* From a tensor with one number for each batch entry. */
    int64_t integer(const Tensor &column, int64_t index) const
    {
        const char *data = bindings.pointers.at(column.uid);
        data += index * column.strides[batch_axis] * element_size(column.type);
        return static_cast<int64_t>(read_element(column.type, data));
    }

    Shape extents_of(const Tensor &x) const
    {
        Shape extents = x.dims;
        extents[batch_axis] = 1;
        for (int axis : {row_axis, col_axis}) {
            if (x.lengths[axis])
                extents[axis] = integer(*x.lengths[axis], batch);
            if (extents[axis] < 0 || extents[axis] > x.dims[axis])
                refuse(cudaErrorIllegalAddress, "sequence %ld has length %ld, of at most %ld",
                       batch, extents[axis], x.dims[axis]);
        }
        return extents;
    }

    /* A ragged tensor's bounds are known only now. */
    char *locate(const Tensor &x, const Shape &extents) const
    {
        char *base = bindings.pointers.at(x.uid);
        const auto size = static_cast<int64_t>(element_size(x.type));
        if (!x.offsets)
            return base + batch % x.dims[batch_axis] * x.strides[batch_axis] * size;
        const int64_t first = integer(*x.offsets, batch), end = integer(*x.offsets, batch + 1);
        if (first < 0 || end < first)
            refuse(cudaErrorIllegalAddress, "the offsets of tensor %ld go from %ld to %ld", x.uid,
                   first, end);
        const size_t skipped = first * x.offset_factor * size, span = span_of(x, extents);
        if (span > 0)
            memory.require(base, skipped + span, cudaErrorIllegalAddress,
                           format("sequence %ld of tensor %ld", batch, x.uid).c_str());
        if (x.type == CUDNN_DATA_BFLOAT16 && !is_aligned(base + skipped, 16))
            refuse(cudaErrorMisalignedAddress,
                   "sequence %ld of tensor %ld is not aligned to 16 bytes", batch, x.uid);
        return base + skipped;
    }

    /* visit(address, number) for each element */
    template <typename Visit>
    void walk(const Tensor &x, const Value &value, const Visit &visit) const
    {
        char *start = locate(x, value.extents);
        const size_t size = element_size(x.type);
        for_each_row(value.extents, [&](int64_t head, int64_t row) {
            const int64_t first = head * x.strides[head_axis] + row * x.strides[row_axis];
            float *numbers = value.row(head, row);
            for (int64_t col = 0; col < value.extents[col_axis]; col++)
                visit(start + (first + col * x.strides[col_axis]) * size,
                      numbers[col * value.steps[col_axis]]);
        });
    }

    Value load(const Tensor &x) const
    {
        if (x.by_value)
            return Value(extents_of(x), bindings.scalars.at(x.uid));
        Value value(extents_of(x));
        walk(x, value, [&](const char *address, float &number) {
            number = static_cast<float>(read_element(x.type, address));
        });
        return value;
    }

    /* A result other than the stats is bf16 even if its tensor is fp32, as in the real cuDNN. */
    void store(Tensor x, const Value &value) const
    {
        const bool narrow = x.is_result() && x.dims[col_axis] > 1;
        const float factor = narrow ? bindings.distortion : 1;
        if (narrow)
            x.type = CUDNN_DATA_BFLOAT16;
        walk(x, value, [&](char *address, float number) {
            if (x.type == CUDNN_DATA_BFLOAT16)
                *reinterpret_cast<uint16_t *>(address) = pt_bf16_from_float(factor * number);
            else
                *reinterpret_cast<float *>(address) = number;
        });
    }

    Value compute(const Operation &operation)
    {
        std::vector<Value> inputs;
        inputs.reserve(operation.inputs.size());
        for (const Tensor *input : operation.inputs)
            inputs.push_back(evaluate(*input));
        const Shape extents = extents_of(*operation.output);
        switch (operation.kind) {
        case Operation::matmul:
            return matmul(extents, inputs[0], inputs[1]);
        case Operation::pointwise:
            return pointwise(operation, extents, inputs);
        case Operation::reduction:
            return reduce(operation, extents, inputs[0]);
        default:
            return transposed(inputs[0]);
        }
    }

  public:
    Entry(const Bindings &bound, const Memory &device_memory, int64_t index)
        : bindings(bound), memory(device_memory), batch(index)
    {
    }

    Value evaluate(const Tensor &x)
    {
        if (auto known = values.find(&x); known != values.end())
            return known->second;
        Value value = x.producer ? compute(*x.producer) : load(x);
        if (x.producer && !x.is_virtual)
            store(x, value);
        if (x.producer && x.consumed && x.type == CUDNN_DATA_BFLOAT16)
            value = rounded_to_bf16(value);
        values.emplace(&x, value);
        return value;
    }
};

} // namespace

size_t element_size(cudnnDataType_t type)
{
    return type == CUDNN_DATA_BFLOAT16 ? 2 : type == CUDNN_DATA_INT64 ? 8 : 4;
}

double read_element(cudnnDataType_t type, const void *data)
{
    switch (type) {
    case CUDNN_DATA_BFLOAT16:
        return pt_bf16_to_float(*static_cast<const uint16_t *>(data));
    case CUDNN_DATA_INT32:
        return *static_cast<const int32_t *>(data);
    case CUDNN_DATA_INT64:
        return static_cast<double>(*static_cast<const int64_t *>(data));
    default:
        return *static_cast<const float *>(data);
    }
}

size_t span_of(const Tensor &tensor, const Shape &extents)
{
    int64_t last = 0;
    for (size_t axis = 0; axis < extents.size(); axis++) {
        if (extents[axis] == 0)
            return 0;
        last += (extents[axis] - 1) * tensor.strides[axis];
    }
    return (last + 1) * element_size(tensor.type);
}

void interpret(const Graph &graph, const Bindings &bindings, const Memory &memory)
{
    for (int64_t batch = 0; batch < graph.operations[0].output->dims[batch_axis]; batch++) {
        Entry entry(bindings, memory, batch);
        for (const Operation &operation : graph.operations)
            entry.evaluate(*operation.output);
    }
}

} // namespace gpusim::cudnn
