/* Which graphs cuDNN has a kernel for, and its workspace: both as 9.19 answered for described GPUs.
 */
#ifndef PENTAD_TESTS_GPUSIM_CUDNN_ENGINE_H
#define PENTAD_TESTS_GPUSIM_CUDNN_ENGINE_H

#include "tests/gpusim/cudnn/graph.h"

namespace gpusim::cudnn
{

/* Why there is none; empty if there is one. The frontend has made its own checks before. */
std::string why_unsupported(const Graph &graph);

/* Besides the tensors that the frontend itself puts into the workspace. */
int64_t workspace_bytes(const Graph &graph, int architecture);

} // namespace gpusim::cudnn

#endif
