/* How config.json is read: the tables that describe each family. Private to this folder. */
#ifndef PENTAD_COMMON_MODEL_CONFIG_TABLES_H
#define PENTAD_COMMON_MODEL_CONFIG_TABLES_H

#include <jansson.h>
#include <stddef.h>

#include "common/model/model.h"

enum pt_setting_kind {
    PT_SETTING_SIZE,         /* an int in [1, limit] */
    PT_SETTING_DERIVED_SIZE, /* likewise, or null, which gives 0: it follows from the others */
    PT_SETTING_POSITIVE,     /* a double in (0, limit] */
    PT_SETTING_WEIGHT,       /* a double in [0, limit] */
    PT_SETTING_FLAG,         /* a bool */
    PT_SETTING_DROPOUT,      /* a probability or null; any above 0 sets a bool */
};

/* A key that fills in a field of struct pt_model. Tables end with a null key. */
struct pt_setting {
    const char *key;
    enum pt_setting_kind kind;
    size_t offset;
    double fallback; /* transformers' default; NAN if the key is required */
    double limit;
    const char *alias; /* another name, which transformers prefers where both are given */
};

/* A key that must be missing, null, or have a value that we implement. */
struct pt_restriction {
    const char *key;
    const char *allowed; /* a JSON array; the message suggests the first value */
};

struct pt_family_description {
    const char *name; /* model_type */
    struct pt_model fixed;
    const struct pt_setting *settings;
    const struct pt_restriction *restrictions;
    double rope_theta; /* the default; 0 in a family without RoPE */
};

enum { PT_FAMILIES = PT_GPT2 + 1, PT_MAX_WIDTH = 1 << 20, PT_MAX_POSITIONS = 1 << 30 };

const struct pt_family_description *pt_family_describe(enum pt_family family);

int pt_config_read_settings(json_t *object, const struct pt_setting *settings,
                            struct pt_model *model, struct pt_error *error);
int pt_config_check_restrictions(const json_t *object, const struct pt_restriction *restrictions,
                                 struct pt_error *error);

/* Fills in model->rope, given model->positions. */
int pt_config_read_rope(json_t *config, double default_theta, struct pt_model *model,
                        struct pt_error *error);

/* Refuses sizes that are each in range but do not fit together. */
int pt_model_check_shape(const struct pt_model *model, struct pt_error *error);

#endif
