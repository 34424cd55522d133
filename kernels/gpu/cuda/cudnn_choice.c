/* Has cuDNN build a graph for a call of attention, and holds it to our own kernel. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/cudnn_attention.h"
#include "kernels/gpu/cuda/library.h"
#include "kernels/gpu/operations.h"
#include "kernels/gpu/sample.h"

/* Both sides round probabilities and results to bf16, at different points. The lse is all fp32. */
static const double TOLERANCE = 0x1p-6, LSE_TOLERANCE = 0x1p-12;

/* The scores' standard deviation: a few keys carry each softmax, so that a wrong mask shows. */
static const float SHARPNESS = 2;

static void decline(struct pt_library_choice *choice, enum pt_library_verdict verdict,
                    const char *reason)
{
    choice->verdict = verdict;
    choice->workspace = 0;
    snprintf(choice->reason, sizeof choice->reason, "%.*s", (int)sizeof choice->reason - 1, reason);
}

/* NULL if the device has failed. */
static struct pt_cuda_graphs *graphs_of(struct pt_device *device)
{
    struct pt_error error;
    if (device->graphs || pt_cuda_failed(device))
        return pt_cuda_failed(device) ? NULL : device->graphs;
    if (!(device->graphs = calloc(1, sizeof *device->graphs)))
        (void)pt_out_of_memory(&device->failure);
    else if (pt_cudnn_open(device->stream, &device->graphs->cudnn, &error))
        decline(&device->graphs->refusal, PT_LIBRARY_UNSUPPORTED, error.message);
    return device->graphs;
}

void pt_cuda_describe_cudnn(struct pt_device *device, struct pt_library_info *info)
{
    const struct pt_cudnn *cudnn = graphs_of(device) ? device->graphs->cudnn : NULL;
    snprintf(info->attention, sizeof info->attention, "%s", cudnn ? pt_cudnn_name(cudnn) : "");
    info->device = cudnn ? pt_cudnn_description(cudnn) : NULL;
}

/* Documents of uneven lengths, the first of one token, that leave some of the graph's empty. */
static struct pt_tensor sample_positions(struct pt_cuda_samples *samples,
                                         const struct pt_attention_block *block, int documents)
{
    int64_t rows = block->q.rows, sequences = rows / block->length, spare = documents - sequences;
    int64_t spacing = 2 * sequences * block->queries.count / pt_max(spare, 1) + 1;
    int32_t *host = calloc(rows, sizeof *host);
    if (!host) {
        (void)pt_out_of_memory(&samples->device->failure);
        return block->mask.positions;
    }
    for (int64_t row = 0; row < rows; row++) {
        int64_t within = row % block->length - block->queries.first;
        if (within <= 0 || within >= block->queries.count)
            continue;
        bool starts =
            spare > 0 && (row == block->queries.first + 1 || pt_mix64(row) % spacing == 0);
        host[row] = starts ? 0 : host[row - 1] + 1;
        spare -= starts;
    }
    struct pt_tensor positions = pt_cuda_blank(samples, block->mask.positions);
    pt_cuda_upload(samples->device, positions, host);
    free(host);
    return positions;
}

static struct pt_attention_block sample_block(struct pt_cuda_samples *samples,
                                              struct pt_attention_block block,
                                              const struct pt_cuda_graph *graph)
{
    /* A draw from -1 to 1 has a variance of a third. */
    float spread = 3 * SHARPNESS / (block.scale * sqrtf((float)block.head_dim));
    block.q = pt_cuda_sample(samples, block.q, spread, 1);
    block.k = pt_cuda_sample(samples, block.k, 1, 2);
    block.v = pt_cuda_sample(samples, block.v, 1, 3);
    block.sinks = pt_cuda_sample(samples, block.sinks, 4 * SHARPNESS, 4);
    block.mask.documents = graph->problem.documents;
    if (block.mask.positions.data)
        block.mask.positions = sample_positions(samples, &block, block.mask.documents);
    /* In a step it holds whatever the last call left, and not the zeros of fresh memory. */
    int64_t words = pt_ceil_div(graph->choice.workspace, sizeof(float));
    block.workspace =
        pt_cuda_blank(samples, pt_tensor_at(samples->device->workspace, PT_FP32, 1, words));
    pt_gpu_fill(samples->device, block.workspace, NAN);
    return block;
}

static void compare_forward(struct pt_cuda_samples *samples, const struct pt_attention *shape,
                            struct pt_attention_block block)
{
    struct pt_attention ops[2];
    for (int i = 0; i < 2; i++)
        ops[i] = (struct pt_attention){block, pt_cuda_sample(samples, shape->out, 0.25F, 5),
                                       pt_cuda_sample(samples, shape->lse, 4 * SHARPNESS, 6),
                                       shape->accumulate};
    pt_gpu_attention(samples->device, &ops[0]);
    pt_gpu_builtin_attention(samples->device, &ops[1]);
    pt_cuda_compare(samples, ops[0].out, ops[1].out, TOLERANCE);
    pt_cuda_compare(samples, ops[0].lse, ops[1].lse, LSE_TOLERANCE);
}

static void compare_backward(struct pt_cuda_samples *samples,
                             const struct pt_attention_backward *shape,
                             struct pt_attention_block block)
{
    struct pt_attention forward = {block, pt_cuda_sample(samples, shape->out, 1, 5),
                                   pt_cuda_sample(samples, shape->lse, 1, 6), false};
    pt_gpu_builtin_attention(samples->device, &forward);
    struct pt_attention_backward ops[2] = {{
        .block = block,
        .dsinks = pt_cuda_sample(samples, shape->dsinks, 1, 7),
        .out = forward.out,
        .dout = pt_cuda_sample(samples, shape->dout, 1, 8),
        .lse = forward.lse,
        .delta = pt_cuda_blank(samples, shape->delta),
        .accumulate = shape->accumulate,
    }};
    ops[1] = ops[0];
    for (int i = 0; i < 2; i++) {
        ops[i].dq = pt_cuda_sample(samples, shape->dq, 0.05F, 9);
        ops[i].dk = pt_cuda_sample(samples, shape->dk, 0.05F, 10);
        ops[i].dv = pt_cuda_sample(samples, shape->dv, 0.05F, 11);
    }
    pt_gpu_attention_backward(samples->device, &ops[0]);
    pt_gpu_builtin_attention_backward(samples->device, &ops[1]);
    pt_cuda_compare(samples, ops[0].dq, ops[1].dq, TOLERANCE);
    pt_cuda_compare(samples, ops[0].dk, ops[1].dk, TOLERANCE);
    pt_cuda_compare(samples, ops[0].dv, ops[1].dv, TOLERANCE);
}

static double compare(struct pt_device *device, struct pt_cuda_attention_call call,
                      const struct pt_cuda_graph *graph)
{
    struct pt_cuda_samples samples = {.device = device};
    struct pt_attention_block block = sample_block(&samples, *pt_cuda_block_of(call), graph);
    if (call.forward)
        compare_forward(&samples, call.forward, block);
    else
        compare_backward(&samples, call.backward, block);
    pt_cuda_samples_free(&samples);
    return samples.error;
}

static void try_out(struct pt_device *device, struct pt_cuda_attention_call call,
                    struct pt_cuda_graph *graph)
{
    graph->choice.error = compare(device, call, graph);
    if (graph->choice.error <= 1)
        return;

    struct pt_error reason;
    pt_error_set(&reason, PT_FAILED,
                 "%s disagrees with pentad's own kernel on attention's %s pass, with %d queries "
                 "and %d heads of %d",
                 pt_cudnn_name(device->graphs->cudnn), call.forward ? "forward" : "backward",
                 graph->problem.queries, graph->problem.heads, graph->problem.head_dim);
    decline(&graph->choice, PT_LIBRARY_WRONG, reason.message);
    device->graphs->refusal = graph->choice;
    pt_cuda_require_repeatable(device, compare(device, call, graph));
}

static void build(const struct pt_cudnn *cudnn, const struct pt_cuda_binding *binding,
                  const struct pt_library_request *request, struct pt_cuda_graph *graph)
{
    struct pt_cudnn_problem problem = binding->problem;
    struct pt_error error;
    problem.deterministic = request->deterministic;
    if (pt_cudnn_build(cudnn, &problem, &graph->graph, &error) == 0) {
        graph->choice.workspace = binding->staged_bytes + pt_cudnn_workspace(graph->graph);
        if (graph->choice.workspace <= request->most_workspace)
            return;
        pt_error_set(&error, PT_FAILED, "%s needs %.2f GiB of workspace for it",
                     pt_cudnn_name(cudnn), (double)graph->choice.workspace * 0x1p-30);
        pt_cudnn_free(graph->graph);
    }
    graph->graph = NULL;
    decline(&graph->choice, PT_LIBRARY_UNSUPPORTED, error.message);
}

static struct pt_library_choice prepare_tier(struct pt_device *device,
                                             struct pt_cuda_attention_call call, int tier,
                                             const struct pt_library_request *request)
{
    struct pt_cuda_graphs *graphs = device->graphs;
    struct pt_library_choice choice = {.repeated = true};
    struct pt_cuda_binding binding;
    const char *unsupported = pt_cuda_bind(call, tier, &binding);
    if (unsupported) {
        choice.verdict = PT_LIBRARY_UNSUPPORTED;
        snprintf(choice.reason, sizeof choice.reason, "%s has no mask for %s",
                 pt_cudnn_name(graphs->cudnn), unsupported);
        return choice;
    }
    struct pt_cuda_graph *graph = pt_cuda_find_graph(device, &binding.problem);
    if (graph) {
        /* The same graph may serve a call that stages more. */
        choice = graph->choice;
        choice.repeated = true;
        choice.workspace =
            graph->graph ? binding.staged_bytes + pt_cudnn_workspace(graph->graph) : 0;
        return choice;
    }
    if (!(graph = calloc(1, sizeof *graph))) {
        (void)pt_out_of_memory(&device->failure);
        return choice;
    }
    memcpy(&graph->problem, &binding.problem, sizeof graph->problem);
    graph->next = graphs->first;
    graphs->first = graph;
    build(graphs->cudnn, &binding, request, graph);
    if (graph->graph)
        try_out(device, call, graph);
    return graph->choice;
}

static void prepare(struct pt_device *device, struct pt_cuda_attention_call call,
                    const struct pt_library_request *request, struct pt_library_choice *choice)
{
    const struct pt_attention_block *block = pt_cuda_block_of(call);
    *choice = (struct pt_library_choice){.repeated = true};
    if (block->q.rows == 0 || !graphs_of(device))
        return;
    if (device->graphs->refusal.verdict) {
        *choice = device->graphs->refusal;
        choice->repeated = true;
    }
    int tiers = block->mask.positions.data ? PT_CUDA_DOCUMENT_TIERS : 1;
    for (int tier = 0; tier < tiers && !choice->verdict; tier++) {
        struct pt_library_choice one = prepare_tier(device, call, tier, request);
        one.repeated &= choice->repeated;
        one.error = fmax(one.error, choice->error);
        one.workspace = pt_max(one.workspace, choice->workspace);
        *choice = one;
    }
}

void pt_cuda_prepare_attention(struct pt_device *device, const struct pt_attention *op,
                               const struct pt_library_request *request,
                               struct pt_library_choice *choice)
{
    prepare(device, (struct pt_cuda_attention_call){.forward = op}, request, choice);
}

void pt_cuda_prepare_attention_backward(struct pt_device *device,
                                        const struct pt_attention_backward *op,
                                        const struct pt_library_request *request,
                                        struct pt_library_choice *choice)
{
    prepare(device, (struct pt_cuda_attention_call){.backward = op}, request, choice);
}
