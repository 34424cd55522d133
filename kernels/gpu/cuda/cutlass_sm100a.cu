/* CUTLASS's grouped GEMM on Blackwell. */
#include "kernels/gpu/cuda/cutlass_gemm.cuh"

/* A pair of multiprocessors shares each tile, which their tensor cores need for their full rate. */
struct blackwell {
    using Architecture = cutlass::arch::Sm100;
    using Tile = cute::Shape<cute::_256, cute::_256, cute::_64>;
    using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
    using Schedule = cutlass::gemm::KernelPtrArrayTmaWarpSpecialized2SmSm100;
    using EpilogueSchedule = cutlass::epilogue::PtrArrayTmaWarpSpecialized2Sm;
};

const pt_cutlass_kernels pt_cutlass_sm100 = pt::kernels_of<blackwell>;
