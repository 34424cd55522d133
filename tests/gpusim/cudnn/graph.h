/* An operation graph, as read from its descriptors. */
#ifndef PENTAD_TESTS_GPUSIM_CUDNN_GRAPH_H
#define PENTAD_TESTS_GPUSIM_CUDNN_GRAPH_H

#include <array>
#include <deque>

#include "tests/gpusim/cudnn/descriptor.h"

namespace gpusim::cudnn
{

enum Axis { batch_axis, head_axis, row_axis, col_axis };
using Shape = std::array<int64_t, 4>;

struct Operation;

struct Tensor {
    int64_t uid = 0;
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    Shape dims = {}, strides = {};
    int64_t alignment = 1;
    bool is_virtual = true, by_value = false;
    /* If ragged: the element at which each batch entry starts, once multiplied by the factor. */
    const Tensor *offsets = nullptr;
    int64_t offset_factor = 1;
    /* For each axis, how much of it each batch entry uses; NULL for all of it. */
    std::array<const Tensor *, 4> lengths = {};
    const Operation *producer = nullptr;
    bool consumed = false;

    bool is_result() const
    {
        return producer && !consumed;
    }
};

struct Operation {
    enum Kind { matmul, pointwise, reduction, transpose } kind;
    int mode; /* a cudnnPointwiseMode_t or cudnnReduceTensorOp_t */
    std::vector<Tensor *> inputs;
    Tensor *output;
    int64_t axis = 0; /* of CUDNN_POINTWISE_GEN_INDEX */
};

struct Graph {
    std::map<int64_t, Tensor> tensors; /* by uid */
    std::deque<Operation> operations;

    int count(Operation::Kind kind) const;

    bool is_backward() const
    {
        return count(Operation::matmul) > 2;
    }
};

std::shared_ptr<const Graph> read_graph(const Descriptor &descriptor);

} // namespace gpusim::cudnn

#endif
