/*
 * A module declares one part of a model: its parameters, its buffers, its FLOPs and the bytes that
 * it sends. The planner reads the very declarations that the worker allocates from, and
 * worker/layers has the code that runs each. They need libc alone.
 */
#ifndef PENTAD_MODEL_MODULES_MODULE_H
#define PENTAD_MODEL_MODULES_MODULE_H

#include "model/shard.h"

/* Each module's header names its own parameters and buffers, from 0 up to these. */
enum { PT_MODULE_PARAMETERS = 11, PT_MODULE_BUFFERS = 38 };

enum { PT_MOST_FUSED = 3 }; /* parameters in one matmul: queries, keys and values */

enum pt_parameter_kind {
    PT_LINEAR,          /* starts normal, and decays */
    PT_RESIDUAL_LINEAR, /* likewise, and its output joins the residual stream */
    PT_TABLE,           /* likewise, but is looked up and not multiplied by */
    PT_NORM,            /* starts so as to multiply by 1, and does not decay */
    PT_SCORE_OFFSET,    /* starts as zeros, and does not decay */
};

static inline bool pt_is_vector(enum pt_parameter_kind kind)
{
    return kind == PT_NORM || kind == PT_SCORE_OFFSET;
}

enum pt_update_rule {
    PT_TRAINED,  /* by AdamW */
    PT_BALANCED, /* by the experts' load, which stands where its gradient would. It stays in fp32 */
    PT_FROZEN,   /* under LoRA: it has no gradient and no optimizer state */
};

/* What tensor ranks divide it by. */
enum pt_split {
    PT_UNSPLIT,
    PT_UNSPLIT_PADDED, /* to PT_WIDTH_MULTIPLE */
    PT_UNSPLIT_PAIRS,  /* likewise, counted in pairs of rows */
    PT_BY_HEADS,
    PT_BY_KV_HEADS, /* several ranks hold each, if there are fewer than tp */
    PT_BY_WIDTH,
    PT_BY_VOCABULARY,
};

struct pt_parameter_spec {
    const char *name; /* the key in checkpoints, initial weights and families' tables */
    /* [outputs, inputs], with no outputs if this model lacks it. A norm is one column. */
    int64_t rows, cols;
    enum pt_parameter_kind kind;
    enum pt_split split;
    bool by_inputs; /* the split is of the columns, as in a row-parallel layer */
    bool bias;
    int experts; /* if not 0, there is one for each, and expert ranks divide them */
    /* It is stacked under the one before, for one matmul, wherever the same ranks hold both. */
    bool fused;
    bool tied;                  /* it is the parameter of this name that another module declares */
    enum pt_update_rule update; /* without LoRA */
    /* Modules leave these to pt_unit_declare(). */
    int lora_rank;    /* 0 if it has no adapter */
    bool lora_joined; /* its adapter has the A of the one before */
};

enum pt_lifetime {
    PT_SCRATCH,  /* within one pass. All layers share it */
    PT_SAVED,    /* from forward to backward, unless the layer is recomputed in full */
    PT_CHEAP,    /* likewise, but selective activation checkpointing recomputes it too */
    PT_DEFERRED, /* from the input's gradient to the weights', which a schedule may put off */
    PT_CONSTANT, /* the whole run, for each layer spec */
};

struct pt_buffer_spec {
    enum pt_lifetime lifetime;
    enum pt_dtype type;
    int64_t rows, cols; /* one is 0 if this job has no use for it */
};

/* Functions that fill an array find it zeroed. `layer` is the usual one for the model's ends. */
struct pt_module {
    void (*parameters)(const struct pt_model *model, const struct pt_layer_spec *layer,
                       struct pt_parameter_spec *parameters);
    /* Optional: a token's forward FLOPs, other than those of its parameters' matmuls. */
    double (*flops)(const struct pt_layer_spec *layer, int seq);
    /* These two are NULL if the worker cannot run it. Both are for one micro-batch on one rank. */
    void (*buffers)(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                    struct pt_buffer_spec *buffers);
    void (*bytes_sent)(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                       struct pt_passes passes, int64_t sent[PT_DIMENSION_COUNT]);
};

/* Both halves of a layer are blocks, whose own parameters and buffers follow these. */
enum { PT_BLOCK_NORM, PT_BLOCK_POST_NORM, PT_BLOCK_PARAMETERS };
enum {
    PT_NORM_STATS,
    PT_NORMED, /* the input, after a pre-norm */
    PT_POST_NORM_STATS,
    PT_RAW_BRANCH, /* the output, before a post-norm */
    PT_D_BRANCH,   /* its gradient, where that is not the residual stream's own */
    PT_KEPT_INPUT, /* in a narrow type: what is saved in the place of PT_NORMED, */
    PT_KEPT_INNER, /* and of the last linear layer's input */
    PT_BLOCK_BUFFERS,
};

static inline bool pt_block_alters_branch(const struct pt_layer_spec *layer)
{
    return layer->norms != PT_PRE_NORM || pt_scales(layer->residual_multiplier) ||
           layer->residual_dropout > 0;
}

/* Backward needs the layer's last output only to go back through a post-norm. */
static inline bool pt_recompute_stops_short(const struct pt_layer_spec *layer)
{
    return layer->norms == PT_PRE_NORM;
}

struct pt_parameter_spec pt_norm_parameter(const struct pt_model *model, const char *name);
void pt_block_parameters(const struct pt_model *model, const struct pt_layer_spec *layer,
                         const char *norm, const char *post_norm,
                         struct pt_parameter_spec *parameters);
void pt_block_buffers(const struct pt_shard *shard, const struct pt_layer_spec *layer,
                      struct pt_buffer_spec *buffers);

/*
 * For a PT_CHEAP buffer that backward needs only as a linear layer's input. With a narrow type, it
 * is saved in `kept`, quantised and transposed, and `wide` becomes scratch.
 */
void pt_keep_narrow(const struct pt_shard *shard, struct pt_buffer_spec *wide,
                    struct pt_buffer_spec *kept);
/* Likewise for PT_NORMED; but not where a tensor rank saves only its own tokens, which is less. */
void pt_keep_input_narrow(const struct pt_shard *shard, struct pt_buffer_spec *buffers);

/* What a rank sends to gather a micro-batch's tokens from the tensor group, or to scatter them. */
int64_t pt_token_gather_bytes(const struct pt_shard *shard);
/* And for a column-parallel layer that a row-parallel one follows. */
int64_t pt_block_bytes(const struct pt_shard *shard, struct pt_passes passes);
int64_t pt_all_reduce_bytes(int64_t floats, int ranks);

#endif
