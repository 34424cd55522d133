/* A decoder-only transformer, as its Hugging Face config.json describes it. */
#ifndef PENTAD_MODEL_MODEL_H
#define PENTAD_MODEL_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/degrees.h"
#include "common/error.h"

enum { PT_MAX_LAYERS = 1 << 12 };

/* Decides the names of the tensors in files. Everything else follows from the fields below. */
enum pt_family {
    PT_LLAMA,
    PT_MIXTRAL,
    PT_GPT2,
    PT_MISTRAL,
    PT_QWEN2,
    PT_QWEN3,
    PT_QWEN3_MOE,
    PT_DEEPSEEK_V3,
};

enum pt_rope_type { PT_ROPE_DEFAULT, PT_ROPE_LINEAR, PT_ROPE_LLAMA3 };

struct pt_rope_config {
    double theta; /* 0 if the model has no rotary embedding */
    enum pt_rope_type type;
    double factor; /* 0 without scaling */
    /* 0 but for Llama 3's scaling. */
    double low_frequency_factor, high_frequency_factor;
    int original_positions;
};

/* Multi-head latent attention. The model's head_dim is plain_size + rotary_size. */
struct pt_latent_attention {
    int query_rank; /* 0 if queries come straight from the hidden state */
    int kv_rank;    /* 0 in a model with ordinary attention */
    int plain_size, rotary_size, value_size;
};

struct pt_model {
    enum pt_family family;
    int layers, hidden, vocabulary;
    int heads, kv_heads, head_dim;
    int ffn;                /* the width of the MLP, or of one expert */
    int experts, top_k;     /* 0 in a dense model */
    int positions;          /* the longest sequence that it was made for */
    bool learned_positions; /* a table of `positions` rows, added to the embedding */
    bool layer_norm;        /* with a bias; otherwise RMS norm */
    bool gated;             /* SwiGLU; otherwise GELU in its tanh form */
    bool attention_bias;    /* of queries, keys and values */
    bool projection_bias, mlp_bias;
    bool head_norm; /* an RMS norm on each query and key head, before the rotation */
    bool raw_gates; /* the chosen experts' probabilities are not scaled to sum to 1 */
    int window;     /* the most keys that a query sees, in some layers or all; 0 for no limit */
    bool tied;      /* the head is the embedding */
    bool dropout;   /* the config asks for some */
    uint8_t full_attention[PT_MAX_LAYERS / 8]; /* a bit for each layer that `window` passes over */
    struct pt_rope_config rope;
    /* Only the planner knows these: the worker refuses a model in which any is not 0. */
    struct pt_latent_attention latent;
    int shared_experts;          /* that every token visits, each as wide as `ffn` */
    int dense_layers, dense_ffn; /* so many layers have an MLP of this width, not experts */
    int prediction_layers;       /* beyond `layers`, for multi-token prediction */
    double norm_epsilon;
    double init_deviation; /* initializer_range */
    double balance_weight; /* router_aux_loss_coef */
    /* A setting that the worker lacks and that costs nothing, as a refusal; "" if there is none. */
    char obstacle[320];
};

/* The most keys that a query sees in this layer, its own included; 0 for no limit. */
static inline int pt_model_window(const struct pt_model *model, int layer)
{
    return model->full_attention[layer / 8] >> layer % 8 & 1 ? 0 : model->window;
}

/*
 * Reads a config.json, or the one in a directory. Refuses, by name, a family or any setting that
 * would change the cost of training and that the fields above cannot express.
 */
int pt_model_read(const char *path, struct pt_model *model, struct pt_error *error);

/* Likewise from a config's text. Messages start with `name`. */
int pt_model_parse(const char *text, const char *name, struct pt_model *model,
                   struct pt_error *error);

/* The text of a config.json, if it is within the limits on its size. The caller frees it. */
int pt_model_read_text(const char *file, char **text, struct pt_error *error);

/* Refuses a model so large that counts of its tensors, parameters or bytes could overflow. */
int pt_model_check_size(const struct pt_model *model, struct pt_error *error);

/* Refuses, by name, whatever the worker would not compute as the config means it. */
int pt_model_check_trainable(const struct pt_model *model, struct pt_error *error);

/* Its model_type, such as "llama". */
const char *pt_family_name(enum pt_family family);

/* Its rope_type, such as "llama3". */
const char *pt_rope_type_name(enum pt_rope_type type);

/* Refuses two models of different shapes, naming the first field that differs. */
int pt_model_compare(const struct pt_model *a, const struct pt_model *b, struct pt_error *error);

/*
 * Counts the settings that make two models of one shape compute different results, and lists them
 * in `text`: "rope_theta (10000 then, 500000 now), ...".
 */
int pt_model_differences(const struct pt_model *then, const struct pt_model *now, char *text,
                         size_t size);

/*
 * Refuses degrees that the model cannot be split by, and lists those that work: tp divides the
 * heads, and divides or is a multiple of the key-value heads; pp is at most the layers; ep divides
 * the experts, and is 1 in a dense model.
 */
int pt_model_check_degrees(const struct pt_model *model, const struct pt_degrees *degrees,
                           struct pt_error *error);

#endif
