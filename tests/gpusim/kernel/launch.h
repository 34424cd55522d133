/* What stands behind the <<<...>>> syntax. */
#ifndef PENTAD_TESTS_GPUSIM_KERNEL_LAUNCH_H
#define PENTAD_TESTS_GPUSIM_KERNEL_LAUNCH_H

#include <cuda_runtime_api.h>

#include "tests/gpusim/kernel/instructions.h"

namespace gpusim
{

struct Launch {
    const void *kernel;
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    const void *arguments; /* copied before launch() returns; any padding is zero */
    size_t argument_bytes;
    void (*call)(const void *kernel, const void *arguments);
    Site site;
};

/* A refusal is left for cudaGetLastError(). */
void launch(const Launch &launch);

} // namespace gpusim

#endif
