/*
 * The one list of compute operations. pt_compute_api, each backend's table and prototypes, the
 * bridge, the tracer and the self-test are all generated from it.
 *
 * To add an operation, describe its arguments in compute.h and add a row here. The build then fails
 * until it has pt_cpu_NAME(), pt_gpu_NAME(), a description in trace/tracer.c, and a pt_NAME_suite
 * in worker/tools/selftest/.
 *
 *   X(name, tag, label, dimension...)               takes a const struct pt_<tag> *
 *   PLAIN(name, type, second, label, dimension...)  takes struct pt_tensor out, and `type second`
 *
 * Reports call the operation by its label, and name the numbers of its shape by the dimensions.
 */
#ifndef PENTAD_KERNELS_OPERATIONS_H
#define PENTAD_KERNELS_OPERATIONS_H

#define PT_ROWS_COLS "rows", "cols"
#define PT_ATTENTION_SHAPE "sequences", "queries", "keys", "heads", "kv_heads", "head_size"

#define PT_OPERATIONS(X, PLAIN)                                                                    \
    PLAIN(fill, float, value, "fill", PT_ROWS_COLS)                                                \
    PLAIN(copy, struct pt_tensor, x, "copy", PT_ROWS_COLS)                                         \
    PLAIN(sum_rows, struct pt_tensor, x, "sum_rows", PT_ROWS_COLS)                                 \
    X(add, add, "add", PT_ROWS_COLS)                                                               \
    X(scale, scale, "scale", PT_ROWS_COLS)                                                         \
    X(sum, sum, "sum", PT_ROWS_COLS)                                                               \
    X(row_dots, row_dots, "row_dots", PT_ROWS_COLS)                                                \
    X(matmul, matmul, "matmul", "m", "n", "k")                                                     \
    X(grouped_matmul, grouped_matmul, "grouped_matmul", "rows", "outputs", "inputs", "groups")     \
    X(quantize, quantize, "quantize", PT_ROWS_COLS)                                                \
    X(narrow_matmul, narrow_matmul, "narrow_matmul", "m", "n", "k")                                \
    X(norm, norm, "norm", PT_ROWS_COLS)                                                            \
    X(norm_backward, norm_backward, "norm_backward", PT_ROWS_COLS)                                 \
    X(sliced_norm, sliced_norm, "sliced_norm", PT_ROWS_COLS)                                       \
    X(sliced_norm_backward, sliced_norm_backward, "sliced_norm_backward", PT_ROWS_COLS)            \
    X(rope, rope, "rope", PT_ROWS_COLS)                                                            \
    X(qk_norm, qk_norm, "head_norm", PT_ROWS_COLS)                                                 \
    X(qk_norm_backward, qk_norm_backward, "head_norm_backward", PT_ROWS_COLS)                      \
    X(activation, activation, "activation", PT_ROWS_COLS)                                          \
    X(activation_backward, activation_backward, "activation_backward", PT_ROWS_COLS)               \
    X(dropout, dropout, "dropout", PT_ROWS_COLS)                                                   \
    X(attention, attention, "attention", PT_ATTENTION_SHAPE)                                       \
    X(attention_backward, attention_backward, "attention_backward", PT_ATTENTION_SHAPE)            \
    X(embed, embed, "embed", PT_ROWS_COLS)                                                         \
    X(embed_backward, embed_backward, "embed_backward", PT_ROWS_COLS)                              \
    X(logit_stats, logit_stats, "logit_stats", PT_ROWS_COLS)                                       \
    X(cross_entropy, cross_entropy, "cross_entropy", PT_ROWS_COLS)                                 \
    X(route, routing, "route", "rows", "experts", "k")                                             \
    X(route_backward, route_backward, "route_backward", "rows", "experts", "k")                    \
    X(sort, sort, "sort", "rows", "bins", "k")                                                     \
    X(scatter, dispatch, "scatter", "rows", "cols", "k")                                           \
    X(combine, dispatch, "combine", "rows", "cols", "k")                                           \
    X(combine_backward, combine_backward, "combine_backward", "rows", "cols", "k")                 \
    X(balance_experts, balance_experts, "balance_experts", "experts")                              \
    X(pack_state, pack_state, "pack_state", "count")                                               \
    X(adamw, adamw, "adamw", "count")

#endif
