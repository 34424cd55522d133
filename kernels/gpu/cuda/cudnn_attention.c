/*
 * Attention through cuDNN. It sees one block's keys and writes bf16, so sinks and the ring's sums
 * are merged in afterwards. Its backward pass needs neither: they are in the output and the lse.
 */
#include "kernels/gpu/cuda/cudnn_attention.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/cudnn_staging.h"
#include "kernels/gpu/operations.h"

enum { TILE = 128 }; /* rows of cuDNN's largest */

int pt_cuda_document_capacity(const struct pt_attention_block *block, int tier)
{
    static const struct {
        int least, mean_length;
    } tiers[PT_CUDA_DOCUMENT_TIERS] = {{8, 256}, {64, 16}};
    int64_t sequences = block->q.rows / block->length, rows = sequences * block->queries.count;
    return (int)pt_min(rows, sequences + pt_max(tiers[tier].least, rows / tiers[tier].mean_length));
}

static const char *describe_mask(const struct pt_attention_block *block, int tier,
                                 struct pt_cudnn_problem *problem)
{
    struct pt_attention_mask mask = block->mask;
    int queries = block->queries.count, keys = block->keys.count;
    problem->causal = mask.offset == 0 && queries == keys;
    problem->window = mask.window < (int64_t)mask.offset + queries ? mask.window : 0;
    problem->documents = mask.positions.data ? pt_cuda_document_capacity(block, tier) : 0;
    if (problem->causal)
        return NULL;
    problem->padded = problem->backward && (queries % TILE || keys % TILE);
    if (problem->documents)
        return "documents that began in another block of the ring";
    if (problem->window)
        return "a window that ends in another block of the ring";
    return mask.offset < keys - 1 ? "a causal mask off the diagonal" : NULL;
}

/* Takes the next bytes of the workspace, which is NULL while only its size is wanted. */
static void *take(const struct pt_attention_block *block, struct pt_cuda_binding *binding,
                  int64_t bytes)
{
    char *start = block->workspace.data;
    int64_t offset = binding->staged_bytes;
    binding->staged_bytes += pt_round_up(bytes, 256);
    return start ? start + offset : NULL;
}

static void stage(const struct pt_attention_block *block, struct pt_cuda_binding *binding,
                  enum pt_cudnn_operand operand, enum pt_dtype type)
{
    struct pt_tensor *x = &binding->tensors[operand];
    *x = pt_tensor_at(NULL, type, x->rows, x->cols);
    x->data = take(block, binding, pt_tensor_bytes(*x));
}

static void place_tensors(struct pt_cuda_attention_call call, struct pt_cuda_binding *binding)
{
    const struct pt_attention_block *block = pt_cuda_block_of(call);
    const struct pt_attention_backward *backward = call.backward;
    struct pt_tensor *tensors = binding->tensors;
    tensors[PT_CUDNN_Q] = block->q;
    tensors[PT_CUDNN_K] = block->k;
    tensors[PT_CUDNN_V] = block->v;
    tensors[PT_CUDNN_OUT] = call.forward ? call.forward->out : backward->out;
    tensors[PT_CUDNN_STATS] = call.forward ? call.forward->lse : backward->lse;
    stage(block, binding, PT_CUDNN_STATS, PT_FP32);
    if (call.forward) {
        if (call.forward->accumulate)
            stage(block, binding, PT_CUDNN_OUT, PT_BF16);
        return;
    }
    tensors[PT_CUDNN_DOUT] = backward->dout;
    tensors[PT_CUDNN_DQ] = backward->dq;
    tensors[PT_CUDNN_DK] = backward->dk;
    tensors[PT_CUDNN_DV] = backward->dv;
    /* When packed, cuDNN's own sums take the gradients' strides, and those of fused QKV are long.
     */
    if (backward->accumulate || binding->problem.documents)
        for (enum pt_cudnn_operand operand = PT_CUDNN_DQ; operand <= PT_CUDNN_DV; operand++)
            stage(block, binding, operand, PT_BF16);
}

static struct pt_row_range range_of(const struct pt_attention_block *block,
                                    enum pt_cudnn_operand operand)
{
    bool keys = operand == PT_CUDNN_K || operand == PT_CUDNN_V || operand >= PT_CUDNN_DK;
    return keys ? block->keys : block->queries;
}

const char *pt_cuda_bind(struct pt_cuda_attention_call call, int tier,
                         struct pt_cuda_binding *binding)
{
    const struct pt_attention_block *block = pt_cuda_block_of(call);
    struct pt_cudnn_problem *problem = &binding->problem;
    struct pt_cudnn_arguments *arguments = &binding->arguments;
    memset(binding, 0, sizeof *binding); /* the padding too: problems are compared as bytes */
    problem->backward = !call.forward;
    problem->scale = block->scale;
    problem->sequences = (int)(block->q.rows / block->length);
    problem->length = block->length;
    problem->queries = block->queries.count;
    problem->keys = block->keys.count;
    problem->heads = (int)(block->q.cols / block->head_dim);
    problem->kv_heads = (int)(block->k.cols / block->head_dim);
    problem->head_dim = block->head_dim;
    problem->value_size = block->value_size;
    const char *unsupported = describe_mask(block, tier, problem);

    place_tensors(call, binding);
    int64_t bounds = problem->documents ? problem->documents + 1 : 0;
    for (enum pt_cudnn_operand operand = 0; operand < PT_CUDNN_OPERANDS; operand++) {
        struct pt_tensor x = binding->tensors[operand];
        int first = operand == PT_CUDNN_STATS ? 0 : range_of(block, operand).first;
        problem->strides[operand] = x.stride;
        arguments->operands[operand] = x.data ? pt_rows(x, first, 0).data : NULL;
        arguments->offsets[operand] = take(block, binding, bounds * (int64_t)sizeof(int64_t));
    }
    arguments->lengths = take(block, binding, bounds * (int64_t)sizeof(int32_t));
    int64_t padded = problem->padded ? problem->sequences : 0;
    arguments->queries = take(block, binding, padded * (int64_t)sizeof(int32_t));
    arguments->keys = take(block, binding, padded * (int64_t)sizeof(int32_t));
    arguments->workspace = take(block, binding, 0);
    return unsupported;
}

struct pt_cuda_graph *pt_cuda_find_graph(const struct pt_device *device,
                                         const struct pt_cudnn_problem *problem)
{
    struct pt_cuda_graph *graph = device->graphs ? device->graphs->first : NULL;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): pt_cuda_bind() zeroes the padding
    while (graph && memcmp(&graph->problem, problem, sizeof *problem) != 0)
        graph = graph->next;
    return graph;
}

void pt_cuda_graphs_close(struct pt_device *device)
{
    struct pt_cuda_graphs *graphs = device->graphs;
    while (graphs && graphs->first) {
        struct pt_cuda_graph *graph = graphs->first;
        graphs->first = graph->next;
        pt_cudnn_free(graph->graph);
        free(graph);
    }
    if (graphs)
        pt_cudnn_close(graphs->cudnn);
    free(graphs);
}

/* NULL if our own kernel is to run. */
static const struct pt_cudnn_graph *graph_for(const struct pt_device *device,
                                              struct pt_cuda_attention_call call,
                                              struct pt_cuda_binding *binding)
{
    const struct pt_attention_block *block = pt_cuda_block_of(call);
    if (!block->workspace.data || !device->graphs || device->graphs->refusal.verdict)
        return NULL;
    for (int tier = 0; tier < PT_CUDA_DOCUMENT_TIERS && !pt_cuda_bind(call, tier, binding);
         tier++) {
        const struct pt_cudnn_problem *problem = &binding->problem;
        int64_t documents =
            pt_min(block->mask.documents, (int64_t)problem->sequences * problem->queries);
        if (problem->documents && problem->documents < documents)
            continue;
        const struct pt_cuda_graph *found = pt_cuda_find_graph(device, problem);
        if (!found || !found->graph)
            return NULL;
        int64_t bytes = binding->staged_bytes + pt_cudnn_workspace(found->graph);
        return bytes <= pt_tensor_bytes(block->workspace) ? found->graph : NULL;
    }
    return NULL;
}

static struct pt_cuda_stats stats_of(const struct pt_cuda_binding *binding)
{
    const struct pt_cudnn_problem *problem = &binding->problem;
    float *data = binding->arguments.operands[PT_CUDNN_STATS];
    int64_t heads = problem->heads;
    if (problem->documents)
        return (struct pt_cuda_stats){data, problem->length * heads, 1, heads};
    return (struct pt_cuda_stats){data, heads * problem->queries, problem->queries, 1};
}

static void run(struct pt_device *device, const struct pt_attention_block *block,
                const struct pt_cudnn_graph *graph, const struct pt_cuda_binding *binding)
{
    if (binding->problem.documents)
        pt_cuda_find_documents(device, block, &binding->problem, &binding->arguments);
    if (binding->problem.padded)
        pt_cuda_fill_lengths(device, &binding->problem, &binding->arguments);
    struct pt_error error;
    if (!pt_cuda_failed(device) && pt_cudnn_run(graph, &binding->arguments, &error))
        pt_cuda_fail(device, "%s; use --attention builtin", error.message);
}

void pt_gpu_attention(struct pt_device *device, const struct pt_attention *op)
{
    struct pt_cuda_binding binding;
    const struct pt_cudnn_graph *graph =
        graph_for(device, (struct pt_cuda_attention_call){.forward = op}, &binding);
    if (!graph) {
        pt_gpu_builtin_attention(device, op);
        return;
    }
    run(device, &op->block, graph, &binding);
    pt_cuda_merge_attention(device, op, binding.tensors[PT_CUDNN_OUT], stats_of(&binding));
}

void pt_gpu_attention_backward(struct pt_device *device, const struct pt_attention_backward *op)
{
    const struct pt_attention_block *block = &op->block;
    struct pt_cuda_binding binding;
    const struct pt_cudnn_graph *graph =
        graph_for(device, (struct pt_cuda_attention_call){.backward = op}, &binding);
    if (!graph) {
        pt_gpu_builtin_attention_backward(device, op);
        return;
    }
    if (block->sinks.data)
        pt_gpu_attention_delta(device, op);
    pt_cuda_stage_stats(device, op, stats_of(&binding));
    run(device, block, graph, &binding);
    const struct pt_tensor gradients[] = {op->dq, op->dk, op->dv};
    for (enum pt_cudnn_operand operand = PT_CUDNN_DQ; operand <= PT_CUDNN_DV; operand++) {
        struct pt_tensor to = gradients[operand - PT_CUDNN_DQ], from = binding.tensors[operand];
        if (from.data != to.data)
            pt_cuda_unstage_rows(device, to, from, range_of(block, operand), block->length,
                                 op->accumulate);
    }
}
