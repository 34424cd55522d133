#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "worker/train/console.h"
#include "worker/train/resume.h"
#include "worker/train/run.h"
#include "worker/train/workload.h"

/* With nothing to train, --model serves only for its tokenizer, and must be the run's own. */
static int take_companions(const struct pt_options *options, const struct pt_checkpoint *checkpoint,
                           struct pt_companions *companions, struct pt_error *error)
{
    const struct pt_manifest *then = &checkpoint->manifest;
    struct pt_origin given;
    struct pt_error changes;
    int status = pt_origin_read(&given, options->model, error) ||
                         pt_origin_untie_like(&given, checkpoint, error) ||
                         pt_workload_adapt(&given.model, options, checkpoint->model.lora, error) ||
                         pt_origin_compare_configs(&given, checkpoint, &changes, error)
                     ? -1
                     : 0;
    if (!status && *changes.message)
        status = pt_refuse(error, "the config of --model %s differs in %s; leave --model out",
                           options->model, changes.message);
    if (!status && pt_path_is_directory(options->model) &&
        !pt_export_is_own(options->model, options->export, then)) {
        uint64_t now = pt_origin_digest_alone(&checkpoint->model, options->model);
        uint64_t first = pt_origin_first_weights(checkpoint, &given, now);
        /* A run from a directory's config.json may well be given that directory. */
        if (now && now != first && (first || !*then->model_path))
            status =
                pt_refuse(error,
                          "its run did not begin with the weights of --model %s; leave --model "
                          "out, or give that model's own --checkpoint",
                          options->model);
    }
    *companions = given.companions;
    given.companions = (struct pt_companions){0};
    pt_origin_free(&given);
    return status;
}

static int read_origin(const struct pt_options *options, struct pt_checkpoint *checkpoint,
                       struct pt_origin *origin, struct pt_error *error)
{
    const struct pt_manifest *then = &checkpoint->manifest;
    struct pt_companions *companions = &origin->companions, given = {0};
    if (pt_origin_read(origin, checkpoint->path, error))
        return -1;
    bool intact = then->format == 1 || companions->checksum == then->companions_checksum;
    int status = then->format == 1 ? pt_companions_read(companions, then->model_path, error) : 0;
    if (!status && options->model)
        status = take_companions(options, checkpoint, &given, error);
    if (!intact)
        pt_companions_free(companions);
    pt_companions_fill(&given, companions);
    *companions = given;
    if (!status && !intact && companions->checksum != then->companions_checksum) {
        checkpoint->damaged = true;
        return pt_refuse(error, "its tokenizer fails its checksum");
    }
    if (!status && then->format == 1 && !companions->checksum && *then->model_path &&
        !pt_path_is_directory(then->model_path))
        PT_TELL(pt_console_tell,
                "the model came from %s, which is gone, so the export has no tokenizer; give "
                "--model if it has moved",
                then->model_path);
    return status;
}

/* An adapter's export names the weights that it belongs to, and a merge reads them. */
static int take_lora(const struct pt_options *options, const struct pt_checkpoint *checkpoint,
                     struct pt_origin *origin, struct pt_error *error)
{
    origin->merge = options->merge;
    if (!options->model || !realpath(options->model, origin->directory))
        memcpy(origin->directory, checkpoint->manifest.model_path, sizeof origin->directory);
    if (pt_workload_adapt(&origin->model, options, checkpoint->model.lora, error) ||
        pt_model_compare(&origin->model, &checkpoint->model, error))
        return -1;
    return pt_workload_check_lora(&origin->model, origin->directory, options, error);
}

/* The command of a run, less its --data, may still have the rest. */
static int check_settings(const struct pt_options *given, const struct pt_manifest *then,
                          struct pt_error *error)
{
    struct pt_options options = *given;
    struct pt_manifest now = *then;
    struct pt_error change;
    if (given->steps && given->steps != then->position.step)
        return pt_refuse(error, "it is not of --steps %lld; choose a step with --resume-from",
                         (long long)given->steps);
    struct pt_options recorded = pt_default_options;
    if (pt_options_inherit(&recorded, then->settings, error))
        return -1;
    if (given->epochs &&
        (given->epochs != pt_max(recorded.epochs, 1) || then->position.step != then->steps))
        return pt_refuse(error, "it is not the end of --epochs %lld; leave that option out",
                         (long long)given->epochs);
    if (pt_options_inherit(&options, then->settings, error))
        return -1;
    pt_options_record(&options, now.settings);
    if (pt_changes_tell(then, &now, NULL, &change))
        return pt_refuse(error, "%s; leave that option out, or give --data to train",
                         change.message);
    return 0;
}

static int export_checkpoint(const struct pt_options *options, struct pt_checkpoint *checkpoint,
                             const char *path, struct pt_error *error)
{
    struct pt_origin origin = {0};
    bool failed = pt_checkpoint_open(checkpoint, path, error) ||
                  check_settings(options, &checkpoint->manifest, error) ||
                  read_origin(options, checkpoint, &origin, error) ||
                  take_lora(options, checkpoint, &origin, error);
    if (failed && !checkpoint->damaged)
        pt_error_prefix(error, "cannot export the checkpoint %s", path);
    origin.export_dtype = options->export_dtype;
    struct pt_export export = pt_resume_export(options, &origin);
    failed = failed || pt_export_checkpoint(&export, checkpoint, error);
    pt_origin_free(&origin);
    return failed ? -1 : 0;
}

int pt_export_only(const struct pt_options *options, struct pt_error *error)
{
    struct pt_candidates candidates;
    struct pt_checkpoint checkpoint;
    if (options->resume_from
            ? pt_candidates_requested(&candidates, options->checkpoint, options->resume_from, error)
            : pt_candidates_latest(&candidates, options->checkpoint, error))
        return -1;
    const char *source = pt_resume_source(&candidates, options);
    if (pt_candidates_inspect(&candidates, source, &checkpoint, error)) {
        pt_error_prefix(error, "cannot export the checkpoint %s", checkpoint.path);
        return -1;
    }
    for (int i = 0; i < candidates.count; i++) {
        char path[PATH_MAX];
        if (pt_candidates_path(&candidates, source, i, path, error))
            return -1;
        bool failed = export_checkpoint(options, &checkpoint, path, error);
        pt_checkpoint_close(&checkpoint);
        if (!failed || !checkpoint.damaged)
            return failed ? -1 : 0;
        PT_TELL(pt_console_tell, PT_PASSING_OVER, path, error->message);
    }
    return pt_refuse(
        error, "%s holds no sound checkpoint to export; check the path, or restore one", source);
}
