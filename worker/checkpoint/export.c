#include "worker/checkpoint/export.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "worker/checkpoint/changes.h"
#include "worker/checkpoint/disk.h"
#include "worker/checkpoint/export_directory.h"
#include "worker/checkpoint/export_files.h"
#include "worker/checkpoint/identity.h"
#include "worker/checkpoint/room.h"

enum {
    DEFAULT_FILE_MEGABYTES = 5000,
    WINDOW = 1 << 22, /* elements read from a checkpoint at a time */
};

struct draft {
    const struct pt_options *options;
    const struct pt_origin *origin;
    struct pt_export_directory directory;
    struct pt_output output;
};

static struct draft describe(const struct pt_options *options, const struct pt_origin *origin,
                             const struct pt_manifest *manifest, const char *checkpoints)
{
    struct pt_receipt receipt = {
        .step = manifest->position.step,
        .run = manifest->lineage.run,
        .owner = pt_lineage_owner(&manifest->lineage, checkpoints),
    };
    if (manifest->format > 1)
        receipt.bytes = manifest->byte_sources ? PT_BYTES_YES : PT_BYTES_NO;
    return (struct draft){.options = options,
                          .origin = origin,
                          .directory = {.given = options->export, .receipt = receipt}};
}

/* The partial directory, with all that does not depend on the weights. */
static int begin(struct draft *draft, struct pt_error *error)
{
    const struct pt_origin *origin = draft->origin;
    const char *partial = draft->directory.partial;
    bool failed = pt_export_directory_begin(&draft->directory, error) ||
                  pt_export_write_config(origin->config, &origin->model, partial, error) ||
                  pt_companions_write(&origin->companions, partial, error) ||
                  pt_export_adapt_tokenizer(partial, error);
    return failed ? -1 : 0;
}

static int plan(struct draft *draft, struct pt_error *error)
{
    int64_t megabytes = draft->options->export_shard;
    if (pt_output_plan(&draft->output, &draft->origin->model,
                       (megabytes ? megabytes : DEFAULT_FILE_MEGABYTES) * 1000000, error))
        return -1;
    return pt_export_name_weights(&draft->output, draft->directory.partial, error);
}

static int create(struct draft *draft, struct pt_error *error)
{
    bool failed = begin(draft, error) || plan(draft, error) ||
                  pt_output_create(&draft->output, error) ||
                  pt_export_write_index(&draft->output, draft->directory.partial, error);
    return failed ? -1 : 0;
}

static int commit(const struct draft *draft, void (*tell)(const struct pt_error *note),
                  struct pt_error *error)
{
    if (pt_export_directory_commit(&draft->directory, tell, error))
        return -1;
    PT_TELL(tell, "exported the weights after step %lld to %s",
            (long long)draft->directory.receipt.step, draft->options->export);
    return 0;
}

/* It would be set aside with the rest, or be in the way of a job that is requeued. */
static int check_outside(const struct draft *draft, const char *option, const char *given,
                         struct pt_error *error)
{
    const char *export = draft->directory.path;
    char path[PATH_MAX];
    if (!given)
        return 0;
    if (pt_disk_resolve(given, path, error))
        return -1;
    size_t length = strlen(export);
    if (strncmp(path, export, length) != 0 || (path[length] && path[length] != '/'))
        return 0;
    return pt_refuse(error, "%s %s lies in --export %s; give the export a directory of its own",
                     option, given, draft->options->export);
}

/* Before any work is done for it. What has arrived `since` an earlier job checked is dealt with
 * later. */
static int check(struct draft *draft, bool since, struct pt_error *error)
{
    const struct pt_options *options = draft->options;
    bool failed = pt_room_check_export(options->export, draft->origin, error) ||
                  begin(draft, error) ||
                  check_outside(draft, "--checkpoint", options->checkpoint, error) ||
                  check_outside(draft, "--metrics", options->metrics, error) ||
                  (!since && pt_export_directory_check(&draft->directory, error));
    pt_export_directory_abandon(&draft->directory);
    return failed ? -1 : 0;
}

static struct draft describe_trained(const struct pt_resume *resume)
{
    struct pt_manifest manifest;
    pt_resume_describe(resume, &manifest);
    return describe(resume->options, &resume->origin, &manifest, resume->options->checkpoint);
}

int pt_export_check(const struct pt_resume *resume, struct pt_error *error)
{
    struct draft draft = describe_trained(resume);
    struct pt_manifest now;
    pt_resume_describe(resume, &now);
    bool again = !resume->then.damaged && resume->then.manifest.export == now.export &&
                 resume->then.manifest.lineage.run == now.lineage.run;
    return check(&draft, again && pt_path_is_directory(resume->options->export), error);
}

int pt_export_trained(const struct pt_resume *resume, struct pt_agreement *agreement,
                      struct pt_error *error)
{
    const struct pt_trainer *trainer = resume->trainer;
    bool first = trainer->job->rank == 0;
    struct draft draft = describe_trained(resume);
    bool failed =
        pt_agree(agreement, first && create(&draft, error), error) ||
        pt_share(trainer->job, "export", draft.directory.partial, PATH_MAX, error) ||
        (!first && plan(&draft, error)) ||
        pt_output_write_owned(&draft.output, &trainer->replica, &trainer->optimizer, error);
    if (pt_agree(agreement, pt_output_close(&draft.output, failed ? -1 : 0, error), error)) {
        if (first)
            pt_export_directory_abandon(&draft.directory);
        return -1;
    }
    return pt_agree(agreement, first && commit(&draft, resume->tell, error), error);
}

struct transfer {
    struct pt_checkpoint *from;
    struct pt_output *to;
};

static int transfer_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    const struct transfer *transfer = context;
    struct pt_shape shape = pt_canonical_shape(&transfer->from->model, tensor);
    int64_t rows = pt_min(pt_max(WINDOW / shape.cols, 1), shape.rows);
    float *values = malloc(rows * shape.cols * sizeof *values);
    if (!values)
        return pt_out_of_memory(error);
    bool failed = false;
    for (int64_t first = 0; first < shape.rows && !failed; first += rows) {
        struct pt_segment piece = {.tensor = tensor,
                                   .first_row = first,
                                   .rows = pt_min(rows, shape.rows - first),
                                   .cols = shape.cols};
        failed = pt_checkpoint_read(transfer->from, &piece, values, error) ||
                 pt_output_write(transfer->to, &piece, values, error);
    }
    free(values);
    return failed ? -1 : 0;
}

/* With nothing to train, --model serves only for its tokenizer, and must be the run's own. */
static int take_companions(const struct pt_options *options, const struct pt_checkpoint *checkpoint,
                           struct pt_companions *companions, struct pt_error *error)
{
    const struct pt_manifest *then = &checkpoint->manifest;
    struct pt_origin given;
    struct pt_error changes;
    int status = pt_origin_read(&given, options->model, error) ||
                         pt_identity_compare_configs(&given, checkpoint, &changes, error)
                     ? -1
                     : 0;
    if (!status && *changes.message)
        status = pt_refuse(error, "the config of --model %s differs in %s; leave --model out",
                           options->model, changes.message);
    if (!status && pt_path_is_directory(options->model) &&
        !pt_identity_is_in_place(options, then)) {
        uint64_t now = pt_identity_digest_alone(&checkpoint->model, options->model);
        uint64_t first = pt_identity_first_weights(checkpoint, &given, now);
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
                       struct pt_origin *origin, void (*tell)(const struct pt_error *note),
                       struct pt_error *error)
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
        PT_TELL(tell,
                "the model came from %s, which is gone, so the export has no tokenizer; give "
                "--model if it has moved",
                then->model_path);
    return status;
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
    if (pt_options_inherit(&options, then->settings, error))
        return -1;
    pt_options_record(&options, now.settings);
    if (pt_changes_tell(then, &now, NULL, &change))
        return pt_refuse(error, "%s; leave that option out, or give --data to train",
                         change.message);
    return 0;
}

static int write_stored(const struct pt_options *options, struct pt_checkpoint *checkpoint,
                        const struct pt_origin *origin, void (*tell)(const struct pt_error *note),
                        struct pt_error *error)
{
    char above[PATH_MAX];
    if (pt_path_format(above, error, "%s/..", checkpoint->path))
        return -1;
    struct draft draft = describe(options, origin, &checkpoint->manifest, above);
    struct transfer transfer = {checkpoint, &draft.output};
    checkpoint->reading = PT_STATE_MASTER;
    bool failed = check(&draft, false, error) || create(&draft, error) ||
                  pt_checkpoint_each(checkpoint, transfer_tensor, &transfer, error);
    if (!pt_output_close(&draft.output, failed ? -1 : 0, error))
        return commit(&draft, tell, error);
    pt_export_directory_abandon(&draft.directory);
    return -1;
}

static int export_checkpoint(const struct pt_options *options, struct pt_checkpoint *checkpoint,
                             const char *path, void (*tell)(const struct pt_error *note),
                             struct pt_error *error)
{
    struct pt_origin origin = {0};
    bool failed = pt_checkpoint_open(checkpoint, path, error) ||
                  check_settings(options, &checkpoint->manifest, error) ||
                  read_origin(options, checkpoint, &origin, tell, error);
    if (failed && !checkpoint->damaged)
        pt_error_prefix(error, "cannot export the checkpoint %s", path);
    failed = failed || write_stored(options, checkpoint, &origin, tell, error);
    pt_origin_free(&origin);
    return failed ? -1 : 0;
}

int pt_export_stored(const struct pt_options *options, void (*tell)(const struct pt_error *note),
                     struct pt_error *error)
{
    struct pt_candidates candidates;
    struct pt_checkpoint checkpoint;
    if (options->resume_from ? pt_candidates_requested(&candidates, options, error)
                             : pt_candidates_latest(&candidates, options, error))
        return -1;
    if (pt_candidates_inspect(&candidates, options, &checkpoint, error)) {
        pt_error_prefix(error, "cannot export the checkpoint %s", checkpoint.path);
        return -1;
    }
    for (int i = 0; i < candidates.count; i++) {
        char path[PATH_MAX];
        if (pt_candidates_path(&candidates, options, i, path, error))
            return -1;
        bool failed = export_checkpoint(options, &checkpoint, path, tell, error);
        pt_checkpoint_close(&checkpoint);
        if (!failed || !checkpoint.damaged)
            return failed ? -1 : 0;
        PT_TELL(tell, PT_PASSING_OVER, path, error->message);
    }
    return pt_refuse(error,
                     "%s holds no sound checkpoint to export; check the path, or restore one",
                     pt_candidates_source(&candidates, options));
}
