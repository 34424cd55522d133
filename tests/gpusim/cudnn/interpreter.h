/* Executes an operation graph, one operation after another, in fp32. */
#ifndef PENTAD_TESTS_GPUSIM_CUDNN_INTERPRETER_H
#define PENTAD_TESTS_GPUSIM_CUDNN_INTERPRETER_H

#include "tests/gpusim/cudnn/graph.h"
#include "tests/gpusim/machine/memory.h"

namespace gpusim::cudnn
{

struct Bindings {
    std::map<int64_t, char *> pointers; /* by uid */
    std::map<int64_t, float> scalars;   /* of the tensors that are passed by value */
    float distortion = 1;               /* multiplies the results, but not the stats */
};

size_t element_size(cudnnDataType_t type);
double read_element(cudnnDataType_t type, const void *data);

/* The bytes from the first element of so much of the tensor to the end of the last. */
size_t span_of(const Tensor &tensor, const Shape &extents);

/* Runs in a task, so it refuses with a cudaError_t. */
void interpret(const Graph &graph, const Bindings &bindings, const Memory &memory);

} // namespace gpusim::cudnn

#endif
