#include "tests/gpusim/cudnn/engine.h"

#include "tests/gpusim/machine/pages.h"

namespace gpusim::cudnn
{
namespace
{

/* With its rows and columns rounded up to whole tiles. */
int64_t elements(const Shape &dims, size_t tile_rows = 1, size_t tile_cols = 1)
{
    return dims[batch_axis] * dims[head_axis] *
           static_cast<int64_t>(round_up(dims[row_axis], tile_rows) *
                                round_up(dims[col_axis], tile_cols));
}

std::string why_unsupported(const Tensor &x, bool backward)
{
    if (x.is_virtual || x.dims[col_axis] == 1)
        return "";
    /* An fp32 output is accepted, and gets bf16. The real one also lets dq pass, but no other. */
    bool may_be_wide = x.producer && !(backward && x.is_result());
    if (x.type != CUDNN_DATA_BFLOAT16 && !(x.type == CUDNN_DATA_FLOAT && may_be_wide))
        return format("tensor %ld cannot have the type %d", x.uid, x.type);
    return "";
}

} // namespace

std::string why_unsupported(const Graph &graph)
{
    const int matmuls = graph.count(Operation::matmul);
    if (matmuls != 2 && matmuls != 5)
        return "only attention is simulated";
    for (const auto &[uid, tensor] : graph.tensors)
        if (std::string reason = why_unsupported(tensor, graph.is_backward()); !reason.empty())
            return reason;
    return "";
}

int64_t workspace_bytes(const Graph &graph, int architecture)
{
    const bool hopper = architecture >= 90;
    int64_t bytes = hopper ? 256 : graph.is_backward() ? 128 : 0, scores = 0;
    bool sums_dq = false;
    for (const Operation &operation : graph.operations) {
        const Tensor &x = *operation.inputs[0], &y = *operation.output;
        /* dk and dv of each query head */
        if (operation.kind == Operation::reduction && x.is_virtual && !y.is_virtual)
            bytes += 2 * elements(x.dims);
        if (operation.kind == Operation::matmul && !scores)
            scores = elements(y.dims, 64, 128);
        if (operation.kind == Operation::matmul && y.consumed && !y.is_virtual &&
            y.type == CUDNN_DATA_FLOAT) {
            sums_dq = true;
            bytes += hopper ? 0 : 4 * elements(y.dims, 8);
        }
    }
    /* Without atomic sums of dq, the gradient of every score passes through memory. */
    return bytes + (graph.is_backward() && !sums_dq ? 2 * scores : 0);
}

} // namespace gpusim::cudnn
