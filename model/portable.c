#include "model/portable.h"

#include "model/family.h"

/* transformers 5 refuses 0 for a real, 64.0 for a size, and most nulls. */
static json_t *typed(const struct pt_setting *setting, const json_t *value,
                     const struct pt_model *model)
{
    switch (setting->kind) {
    case PT_SETTING_FLAG:
    case PT_SETTING_NEGATED_FLAG:
        return json_boolean(json_is_true(value));
    case PT_SETTING_DERIVED_SIZE:
        return json_integer(*(const int *)((const char *)model + setting->offset));
    case PT_SETTING_SIZE:
    case PT_SETTING_COUNT:
        return json_integer((json_int_t)json_number_value(value));
    default:
        return json_real(json_number_value(value));
    }
}

/* An alias, such as Qwen3-MoE's num_local_experts, may be known to transformers 5 alone. */
static int write_settings(json_t *config, const struct pt_setting *settings,
                          const struct pt_model *model)
{
    for (const struct pt_setting *setting = settings; setting->key; setting++) {
        const char *key = pt_config_key_in(config, setting);
        const json_t *value = json_object_get(config, key);
        if (value && (json_object_set_new(config, key, typed(setting, value, model)) ||
                      json_object_set(config, setting->key, json_object_get(config, key))))
            return -1;
    }
    return 0;
}

static int write_restricted(json_t *config, const struct pt_restriction *restrictions)
{
    for (const struct pt_restriction *rule = restrictions; rule->key; rule++) {
        const json_t *value = json_object_get(config, rule->key);
        if (json_is_null(value))
            json_object_del(config, rule->key);
        else if (json_is_integer(value) &&
                 json_object_set_new(config, rule->key, json_real(json_number_value(value))))
            return -1;
    }
    return 0;
}

static json_t *scaling_of(const struct pt_rope_spec *rope)
{
    const char *type = pt_rope_type_name(rope->type);
    if (rope->type == PT_ROPE_DEFAULT)
        return json_pack("{s:s}", "rope_type", type);
    if (rope->type == PT_ROPE_LINEAR)
        return json_pack("{s:s, s:f}", "rope_type", type, "factor", rope->factor);
    return json_pack("{s:s, s:f, s:f, s:f, s:i}", "rope_type", type, "factor", rope->factor,
                     "low_freq_factor", rope->low_frequency_factor, "high_freq_factor",
                     rope->high_frequency_factor, "original_max_position_embeddings",
                     rope->original_positions);
}

/* transformers 4 passes over rope_parameters in silence. */
static int write_rope(json_t *config, const struct pt_rope_spec *rope)
{
    json_t *scaling = rope->type == PT_ROPE_DEFAULT ? json_null() : scaling_of(rope);
    json_t *keys = json_pack("{s:f, s:o, s:o}", "rope_theta", rope->theta, "rope_scaling", scaling,
                             "rope_parameters", scaling_of(rope));
    if (json_object_update_new(config, keys))
        return -1;
    return json_object_set_new(json_object_get(config, "rope_parameters"), "rope_theta",
                               json_real(rope->theta));
}

int pt_config_make_portable(json_t *config, const struct pt_model *model, struct pt_error *error)
{
    const struct pt_family *family = pt_family_of(model);
    const struct pt_rope_spec *rope = &model->specs[0].attention.rope;
    bool failed = write_settings(config, family->settings, model) ||
                  write_restricted(config, family->restrictions) ||
                  (rope->theta > 0 && write_rope(config, rope));
    return failed ? pt_out_of_memory(error) : 0;
}
