/*
 * cutlass_gemm.h for one `Design`: an architecture, with its tile and schedules. Each kernel takes
 * long to compile, so there is one for each pass, whatever the shapes.
 */
#ifndef PENTAD_KERNELS_GPU_CUDA_CUTLASS_GEMM_CUH
#define PENTAD_KERNELS_GPU_CUDA_CUTLASS_GEMM_CUH

#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/group_array_problem_shape.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/version.h>

#include "kernels/gpu/cuda/cutlass_gemm.h"

namespace pt
{

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

template <typename Design, typename LayoutA, typename LayoutB, typename Out>
struct grouped_gemm {
    using In = cutlass::bfloat16_t;
    using Shape = cute::Shape<int, int, int>;
    static constexpr int IN_VECTOR = 16 / sizeof(In), OUT_VECTOR = 16 / sizeof(Out);

    using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
        typename Design::Architecture, cutlass::arch::OpClassTensorOp, typename Design::Tile,
        typename Design::Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float,
        Out, RowMajor *, OUT_VECTOR, Out, RowMajor *, OUT_VECTOR, typename Design::EpilogueSchedule,
        cutlass::epilogue::fusion::LinearCombination<Out, float>>::CollectiveOp;
    using Stages = cutlass::gemm::collective::StageCountAutoCarveout<static_cast<int>(
        sizeof(typename Epilogue::SharedStorage))>;
    using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
        typename Design::Architecture, cutlass::arch::OpClassTensorOp, In, LayoutA *, IN_VECTOR, In,
        LayoutB *, IN_VECTOR, float, typename Design::Tile, typename Design::Cluster, Stages,
        typename Design::Schedule>::CollectiveOp;
    using Kernel = cutlass::gemm::kernel::GemmUniversal<cutlass::gemm::GroupProblemShape<Shape>,
                                                        Mainloop, Epilogue>;
    using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

    /* CUTLASS's tuples store their run-time members alone, in order. */
    template <typename Tuple, typename Plain>
    static Tuple *as(Plain *array)
    {
        static_assert(sizeof(Tuple) == sizeof(Plain) && alignof(Tuple) == alignof(Plain));
        return reinterpret_cast<Tuple *>(array);
    }

    template <typename Element>
    static Element **addresses(const pt_cutlass_matrices &matrices)
    {
        return static_cast<Element **>(static_cast<void *>(matrices.data));
    }

    static const char *launch(const pt_cutlass_problems &p, cudaStream_t stream)
    {
        typename Gemm::Arguments arguments = {};
        arguments.mode = cutlass::gemm::GemmUniversalMode::kGrouped;
        arguments.problem_shape = {p.count, as<Shape>(p.shapes), nullptr};
        arguments.mainloop.ptr_A = addresses<const In>(p.a);
        arguments.mainloop.dA = as<typename Kernel::InternalStrideA>(p.a.strides);
        arguments.mainloop.ptr_B = addresses<const In>(p.b);
        arguments.mainloop.dB = as<typename Kernel::InternalStrideB>(p.b.strides);
        arguments.epilogue.thread.alpha = 1;
        arguments.epilogue.thread.beta = p.accumulate ? 1 : 0;
        arguments.epilogue.ptr_C = addresses<const Out>(p.out);
        arguments.epilogue.dC = as<typename Kernel::InternalStrideC>(p.out.strides);
        arguments.epilogue.ptr_D = addresses<Out>(p.out);
        arguments.epilogue.dD = as<typename Kernel::InternalStrideD>(p.out.strides);
        cutlass::KernelHardwareInfo &hardware = arguments.hw_info;
        if (const cudaError_t status = cudaGetDevice(&hardware.device_id))
            return cudaGetErrorString(status);
        hardware.sm_count = p.multiprocessors;

        if (Gemm::get_workspace_size(arguments) > (size_t)p.workspace_bytes)
            return "its workspace is too large";
        cutlass::Status status = Gemm::can_implement(arguments);
        if (status == cutlass::Status::kSuccess)
            status = Gemm().run(arguments, p.workspace, stream);
        return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
    }
};

/* A row-major operand that is to be transposed is a column-major one. */
template <typename Design>
const char *launch_pass(const pt_cutlass_problems *problems, cudaStream_t stream)
{
    using bf16 = cutlass::bfloat16_t;
    switch (problems->pass) {
    case PT_GROUPED_FORWARD:
        return grouped_gemm<Design, RowMajor, ColumnMajor, bf16>::launch(*problems, stream);
    case PT_GROUPED_INPUT:
        return grouped_gemm<Design, RowMajor, RowMajor, bf16>::launch(*problems, stream);
    case PT_GROUPED_WEIGHTS:
        break;
    }
    return grouped_gemm<Design, ColumnMajor, RowMajor, float>::launch(*problems, stream);
}

template <typename Design>
constexpr pt_cutlass_kernels kernels_of = {{CUTLASS_MAJOR, CUTLASS_MINOR, CUTLASS_PATCH},
                                           launch_pass<Design>};

} // namespace pt

#endif
