#include "worker/train/workload.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "model/lora.h"
#include "topology/layout/stack.h"

enum { DEFAULT_MBS = 1, DEFAULT_ZERO = 1 };

/* What a backend cannot run, found before anything is allocated. */
static int check_backend_limits(const struct pt_workload *workload, const struct pt_engine *engine,
                                struct pt_error *error)
{
    const struct pt_kernel_limits limits = {engine->name, engine->backend->alignment,
                                            engine->backend->largest_head};
    if (pt_model_check_kernels(&workload->model, &limits, error))
        return -1;
    return pt_workload_check_expert_queue(workload, error);
}

static int check_layout(const struct pt_options *options, const struct pt_spec *layout,
                        struct pt_error *error)
{
    struct pt_spec spec = *layout;
    if (spec.stack && spec.stack != PT_STACK_PENTAD)
        return pt_refuse(error,
                         "the layout says stack=%s, but this is pentad-train; use stack=pentad",
                         pt_stack_name(spec.stack));
    if (options->recompute && spec.recompute &&
        (options->recompute != spec.recompute || spec.full_layers))
        return pt_refuse(error,
                         "--recompute %s conflicts with recompute=%s in the layout; drop one",
                         pt_recompute_name(options->recompute),
                         pt_recompute_text(spec.recompute, spec.full_layers).text);
    if (options->recompute)
        spec.recompute = options->recompute;
    return pt_stack_check_worker(&spec, error);
}

static int check_layout_model(const struct pt_model *model, const struct pt_options *options,
                              const struct pt_job *job, struct pt_error *error)
{
    struct pt_model planned = {0};
    if (!job->layout_model)
        return 0;
    bool failed = pt_model_read(job->layout_model, &planned, error);
    planned.lora = model->lora;
    planned.tied &= model->tied; /* the saved weights may have a head of their own */
    if (failed || pt_model_compare(model, &planned, error)) {
        pt_error_prefix(error, "--model %s and --parallel-layout-model %s", options->model,
                        job->layout_model);
        return -1;
    }
    return 0;
}

/* No default depends on the layout, or the layout would change the mathematics. */
static int choose_sizes(struct pt_workload *workload, const struct pt_options *options,
                        const struct pt_spec *spec, struct pt_error *error)
{
    const struct {
        const char *name;
        int64_t option, layout, otherwise;
        int *size;
    } sizes[] = {
        {"seq", options->seq, spec->seq, pt_min(PT_WORKER_SEQ, workload->model.positions),
         &workload->seq},
        {"batch", options->batch, spec->batch, PT_WORKER_BATCH, &workload->batch},
        {"mbs", options->mbs, spec->mbs, DEFAULT_MBS, &workload->mbs},
    };
    for (int i = 0; i < PT_COUNT(sizes); i++) {
        int64_t option = sizes[i].option, layout = sizes[i].layout;
        if (option && layout && option != layout)
            return pt_refuse(error, "--%s %lld conflicts with %s=%lld in the layout; drop one",
                             sizes[i].name, (long long)option, sizes[i].name, (long long)layout);
        *sizes[i].size = (int)(option ? option : layout ? layout : sizes[i].otherwise);
    }
    return 0;
}

static int check_trainable(const struct pt_workload *workload, const struct pt_options *options,
                           struct pt_error *error)
{
    int status = pt_model_check_trainable(&workload->model, error);
    if (status)
        pt_error_prefix(error, "%s", options->model);
    return status;
}

struct pt_dtype_option pt_asked_dtype(const struct pt_options *options, const struct pt_spec *spec)
{
    return options->compute.dtype ? options->compute
                                  : (struct pt_dtype_option){spec->dtype, spec->recipe};
}

int pt_workload_check_dtype(const struct pt_options *options, const struct pt_spec *spec,
                            const struct pt_engine *engine, struct pt_error *error)
{
    struct pt_dtype_option asked = pt_asked_dtype(options, spec);
    const char *name = pt_precision_label(asked.dtype, asked.recipe);
    enum pt_dtype own = engine->backend->compute_type;
    if (spec->dtype && (asked.dtype != spec->dtype || asked.recipe != spec->recipe))
        return pt_refuse(error, "--dtype %s conflicts with dtype=%s in the layout; drop one", name,
                         pt_precision_label(spec->dtype, spec->recipe));
    if (!asked.recipe && asked.dtype && asked.dtype != own)
        return pt_refuse(error,
                         "the %s backend computes in %s, not %s; leave the dtype out, or choose "
                         "another --backend",
                         engine->name, pt_dtype_name(own), name);
    if (!asked.recipe)
        return 0;
    struct pt_device_info device = pt_engine_describe(engine);
    char others[64];
    if (device.recipes >> asked.recipe & 1)
        return 0;
    pt_recipes_list(own, device.recipes, others, sizeof others);
    return pt_refuse(error, "the %s cannot compute in %s with this build's libraries; use %s",
                     device.name, name, others);
}

int pt_workload_adapt(struct pt_model *model, const struct pt_options *options,
                      struct pt_lora otherwise, struct pt_error *error)
{
    struct pt_lora lora = otherwise;
    lora.rank = options->lora ? (int)options->lora : lora.rank;
    lora.alpha = options->lora_alpha > 0 ? options->lora_alpha : lora.alpha;
    if (lora.rank && options->lora_targets &&
        pt_lora_find_targets(model, options->lora_targets, &lora.targets, error)) {
        pt_error_prefix(error, "--lora-targets");
        return -1;
    }
    return pt_model_adapt(model, lora, error);
}

int pt_workload_check_lora(const struct pt_model *model, const char *base,
                           const struct pt_options *options, struct pt_error *error)
{
    const char *needs = options->merge            ? "--merge"
                        : options->lora_targets   ? "--lora-targets"
                        : options->lora_alpha > 0 ? "--lora-alpha"
                                                  : NULL;
    if (!model->lora.rank && needs)
        return pt_refuse(error, "%s needs --lora RANK; leave it out otherwise", needs);
    char weights[PATH_MAX], export[PATH_MAX];
    if (model->lora.rank && options->export && realpath(base, weights) &&
        realpath(options->export, export) && !strcmp(weights, export))
        return pt_refuse(error,
                         "--export %s would replace the weights that the adapter and its "
                         "checkpoints need; name another directory",
                         options->export);
    return 0;
}

/* An adapter means nothing without the very weights that it was trained on. */
static int check_adapted(const struct pt_model *model, const struct pt_options *options,
                         const struct pt_spec *spec, struct pt_error *error)
{
    if (spec->lora && spec->lora != model->lora.rank)
        return pt_refuse(error,
                         "the run's LoRA has rank %d, and the layout says lora=%d; drop that",
                         model->lora.rank, spec->lora);
    if (model->lora.rank && !options->dry_run && !options->benchmark &&
        !pt_path_is_directory(options->model))
        return pt_refuse(error,
                         "--lora adapts saved weights, and --model %s starts from scratch; give "
                         "the model's directory",
                         options->model);
    return pt_workload_check_lora(model, options->model, options, error);
}

int pt_workload_resolve(struct pt_workload *workload, const struct pt_model *model,
                        const struct pt_options *options, const struct pt_job *job,
                        const struct pt_engine *engine, struct pt_error *error)
{
    *workload = (struct pt_workload){
        .degrees = job->spec.degrees,
        .zero = job->spec.zero < 0 ? DEFAULT_ZERO : job->spec.zero,
        .shard = job->spec.shard,
        .compact = job->spec.compact,
        .recompute = options->recompute ? options->recompute : job->spec.recompute,
        .full_layers = job->spec.full_layers,
        .schedule = pt_spec_schedule(&job->spec),
        .vpp = pt_spec_vpp(&job->spec),
        .split = job->spec.split,
        .shares = job->spec.shares,
        .document_mask = options->document_mask,
        .dtype = engine->backend->compute_type,
        .recipe = pt_asked_dtype(options, &job->spec).recipe,
    };
    if (model)
        workload->model = *model;
    if (check_layout(options, &job->spec, error) ||
        (!model && pt_model_read(options->model, &workload->model, error)) ||
        (!model && pt_workload_adapt(&workload->model, options,
                                     (struct pt_lora){.rank = job->spec.lora}, error)) ||
        check_adapted(&workload->model, options, &job->spec, error) ||
        check_layout_model(&workload->model, options, job, error) ||
        choose_sizes(workload, options, &job->spec, error) ||
        check_trainable(workload, options, error) ||
        pt_workload_check_dtype(options, &job->spec, engine, error))
        return -1;
    if (options->dropout >= 0)
        pt_model_set_dropout(&workload->model, options->dropout);
    return check_backend_limits(workload, engine, error);
}

struct pt_shared_options pt_workload_shared_options(const struct pt_options *options)
{
    return (struct pt_shared_options){{
        {"--seq", (double)options->seq},
        {"--batch", (double)options->batch},
        {"--mbs", (double)options->mbs},
        {"--steps", (double)options->steps},
        {"--epochs", (double)options->epochs},
        {"--token-type", options->token_width},
        {"--seed", (double)options->seed},
        {"--no-shuffle", options->no_shuffle},
        {"--document-mask", options->document_mask},
        {"--lr", options->lr.peak},
        {"--lr-schedule", options->lr.shape},
        {"--warmup", options->lr.warmup},
        {"--decay-steps", (double)options->lr.decay},
        {"--min-lr", options->lr.floor},
        {"--beta1", options->adamw.beta1},
        {"--beta2", options->adamw.beta2},
        {"--eps", options->adamw.epsilon},
        {"--weight-decay", options->adamw.weight_decay},
        {"--clip", options->adamw.clip},
        {"--aux-loss", options->aux_loss},
        {"--expert-bias-rate", options->expert_bias_rate},
        {"--dropout", options->dropout},
        {"--lora", (double)options->lora},
        {"--merge", options->merge},
        {"--recompute", options->recompute},
        {"--dtype", options->compute.recipe},
        {"--eval-data", options->eval_data != NULL},
        {"--eval-only", options->eval_only},
        {"--eval-every", (double)options->eval_every},
        {"--eval-batches", (double)options->eval_batches},
        {"--checkpoint", options->checkpoint != NULL},
        {"--no-save", options->no_save},
        {"--checkpoint-every", (double)options->checkpoint_every},
        {"--keep-every", (double)options->keep_every},
        {"--resume-from", options->resume_from != NULL},
        {"--skip-batches", (double)options->skip_batches},
        {"--export", options->export != NULL},
        {"--export-dtype", options->export_dtype},
        {"--gradients", options->gradients != NULL},
        {"--self-test", options->self_test},
        {"--benchmark", options->benchmark},
    }};
}
