/* GLM-4.5 and its successors: DeepSeek-V3's experts behind GQA, in which half of a head turns. */
#include "model/families/families.h"

static const struct pt_setting settings[] = {
    PT_DECODER_KEYS(46, 4096, 151552, 96, 8, 131072, 1e-5),
    PT_HEAD_DIM_KEY(0),
    PT_WIDTH_KEY("intermediate_size", offsetof(struct pt_config, dense_width), 10944),
    PT_WIDTH_KEY("moe_intermediate_size", PT_LAYER(mlp.width), 1408),
    {"attention_bias", PT_SETTING_FLAG, PT_LAYER(attention.qkv_bias), false, 1, NULL},
    PT_SIGMOID_ROUTER_KEYS(128, 1, 1, 1, 1),
    {0},
};

static int read_qk_norm(json_t *json, struct pt_config *config, struct pt_error *error)
{
    static const struct pt_setting key[] = {{"use_qk_norm", PT_SETTING_FLAG, 0, false, 1, NULL},
                                            {0}};
    struct pt_attention_spec *attention = &config->model.specs[0].attention;
    bool used = false;
    if (pt_config_read_settings(json, key, &used, error))
        return -1;
    attention->qk_norm = used ? PT_QK_NORM_EACH_HEAD : PT_NO_QK_NORM;
    return 0;
}

const struct pt_family pt_glm4_moe_family = {
    .name = "glm4_moe",
    .architecture = "Glm4MoeForCausalLM",
    .fixed.specs = {{.attention.rope.theta = 1e4,
                     .mlp = {.gated = true, .router = {.sigmoid = true, .balancing_bias = true}}}},
    .settings = settings,
    .rope_fraction = 0.5,
    .read_more = read_qk_norm,
};
