/* CUTLASS's grouped GEMM on Hopper. */
#include "kernels/gpu/cuda/cutlass_gemm.cuh"

/*
 * Experts' sums are short, so one warp group writes a tile while the other multiplies. A cluster
 * lies along n, since m is the group's rows, and would be rounded up to whole clusters.
 */
struct hopper {
    using Architecture = cutlass::arch::Sm90;
    using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
    using Cluster = cute::Shape<cute::_1, cute::_2, cute::_1>;
    using Schedule = cutlass::gemm::KernelPtrArrayTmaWarpSpecializedPingpong;
    using EpilogueSchedule = cutlass::epilogue::PtrArrayTmaWarpSpecializedPingpong;
};

const pt_cutlass_kernels pt_cutlass_sm90 = pt::kernels_of<hopper>;
