/* The kernels that carry operands between the compute interface's forms and cuDNN's. */
#ifndef PENTAD_KERNELS_GPU_CUDA_CUDNN_STAGING_H
#define PENTAD_KERNELS_GPU_CUDA_CUDNN_STAGING_H

#include "kernels/compute.h"
#include "kernels/gpu/cuda/cudnn_graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The log-sum-exps of a block's queries, as cuDNN lays them out. Steps are in elements. */
struct pt_cuda_stats {
    float *data;
    int64_t sequence_step, head_step, query_step;
};

/* Fills the lengths and offsets of a packed problem, from the block's positions. */
void pt_cuda_find_documents(struct pt_device *device, const struct pt_attention_block *block,
                            const struct pt_cudnn_problem *problem,
                            const struct pt_cudnn_arguments *arguments);

/* Those of a padded problem. */
void pt_cuda_fill_lengths(struct pt_device *device, const struct pt_cudnn_problem *problem,
                          const struct pt_cudnn_arguments *arguments);

/*
 * Completes op->out and op->lse from cuDNN's results for the block's keys alone: merges them with
 * the sinks, and with the earlier blocks. `out` is op->out itself unless the operation accumulates.
 */
void pt_cuda_merge_attention(struct pt_device *device, const struct pt_attention *op,
                             struct pt_tensor out, struct pt_cuda_stats stats);

void pt_cuda_stage_stats(struct pt_device *device, const struct pt_attention_backward *op,
                         struct pt_cuda_stats stats);

/* Copies, or adds, the range of each sequence of `length` rows. */
void pt_cuda_unstage_rows(struct pt_device *device, struct pt_tensor to, struct pt_tensor from,
                          struct pt_row_range range, int length, bool accumulate);

#ifdef __cplusplus
}
#endif

#endif
