#include "worker/checkpoint/export.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "worker/checkpoint/candidates.h"
#include "worker/checkpoint/export_files.h"
#include "worker/checkpoint/export_folder.h"
#include "worker/checkpoint/origin.h"
#include "worker/checkpoint/reader.h"

enum {
    DEFAULT_FILE_MEGABYTES = 5000,
    WINDOW = 1 << 22, /* elements read from a checkpoint at a time */
};

struct draft {
    const struct pt_options *options;
    const struct pt_model *model;
    const char *config;    /* as for --model */
    char origin[PATH_MAX]; /* where the tokenizer's files are, or "" */
    struct pt_export_folder folder;
    struct pt_output output;
};

/* The partial folder, with all that does not depend on the weights. */
static int begin(struct draft *draft, struct pt_error *error)
{
    const char *partial = draft->folder.partial;
    char *config = NULL;
    bool failed = pt_export_folder_begin(&draft->folder, draft->options->export, error) ||
                  pt_origin_read_config(draft->config, &config, error) ||
                  pt_export_write_config(config, draft->model, partial, error) ||
                  pt_export_copy_companions(draft->origin, partial, error);
    free(config);
    return failed ? -1 : 0;
}

static int plan(struct draft *draft, struct pt_error *error)
{
    int64_t megabytes = draft->options->export_shard;
    if (pt_output_plan(&draft->output, draft->model,
                       (megabytes ? megabytes : DEFAULT_FILE_MEGABYTES) * 1000000, error))
        return -1;
    return pt_export_name_weights(&draft->output, draft->folder.partial, error);
}

static int create(struct draft *draft, struct pt_error *error)
{
    bool failed = begin(draft, error) || plan(draft, error) ||
                  pt_output_create(&draft->output, error) ||
                  pt_export_write_index(&draft->output, draft->folder.partial, error);
    return failed ? -1 : 0;
}

/*
 * Stores the weights that this process has written. After a failure it frees their space, unless
 * other ranks still write: they would then fail too, and might be heard first.
 */
static int end_writing(struct draft *draft, bool failed, bool alone, struct pt_error *error)
{
    int status = pt_output_close(&draft->output, failed ? -1 : 0, error);
    if (status && alone)
        pt_export_folder_abandon(&draft->folder);
    return status;
}

static int commit(const struct draft *draft, int64_t step,
                  void (*tell)(const struct pt_error *note), struct pt_error *error)
{
    if (pt_export_folder_commit(&draft->folder, step, error))
        return -1;
    PT_TELL(tell, "exported the weights after step %lld to %s", (long long)step,
            draft->options->export);
    return 0;
}

static void describe(struct draft *draft, const struct pt_trainer *trainer)
{
    *draft = (struct draft){.options = trainer->options,
                            .model = &trainer->shard.job.model,
                            .config = trainer->options->model};
    pt_origin_folder(trainer->options->model, draft->origin);
}

int pt_export_check(const struct pt_trainer *trainer, struct pt_error *error)
{
    struct draft draft;
    describe(&draft, trainer);
    int status = begin(&draft, error);
    pt_export_folder_abandon(&draft.folder);
    return status;
}

/* Rank 0 makes the files, and the others learn where. */
static int meet(struct draft *draft, const struct pt_job *job, struct pt_error *error)
{
    _Static_assert(PATH_MAX <= PT_STORE_MAX_VALUE, "a path is one value");
    char *partial = draft->folder.partial;
    if (job->rank == 0)
        return create(draft, error) ? -1
                                    : pt_store_put(job->store, "export", partial, PATH_MAX, error);
    return pt_store_get(job->store, "export", partial, PATH_MAX, error) ? -1 : plan(draft, error);
}

int pt_export_trained(const struct pt_trainer *trainer, void (*tell)(const struct pt_error *note),
                      struct pt_error *error)
{
    const struct pt_job *job = trainer->job;
    struct draft draft;
    describe(&draft, trainer);
    bool failed =
        meet(&draft, job, error) ||
        pt_output_write_owned(&draft.output, &trainer->replica, &trainer->optimizer, error);
    if (end_writing(&draft, failed, job->spec.world == 1, error) ||
        pt_store_barrier(job->store, error))
        return -1;
    return job->rank == 0 ? commit(&draft, trainer->position.step, tell, error) : 0;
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

static int open_checkpoint(struct pt_checkpoint *checkpoint, const char *path, const char *model,
                           struct pt_error *error)
{
    struct pt_model expected;
    bool failed = pt_checkpoint_open(checkpoint, path, error) ||
                  (model && (pt_model_read(model, &expected, error) ||
                             pt_model_compare(&expected, &checkpoint->model, error)));
    if (failed && !checkpoint->damaged)
        pt_error_prefix(error, "cannot export the checkpoint %s", path);
    return failed ? -1 : 0;
}

static int export_checkpoint(const struct pt_options *options, struct pt_checkpoint *checkpoint,
                             void (*tell)(const struct pt_error *note), struct pt_error *error)
{
    struct draft draft = {
        .options = options, .model = &checkpoint->model, .config = checkpoint->path};
    const char *recorded = checkpoint->manifest.model_path;
    if (options->model)
        pt_origin_folder(options->model, draft.origin);
    if (!*draft.origin)
        pt_origin_folder(recorded, draft.origin);

    struct transfer transfer = {checkpoint, &draft.output};
    checkpoint->reading = PT_STATE_MASTER;
    bool failed =
        create(&draft, error) || pt_checkpoint_each(checkpoint, transfer_tensor, &transfer, error);
    if (end_writing(&draft, failed, true, error))
        return -1;
    if (*recorded && !*draft.origin)
        PT_TELL(tell,
                "the model came from %s, which is gone, so the export has no tokenizer; give "
                "--model if it has moved",
                recorded);
    return commit(&draft, checkpoint->manifest.position.step, tell, error);
}

int pt_export_stored(const struct pt_options *options, void (*tell)(const struct pt_error *note),
                     struct pt_error *error)
{
    struct pt_candidates candidates;
    if (options->resume_from ? pt_candidates_requested(&candidates, options, error)
                             : pt_candidates_latest(&candidates, options, error))
        return -1;
    for (int i = 0; i < candidates.count; i++) {
        char path[PATH_MAX];
        struct pt_checkpoint checkpoint;
        if (pt_candidates_path(&candidates, options, i, path, error))
            return -1;
        bool failed = open_checkpoint(&checkpoint, path, options->model, error) ||
                      export_checkpoint(options, &checkpoint, tell, error);
        pt_checkpoint_close(&checkpoint);
        if (!failed || !checkpoint.damaged)
            return failed ? -1 : 0;
        PT_TELL(tell, PT_PASSING_OVER, path, error->message);
    }
    return pt_refuse(error,
                     "%s holds no sound checkpoint to export; check the path, or restore one",
                     pt_candidates_source(&candidates, options));
}
