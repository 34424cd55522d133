/*
 * What cudnn-frontend refers to for its logs, its timing of plans, CUDA graphs and kernels of its
 * own, and never calls for us. Each is weak, so that a real stand-in takes its place.
 */
#include <cstdlib>

#include "tests/gpusim/machine/report.h"

#define NOT_SIMULATED(name)                                                                        \
    extern "C" [[gnu::weak]] void name()                                                           \
    {                                                                                              \
        gpusim::report(#name " is not simulated");                                                 \
        abort();                                                                                   \
    }

NOT_SIMULATED(cudaEventCreate)
NOT_SIMULATED(cudaEventSynchronize)
NOT_SIMULATED(cudaGraphRetainUserObject)
NOT_SIMULATED(cudaKernelSetAttributeForDevice)
NOT_SIMULATED(cudaLaunchKernel)
NOT_SIMULATED(cudaLibraryGetKernel)
NOT_SIMULATED(cudaLibraryLoadData)
NOT_SIMULATED(cudaLibraryUnload)
NOT_SIMULATED(cudaMemsetAsync)
NOT_SIMULATED(cudaPointerGetAttributes)
NOT_SIMULATED(cudaStreamGetCaptureInfo)
NOT_SIMULATED(cudaThreadExchangeStreamCaptureMode)
NOT_SIMULATED(cudaUserObjectCreate)
NOT_SIMULATED(cudaUserObjectRelease)
NOT_SIMULATED(nvrtcCompileProgram)
NOT_SIMULATED(nvrtcCreateProgram)
NOT_SIMULATED(nvrtcDestroyProgram)
NOT_SIMULATED(nvrtcGetCUBIN)
NOT_SIMULATED(nvrtcGetCUBINSize)
NOT_SIMULATED(nvrtcGetProgramLog)
NOT_SIMULATED(nvrtcGetProgramLogSize)
