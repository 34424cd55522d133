#include "worker/tools/dry_run/dry_run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "worker/tools/dry_run/recorder.h"
#include "worker/tools/dry_run/report.h"
#include "worker/tools/dry_run/timeline.h"

/* Refuses what could change only the values that a step computes. */
static int check_options(const struct pt_options *given, struct pt_error *error)
{
    const struct pt_options usual = pt_default_options;
    const struct {
        const char *name;
        bool said;
    } options[] = {
        {"--steps", given->steps > 1},
        {"--seed", given->seed != usual.seed && !given->data},
        {"--no-shuffle", given->no_shuffle && !given->data},
        {"--lr", given->rate.peak != usual.rate.peak},
        {"--lr-schedule", given->rate.shape != usual.rate.shape},
        {"--warmup", given->rate.warmup != usual.rate.warmup},
        {"--decay-steps", given->rate.decay != usual.rate.decay},
        {"--min-lr", given->rate.floor != usual.rate.floor},
        {"--beta1", given->adamw.beta1 != usual.adamw.beta1},
        {"--beta2", given->adamw.beta2 != usual.adamw.beta2},
        {"--eps", given->adamw.epsilon != usual.adamw.epsilon},
        {"--weight-decay", given->adamw.weight_decay != usual.adamw.weight_decay},
        {"--clip", given->adamw.clip != usual.adamw.clip},
        {"--aux-loss", given->aux_loss != usual.aux_loss},
    };
    for (int i = 0; i < PT_COUNT(options); i++)
        if (options[i].said)
            return pt_refuse(error,
                             "%s would change nothing, since --dry-run rehearses one step and "
                             "computes no values; leave it out",
                             options[i].name);
    return 0;
}

static int read_layout(const struct pt_options *options, struct pt_job *job, struct pt_error *error)
{
    const char *text = options->layout ? options->layout : getenv("PENTAD_LAYOUT");
    const char *model = options->layout || !text ? NULL : getenv("PENTAD_LAYOUT_MODEL");
    struct pt_spec *spec = &job->spec;
    *job = (struct pt_job){.local.local_size = 1, .layout_model = model && *model ? model : NULL};
    if (pt_spec_parse(text ? text : "", spec, error))
        return -1;
    if (spec->per_node)
        return pt_refuse(error, "pentad-train runs one task per GPU; leave per-node out");
    if (spec->automatic)
        return pt_refuse(error, "auto leaves the degrees open; give the layout that pentad plan "
                                "prints for it");
    /* pt_spec_parse() has refused degrees whose product is too large. */
    struct pt_degrees degrees = spec->degrees;
    degrees.dp = degrees.dp ? degrees.dp : 1;
    if (!pt_spec_resolve(spec, spec->world ? spec->world : pt_world_size(&degrees), error))
        return 0;
    if (!spec->world)
        pt_error_prefix(error, "dp is 1 unless dp= or world= is given");
    return -1;
}

static int choose_backend(struct pt_rehearsal *rehearsal, struct pt_error *error)
{
    const struct pt_options *options = rehearsal->options;
    enum pt_dtype dtype = options->dtype ? options->dtype : rehearsal->job.spec.dtype;
    rehearsal->backend = options->backend ? options->backend : dtype == PT_FP32 ? "cpu" : "cuda";
    if (!pt_recorder_backend(rehearsal->backend))
        return pt_refuse(error, "--dry-run cannot stand in for --backend %s; use cuda or cpu",
                         rehearsal->backend);
    return 0;
}

/* Each task of a launched job would do the same work, and write the same file. */
static bool is_further_task(const struct pt_options *options)
{
    const char *rank = getenv("RANK");
    return !options->layout && getenv("PENTAD_LAYOUT") && rank && *rank && strcmp(rank, "0") != 0;
}

static int rehearse(struct pt_rehearsal *rehearsal, struct pt_error *error)
{
    const struct pt_options *options = rehearsal->options;
    if (pt_rehearsal_record(rehearsal, error) ||
        (options->timeline ? pt_timeline_write(options->timeline, rehearsal, error)
                           : pt_rehearsal_replay(rehearsal, NULL, error)))
        return -1;
    if (!options->json)
        pt_rehearsal_print(rehearsal, stdout);
    else if (pt_rehearsal_print_json(rehearsal, stdout, error))
        return -1;
    if (fflush(stdout) || ferror(stdout))
        return pt_fail(error, "cannot write the report: %s; send it elsewhere", strerror(errno));
    return 0;
}

int pt_dry_run(const struct pt_options *options, struct pt_error *error)
{
    struct pt_rehearsal rehearsal = {.options = options};
    if (is_further_task(options))
        return 0;
    if (read_layout(options, &rehearsal.job, error)) {
        pt_error_prefix(error, options->layout ? "--layout" : "PENTAD_LAYOUT");
        return -1;
    }
    if (check_options(options, error) || choose_backend(&rehearsal, error) ||
        (options->timeline && pt_timeline_check(options->timeline, error)))
        return -1;
    int status = rehearse(&rehearsal, error);
    pt_rehearsal_free(&rehearsal);
    return status;
}
