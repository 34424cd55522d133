/* How config.json is read: the tables that describe each family. Private to this directory. */
#ifndef PENTAD_MODEL_CONFIG_TABLES_H
#define PENTAD_MODEL_CONFIG_TABLES_H

#include <jansson.h>
#include <stddef.h>

#include "model/model.h"

/* Advice never names a value to write: saved weights with an edited config are another model. */
#define PT_CHECK_CONFIG "check it against the model's original config.json"
#define PT_USE_ANOTHER_STACK "train this model with another stack"

enum pt_setting_kind {
    PT_SETTING_SIZE,         /* an int in [1, limit] */
    PT_SETTING_DERIVED_SIZE, /* likewise, or null, which gives 0: it follows from the others */
    PT_SETTING_COUNT,        /* an int in [0, limit], or null, which gives 0 */
    PT_SETTING_POSITIVE,     /* a double in (0, limit] */
    PT_SETTING_WEIGHT,       /* a double in [0, limit] */
    PT_SETTING_FLAG,         /* a bool, or null, which gives false */
    PT_SETTING_NEGATED_FLAG, /* likewise, and the field holds its opposite */
    PT_SETTING_DROPOUT,      /* a probability or null; any above 0 sets a bool */
};

/* A key that fills in a field, mostly of struct pt_model. Tables end with a null key. */
struct pt_setting {
    const char *key;
    enum pt_setting_kind kind;
    size_t offset;
    double fallback; /* transformers' default; NAN if the key is required */
    double limit;
    const char *alias; /* another name, which transformers prefers where both are given */
};

/* A key that must be missing, or have a value that we implement. Null does, but not for true. */
struct pt_restriction {
    const char *key;
    const char *allowed; /* a JSON array */
};

/* Which layers sliding_window applies to. */
enum pt_window_rule {
    PT_WINDOW_NEVER,    /* none: transformers does not read the key */
    PT_WINDOW_ALWAYS,   /* all */
    PT_WINDOW_SWITCHED, /* all, if use_sliding_window is true */
    PT_WINDOW_LATE,     /* those from max_window_layers on, if use_sliding_window is true */
};

struct pt_family_description {
    const char *name; /* model_type */
    struct pt_model fixed;
    const struct pt_setting *settings;
    const struct pt_restriction *restrictions; /* of the worker alone */
    double rope_theta;                         /* the default; 0 in a family without RoPE */
    int window;                                /* the default */
    enum pt_window_rule window_rule;
    bool layer_types; /* where that key is given, it chooses the layers instead */
};

enum { PT_FAMILIES = PT_DEEPSEEK_V3 + 1 };
enum { PT_MAX_WIDTH = 1 << 20, PT_MAX_POSITIONS = 1 << 30 };

const struct pt_family_description *pt_family_describe(enum pt_family family);

/* The name that a setting is read by in this object. */
const char *pt_config_key_in(const json_t *object, const struct pt_setting *setting);

int pt_config_read_settings(json_t *object, const struct pt_setting *settings, void *fields,
                            struct pt_error *error);
/* A misspelt size would silently take the default, which is that of a model with billions. */
int pt_config_check_spelling(json_t *object, const struct pt_setting *settings,
                             struct pt_error *error);
int pt_config_check_restrictions(const json_t *object, const struct pt_restriction *restrictions,
                                 struct pt_error *error);

/* Keeps the first restriction that is broken as the model's obstacle. `within` may be NULL. */
int pt_config_note_obstacle(const json_t *object, const char *within,
                            const struct pt_restriction *restrictions, struct pt_model *model,
                            struct pt_error *error);

/* Fills in each layer's window, and settles which layers have experts, given the family's settings.
 */
int pt_config_read_layers(json_t *config, struct pt_model *model, struct pt_error *error);

/* Fills in model->rope, given model->positions. */
int pt_config_read_rope(json_t *config, double default_theta, struct pt_model *model,
                        struct pt_error *error);

/* Refuses sizes that are each in range but do not fit together. */
int pt_model_check_shape(const struct pt_model *model, struct pt_error *error);

#endif
