#include "model/portable.h"

#include "model/family.h"

/* transformers 5 refuses 0 for a real, 64.0 for a size, and most nulls. */
static json_t *typed(const struct pt_setting *setting, const json_t *value,
                     const struct pt_model *model)
{
    /* To transformers, a rank of 0 is still a matrix. */
    if (setting->offset == PT_LAYER(attention.latent.query_rank) && json_number_value(value) == 0)
        return json_null();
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
    for (const struct pt_restriction *rule = restrictions; rule && rule->key; rule++) {
        const json_t *value = json_object_get(config, rule->key);
        if (json_is_null(value))
            json_object_del(config, rule->key);
        else if (json_is_integer(value) &&
                 json_object_set_new(config, rule->key, json_real(json_number_value(value))))
            return -1;
    }
    return 0;
}

/*
 * The object that `source` was, with what we resolved spelt out. YaRN's and LongRoPE's further keys
 * stay as they are.
 */
static json_t *scaling_of(const struct pt_rope_spec *rope, json_t *source)
{
    json_t *scaling = json_pack("{s:s}", "rope_type", pt_rope_type_name(rope->type));
    json_t *resolved =
        json_pack("{s:f, s:i, s:f, s:f}", "factor", rope->factor,
                  "original_max_position_embeddings", rope->original_positions, "low_freq_factor",
                  rope->low_frequency_factor, "high_freq_factor", rope->high_frequency_factor);
    const char *key;
    json_t *value;
    json_object_foreach(resolved, key, value) if (json_number_value(value) > 0)
        json_object_set(scaling, key, value);
    json_decref(resolved);
    if (rope->type == PT_ROPE_YARN || rope->type == PT_ROPE_LONGROPE)
        json_object_update_missing(scaling, source);
    if (rope->unrounded)
        json_object_set(scaling, "truncate", json_false());
    json_object_del(scaling, "rope_theta");
    json_object_del(scaling, "partial_rotary_factor");
    return scaling;
}

static json_t *parameters_of(const struct pt_rope_spec *rope, json_t *source)
{
    json_t *parameters = scaling_of(rope, source);
    json_object_set_new(parameters, "rope_theta", json_real(rope->theta));
    return parameters;
}

/* transformers 4 passes over rope_parameters in silence. */
static int write_older_keys(json_t *config, const struct pt_rope_spec *rope, json_t *source)
{
    json_t *scaling = rope->type == PT_ROPE_DEFAULT ? json_null() : scaling_of(rope, source);
    return json_object_update_new(
        config, json_pack("{s:f, s:o}", "rope_theta", rope->theta, "rope_scaling", scaling));
}

/* The RoPE of the first spec that has one and whose window is as asked, or of any that has one. */
static const struct pt_rope_spec *find_rope(const struct pt_model *model, bool windowed)
{
    const struct pt_rope_spec *found = NULL;
    for (int i = 0; i <= model->variants; i++) {
        const struct pt_attention_spec *attention = &model->specs[i].attention;
        if (attention->rope.theta > 0 && (!found || (attention->window > 0) == windowed))
            found = &attention->rope;
    }
    return found;
}

/*
 * transformers 4 takes Phi-3's rope_scaling with these three keys alone. 5 prefers it to
 * rope_parameters, so that is only for where the others follow from the config.
 */
static int shorten_longrope(json_t *config, const struct pt_model *model,
                            const struct pt_rope_spec *rope)
{
    json_t *scaling = json_object_get(config, "rope_scaling");
    if (json_is_number(json_object_get(scaling, "attention_factor")) ||
        rope->factor != (double)model->positions / rope->original_positions)
        return 0;
    return json_object_update_new(
        config, json_pack("{s:i, s:{s:s, s:O, s:O}}", "original_max_position_embeddings",
                          rope->original_positions, "rope_scaling", "type", "longrope",
                          "short_factor", json_object_get(scaling, "short_factor"), "long_factor",
                          json_object_get(scaling, "long_factor")));
}

static int write_rope(json_t *config, const struct pt_model *model, const struct pt_rope_spec *rope)
{
    json_t *older = json_object_get(config, "rope_scaling");
    json_t *source = json_object_size(older) ? older : json_object_get(config, "rope_parameters");
    json_t *parameters = parameters_of(rope, source);
    json_t *fraction = json_object_get(source, "partial_rotary_factor");
    fraction = fraction ? fraction : json_object_get(config, "partial_rotary_factor");
    if (fraction && pt_family_of(model)->rope_fraction > 0) {
        json_object_set(parameters, "partial_rotary_factor", fraction);
        json_object_set(config, "partial_rotary_factor", fraction);
    }
    bool failed = write_older_keys(config, rope, parameters) ||
                  (rope->type == PT_ROPE_LONGROPE && shorten_longrope(config, model, rope));
    return json_object_set_new(config, "rope_parameters", parameters) || failed;
}

static int write_rope_by_layer_type(json_t *config, const struct pt_model *model)
{
    const char *local_key = pt_family_of(model)->local_theta_key;
    const struct pt_rope_spec *local = find_rope(model, true), *global = find_rope(model, false);
    json_t *both = json_object_get(config, "rope_parameters");
    if (local == global) /* one type of layer has no say, and we have kept nothing of it */
        return 0;
    json_t *source = json_object();
    json_object_update(source, json_object_get(both, "full_attention"));
    json_object_update(source, json_object_get(config, "rope_scaling"));
    json_t *parameters = json_pack(
        "{s:o, s:o}", "full_attention", parameters_of(global, source), "sliding_attention",
        parameters_of(local, json_object_get(both, "sliding_attention")));
    bool failed = write_older_keys(config, global, source) ||
                  (local_key && json_object_set_new(config, local_key, json_real(local->theta)));
    json_decref(source);
    return json_object_set_new(config, "rope_parameters", parameters) || failed;
}

int pt_config_make_portable(json_t *config, const struct pt_model *model, struct pt_error *error)
{
    const struct pt_family *family = pt_family_of(model);
    const struct pt_rope_spec *rope = find_rope(model, false);
    const char *activation = family->activation_key ? family->activation_key : "hidden_act";
    if (json_is_null(json_object_get(config, activation)))
        json_object_del(config, activation);
    /* Servers would look for those layers' weights. */
    if (model->prediction_layers) {
        json_object_del(config, "num_mtp_layers");
        json_object_set_new(config, "num_nextn_predict_layers", json_integer(0));
    }
    bool failed =
        write_settings(config, family->settings, model) ||
        write_restricted(config, family->restrictions) ||
        (rope && (family->full_attention_theta > 0 ? write_rope_by_layer_type(config, model)
                                                   : write_rope(config, model, rope)));
    return failed ? pt_out_of_memory(error) : 0;
}
