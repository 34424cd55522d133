/* gpt-oss: attention sinks, a window in every other layer, and experts with biases and a clamp. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(36, 2880, 201088, 64, 8, 131072, 1e-5),
    PT_HEAD_DIM_KEY(64),
    PT_WIDTH_KEY("intermediate_size", PT_LAYER(mlp.width), 2880),
    {"attention_bias", PT_SETTING_FLAG, PT_LAYER(attention.qkv_bias), true, 1, NULL},
    {"attention_bias", PT_SETTING_FLAG, PT_LAYER(attention.output_bias), true, 1, NULL},
    PT_EXPERT_KEYS("num_local_experts", "num_experts", 128, 4),
    {"swiglu_alpha", PT_SETTING_POSITIVE, PT_LAYER(mlp.activation.alpha), 1.702, 1e3, NULL},
    {"swiglu_limit", PT_SETTING_POSITIVE, PT_LAYER(mlp.activation.limit), 7, 1e30, NULL},
    {"router_aux_loss_coef", PT_SETTING_WEIGHT, PT_MODEL(balance_weight), 0.001, 1000, NULL},
    {0},
};

/* The published configs weigh the balance loss by 0.9, more than the model's own, and leave it off.
 */
static int read_balance_loss(json_t *json, struct pt_config *config, struct pt_error *error)
{
    (void)error;
    if (!json_is_true(json_object_get(json, "output_router_logits")))
        config->model.balance_weight = 0;
    return 0;
}

static const struct pt_hf_name names[] = {
    {"experts.router", "model.layers.#.mlp.router", false},
    {"experts.gate_up", "model.layers.#.mlp.experts.gate_up_proj", true},
    {"experts.down", "model.layers.#.mlp.experts.down_proj", true},
    {0},
};

const struct pt_family pt_gpt_oss_family = {
    .name = "gpt_oss",
    .architecture = "GptOssForCausalLM",
    .fixed.specs = {{.attention = {.window = 128, .sinks = true, .rope.theta = 150000},
                     .mlp = {.gated = true,
                             .bias = true,
                             .activation.kind = PT_CLAMPED_SWIGLU,
                             .router.bias = true}}},
    .settings = settings,
    .window_rule = PT_WINDOW_ALWAYS,
    .window_period = 2,
    .layer_types = true,
    .rope_parameters = "{\"rope_type\": \"yarn\", \"factor\": 32, \"truncate\": false, "
                       "\"original_max_position_embeddings\": 4096}",
    .read_more = read_balance_loss,
    .names = names,
};
