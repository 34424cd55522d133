/* What cudnn_attention.c, which runs cuDNN's graphs, shares with cudnn_choice.c, which makes them.
 */
#ifndef PENTAD_KERNELS_GPU_CUDA_CUDNN_ATTENTION_H
#define PENTAD_KERNELS_GPU_CUDA_CUDNN_ATTENTION_H

#include "kernels/gpu/cuda/cudnn_graph.h"
#include "kernels/gpu/cuda/device.h"
#include "kernels/library.h"

/* A call of either pass. */
struct pt_cuda_attention_call {
    const struct pt_attention *forward; /* one of these two is NULL */
    const struct pt_attention_backward *backward;
};

/* That call as cuDNN takes it. What cuDNN cannot use where it lies is staged in the workspace. */
struct pt_cuda_binding {
    struct pt_cudnn_problem problem;
    struct pt_cudnn_arguments arguments;
    struct pt_tensor tensors[PT_CUDNN_OPERANDS]; /* with all their rows */
    int64_t staged_bytes;                        /* cuDNN's own workspace follows them */
};

struct pt_cuda_graph {
    struct pt_cudnn_problem problem;
    struct pt_cudnn_graph *graph; /* NULL unless it is used */
    struct pt_library_choice choice;
    struct pt_cuda_graph *next;
};

struct pt_cuda_graphs {
    struct pt_cudnn *cudnn;
    struct pt_library_choice refusal; /* has a verdict if cuDNN is missing, or was wrong */
    struct pt_cuda_graph *first;
};

/*
 * A graph for packed sequences has a fixed number of documents, and the empty ones cost time too.
 * So a block has a graph for few and one for many. Beyond those, our own kernel runs.
 */
enum { PT_CUDA_DOCUMENT_TIERS = 2 };
int pt_cuda_document_capacity(const struct pt_attention_block *block, int tier);

static inline const struct pt_attention_block *pt_cuda_block_of(struct pt_cuda_attention_call call)
{
    return call.forward ? &call.forward->block : &call.backward->block;
}

/* Returns NULL, or the mask that cuDNN cannot express. `tier` counts only with documents. */
const char *pt_cuda_bind(struct pt_cuda_attention_call call, int tier,
                         struct pt_cuda_binding *binding);

/* Whether it is deterministic is not compared. NULL if it has not been prepared. */
struct pt_cuda_graph *pt_cuda_find_graph(const struct pt_device *device,
                                         const struct pt_cudnn_problem *problem);

#endif
