/* pentad-train's command line. */
#ifndef PENTAD_WORKER_OPTIONS_H
#define PENTAD_WORKER_OPTIONS_H

#include <stdio.h>

#include "common/options.h"
#include "common/recipe.h"
#include "common/strategy.h"
#include "worker/data/sources.h"
#include "worker/optim/adamw.h"
#include "worker/optim/lr_schedule.h"

/* Whose kernels run attention, as bits. */
enum pt_attention_path {
    PT_ATTENTION_AUTO,
    PT_ATTENTION_CUDNN,
    PT_ATTENTION_BUILTIN,
    PT_ATTENTION_MIXED = PT_ATTENTION_CUDNN | PT_ATTENTION_BUILTIN, /* only as a result */
};

const char *pt_attention_path_name(enum pt_attention_path path);

struct pt_options {
    const char *model, *data, *backend, *metrics, *gradients, *results;
    struct pt_sources sources, eval_sources; /* `data` and `eval_data` are their first words */
    const char *model_name; /* --model as typed, since main() puts a Hub name's path in `model` */
    const char *tensorboard;
    const char *layout, *timeline;          /* of a dry run */
    int64_t seq, batch, mbs, steps, epochs; /* 0 if not given */
    int64_t seed;
    int token_width; /* bytes, from --token-type; or 0 */
    const char *checkpoint, *resume_from, *export, *eval_data;
    int64_t checkpoint_every, keep, keep_every, skip_batches, eval_every, eval_batches; /* or 0 */
    int64_t export_shard;               /* megabytes, or 0 */
    int64_t link_size;                  /* KiB, or 0 */
    int64_t stop_before, stall_timeout; /* seconds; negative if not given */
    struct pt_dtype_option {
        enum pt_dtype dtype; /* these two as in the spec */
        enum pt_recipe recipe;
    } compute;
    enum pt_dtype export_dtype; /* PT_NO_DTYPE if not given */
    enum pt_recompute recompute;
    struct pt_lr_schedule lr;
    struct pt_adamw_settings adamw;
    double aux_loss, dropout; /* negative if not given */
    double expert_bias_rate;
    int64_t lora; /* these three are 0 if not given */
    double lora_alpha;
    const char *lora_targets;
    bool merge;
    enum pt_attention_path attention;
    unsigned self_test_size; /* an enum pt_self_test_size */
    bool document_mask, deterministic, no_save;
    bool eval_only; /* `sources` are then what it evaluates, and `eval_sources` are empty */
    bool no_shuffle, self_test, benchmark, dry_run, measure_links, json, version;
    uint64_t given;     /* a bit for each option that the command line has */
    char *const *words; /* the command line, after the program's name */
};

extern const struct pt_options pt_default_options;
extern const struct pt_syntax pt_train_syntax;

/* The result points into `argv`. It answers --help as pt_parse_options() does. */
int pt_options_parse(int argc, char **argv, struct pt_options *options, struct pt_error *error);

/* Whether the command line has that option, such as "--lr". */
bool pt_options_has(const struct pt_options *options, const char *name);

/* --export straight from a checkpoint, with no training. */
bool pt_options_only_export(const struct pt_options *options);

/* A run that trains and writes checkpoints. */
bool pt_options_save(const struct pt_options *options);

/* Refuses a --min-lr above --lr. */
int pt_options_check_rates(const struct pt_options *options, struct pt_error *error);

/* The rest is in settings.c. An option's tag says what a checkpoint has to do with it. */
enum {
    PT_NO_SETTING,
    PT_SETTING_POLICY,       /* recorded, and kept by a job that leaves it out */
    PT_SETTING_MATHEMATICAL, /* likewise, and it decides the weights */
};

enum { PT_SETTINGS_SIZE = 1024 };

/* The settings that a checkpoint records, as a command line: "--seq=1024 --lr=0.0003 ...". */
void pt_options_record(const struct pt_options *options, char settings[PT_SETTINGS_SIZE]);

/* Takes from such a record each setting that the command line leaves out. */
int pt_options_inherit(struct pt_options *options, const char *settings, struct pt_error *error);

/* Whether a setting, such as "--lr", decides the weights. */
bool pt_option_is_mathematical(const char *name);

#endif
