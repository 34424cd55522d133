#include "worker/checkpoint/saver.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "worker/checkpoint/blocks.h"
#include "worker/checkpoint/disk.h"
#include "worker/checkpoint/origin.h"

enum { DEFAULT_KEEP = 3 };

void pt_saver_describe(const struct pt_trainer *trainer, struct pt_manifest *manifest)
{
    const struct pt_options *options = trainer->options;
    struct pt_dataset_info data = pt_dataset_describe(trainer->dataset);
    *manifest = (struct pt_manifest){
        .position = trainer->position,
        .seq = trainer->shard.job.seq,
        .batch = trainer->shard.job.batch,
        .seed = options->seed,
        .shuffle = !options->no_shuffle,
        .data_identity = data.identity,
        .data_tokens = data.tokens,
        .document_mask = trainer->shard.job.document_mask,
        .skipped_batches = options->skip_batches,
    };
    if (options->resume_from)
        snprintf(manifest->resumed_from, sizeof manifest->resumed_from, "%s", options->resume_from);
    pt_origin_folder(options->model, manifest->model_path);
    pt_spec_format(&trainer->job->spec, manifest->layout);
}

static int prepare_small_files(struct pt_saver *saver, struct pt_error *error)
{
    const struct pt_trainer *trainer = saver->trainer;
    struct pt_manifest *manifest = &saver->manifest;
    if (pt_origin_read_config(trainer->options->model, &saver->config, error) ||
        pt_index_build(&trainer->shard.job, &trainer->job->spec, &saver->index, error))
        return -1;
    manifest->regions = saver->index.region_count;
    manifest->pieces = saver->index.piece_count;
    manifest->index_checksum = pt_checksum(saver->index.bytes, pt_index_size(&saver->index), 0);
    manifest->config_checksum = pt_checksum(saver->config, (int64_t)strlen(saver->config), 0);
    return 0;
}

int pt_saver_open(struct pt_saver *saver, const struct pt_trainer *trainer,
                  const struct pt_folder *folder, struct pt_error *error)
{
    const struct pt_job *job = trainer->job;
    *saver =
        (struct pt_saver){.trainer = trainer, .folder = folder, .block = malloc(PT_BLOCK_SIZE)};
    if (!saver->block)
        return pt_out_of_memory(error);
    pt_saver_describe(trainer, &saver->manifest);
    if (pt_index_find_region(&trainer->shard.job, &job->spec, job->rank, &saver->region, error) ||
        pt_engine_allocate_host(trainer->engine, pt_index_payload(saver->region),
                                (void **)&saver->snapshot, error))
        return -1;
    return job->rank == 0 ? prepare_small_files(saver, error) : 0;
}

void pt_saver_close(struct pt_saver *saver)
{
    if (!saver->trainer)
        return;
    pt_engine_release_host(saver->trainer->engine, saver->snapshot);
    free(saver->block);
    free(saver->config);
    free(saver->index.bytes);
}

static int write_region(const struct pt_saver *saver, const char *partial, struct pt_error *error)
{
    char path[PATH_MAX];
    struct pt_file file = {0};
    struct pt_region region = {&file, saver->region.offset, pt_index_payload(saver->region),
                               pt_manifest_seed(&saver->manifest, saver->trainer->job->rank)};
    bool failed =
        pt_path_format(path, error, "%s/" PT_DATA_FILE, partial, (long long)saver->region.file) ||
        pt_file_open(path, O_WRONLY | O_CREAT, &file, error) ||
        pt_region_write(&region, saver->snapshot, saver->block, error) ||
        pt_file_sync(&file, error);
    /* It will not be read again, and the page cache counts against the job's memory. */
    if (!failed)
        posix_fadvise(file.descriptor, region.offset, pt_region_size(region.bytes),
                      POSIX_FADV_DONTNEED);
    pt_file_close(&file);
    return failed ? -1 : 0;
}

static int commit(const struct pt_saver *saver, const char *partial, struct pt_error *error)
{
    const struct pt_options *options = saver->trainer->options;
    char *manifest = NULL;
    bool failed =
        pt_manifest_format(&saver->manifest, &manifest, error) ||
        pt_disk_write(partial, PT_INDEX_FILE, saver->index.bytes, pt_index_size(&saver->index),
                      error) ||
        pt_disk_write(partial, PT_CONFIG_FILE, saver->config, strlen(saver->config), error) ||
        pt_disk_write(partial, PT_MANIFEST_FILE, manifest, strlen(manifest), error) ||
        pt_folder_commit(saver->folder, saver->manifest.position.step, error) ||
        pt_folder_prune(saver->folder, options->keep ? options->keep : DEFAULT_KEEP,
                        options->keep_every, error);
    free(manifest);
    return failed ? -1 : 0;
}

static int write_checkpoint(const struct pt_saver *saver, struct pt_error *error)
{
    const struct pt_job *job = saver->trainer->job;
    int64_t step = saver->manifest.position.step;
    char partial[PATH_MAX];
    if (pt_folder_partial_path(partial, saver->folder, step, error) ||
        (job->rank == 0 && pt_folder_begin(saver->folder, step, error)) ||
        pt_store_barrier(job->store, error) || write_region(saver, partial, error) ||
        pt_store_barrier(job->store, error))
        return -1;
    return job->rank == 0 ? commit(saver, partial, error) : 0;
}

static void *writer(void *context)
{
    struct pt_saver *saver = context;
    double began = pt_now();
    saver->status = write_checkpoint(saver, &saver->failure);
    saver->longest = fmax(saver->longest, pt_now() - began);
    if (saver->status) {
        saver->failure.status = PT_FAILED;
        pt_error_prefix(&saver->failure, "step %lld was not saved, and earlier checkpoints stand",
                        (long long)saver->manifest.position.step);
        pt_store_abort(saver->trainer->job->store, &saver->failure);
    }
    return NULL;
}

static int take_snapshot(struct pt_saver *saver, struct pt_error *error)
{
    const struct pt_trainer *trainer = saver->trainer;
    const struct pt_engine *engine = trainer->engine;
    float *next = saver->snapshot;
    for (enum pt_state state = 0; state < PT_STATE_COUNT; state++) {
        for (int i = 0; i < trainer->parameters.bucket_count; i++) {
            const struct pt_bucket *bucket = &trainer->parameters.buckets[i];
            struct pt_extent owned = pt_replica_owned(&trainer->replica, bucket);
            engine->backend->device->download(
                engine->device, next,
                pt_optimizer_state(&trainer->optimizer, state, bucket, owned));
            next += owned.count;
        }
    }
    return engine->backend->device->synchronize(engine->device, error);
}

int pt_saver_start(struct pt_saver *saver, struct pt_error *error)
{
    if (pt_saver_finish(saver, error) || take_snapshot(saver, error))
        return -1;
    saver->manifest.position = saver->trainer->position;
    saver->manifest.id = pt_mix64(saver->folder->token + (uint64_t)saver->manifest.position.step);
    int failure = pthread_create(&saver->writer, NULL, writer, saver);
    if (failure)
        return pt_fail(error,
                       "cannot start the thread that saves: %s; raise the limit on processes",
                       strerror(failure));
    saver->writing = true;
    return 0;
}

int pt_saver_finish(struct pt_saver *saver, struct pt_error *error)
{
    if (saver->writing)
        pthread_join(saver->writer, NULL);
    saver->writing = false;
    if (saver->status)
        *error = saver->failure;
    return saver->status;
}
