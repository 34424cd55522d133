#include "worker/checkpoint/saver.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/disk.h"
#include "worker/checkpoint/export.h"
#include "worker/checkpoint/lookup.h"
#include "worker/parallel/supervisor.h"

enum { DEFAULT_KEEP = 3, SMALL_FILES = 16 << 10 /* bytes */ };

/* On the cpu backend, the snapshot and the tensors share one memory. */
static int check_memory(const struct pt_saver *saver, int64_t training_bytes,
                        struct pt_error *error)
{
    const struct pt_device_api *api = saver->engine->backend->device;
    int64_t snapshot = pt_index_payload(saver->region);
    struct pt_device_info device = pt_engine_describe(saver->engine);
    if (api->allocate_host || training_bytes + snapshot <= device.free_bytes)
        return 0;
    return pt_refuse(error,
                     "rank %d needs %.1f GiB to train and %.1f more to save, and has %.1f; spread "
                     "the model over more nodes, or free some memory",
                     saver->job->rank, (double)training_bytes * 0x1p-30, (double)snapshot * 0x1p-30,
                     (double)device.free_bytes * 0x1p-30);
}

int pt_saver_open(struct pt_saver *saver, const struct pt_workload *workload,
                  int64_t training_bytes, struct pt_error *error)
{
    const struct pt_job *job = saver->job;
    saver->keep = saver->policy.keep ? saver->policy.keep : DEFAULT_KEEP;
    saver->block = malloc(PT_BLOCK_SIZE);
    if (!saver->block)
        return pt_out_of_memory(error);
    if (pt_index_find_region(workload, &job->spec, job->rank, &saver->region, error) ||
        check_memory(saver, training_bytes, error) ||
        pt_engine_allocate_host(saver->engine, pt_index_payload(saver->region),
                                (void **)&saver->snapshot, error))
        return -1;
    return job->rank == 0 ? pt_index_build(workload, &job->spec, &saver->index, error) : 0;
}

void pt_saver_close(struct pt_saver *saver)
{
    if (!saver->job)
        return;
    pt_engine_release_host(saver->engine, saver->snapshot);
    free(saver->block);
    free(saver->index.bytes);
}

/* On rank 0: the bytes of one checkpoint. */
static int64_t checkpoint_bytes(const struct pt_saver *saver)
{
    int64_t bytes = pt_index_size(&saver->index) + pt_lookup_size(&saver->index) +
                    saver->origin->companions.size;
    for (int64_t i = 0; i < saver->index.region_count; i++)
        bytes += pt_region_size(pt_index_payload(pt_index_regions(&saver->index)[i]));
    return bytes + SMALL_FILES;
}

static int write_region(const struct pt_saver *saver, const char *partial, struct pt_error *error)
{
    char path[PATH_MAX];
    struct pt_file file = {0};
    struct pt_region region = {&file, saver->region.offset, pt_index_payload(saver->region),
                               pt_manifest_seed(&saver->manifest, saver->job->rank)};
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

static int commit(struct pt_saver *saver, struct pt_directory *directory, const char *partial,
                  struct pt_error *error)
{
    const struct pt_origin *origin = saver->origin;
    struct pt_manifest *manifest = &saver->manifest;
    int64_t step = manifest->position.step, every = saver->policy.keep_every;
    int64_t index_size = pt_index_size(&saver->index),
            config_size = (int64_t)strlen(origin->config);
    manifest->regions = saver->index.region_count;
    manifest->pieces = saver->index.piece_count;
    manifest->index_checksum = pt_checksum(saver->index.bytes, index_size, 0);
    manifest->config_checksum = pt_checksum(origin->config, config_size, 0);
    manifest->companions_checksum = origin->companions.checksum;
    enum pt_commit_as kind = saver->set_aside             ? PT_COMMIT_SET_ASIDE
                             : every && step % every == 0 ? PT_COMMIT_KEPT
                                                          : PT_COMMIT_ROLLING;
    char *text = NULL;
    bool failed = pt_manifest_format(manifest, &text, error) ||
                  pt_lookup_write(&saver->index, manifest->index_checksum, partial, error) ||
                  pt_disk_write(partial, PT_CONFIG_FILE, origin->config, config_size, error) ||
                  pt_companions_write(&origin->companions, partial, error) ||
                  (saver->set_aside && pt_disk_write(partial, PT_FAULTY_FILE, "", 0, error)) ||
                  pt_disk_write(partial, PT_MANIFEST_FILE, text, strlen(text), error) ||
                  pt_directory_commit(directory, step, kind, error);
    free(text);
    return failed ? -1 : 0;
}

/* It has the same outcome on all ranks. */
static int write_checkpoint(struct pt_saver *saver, struct pt_directory *directory,
                            struct pt_error *error)
{
    struct pt_agreement *all = saver->agreement;
    bool first = saver->job->rank == 0;
    int64_t step = saver->manifest.position.step;
    char partial[PATH_MAX] = "";
    bool failed = pt_directory_partial_path(partial, directory, step, error) ||
                  (first && pt_directory_begin(directory, step, error));
    failed = pt_agree(all, failed, error) ||
             pt_agree(all, write_region(saver, partial, error), error) ||
             pt_agree(all, first && commit(saver, directory, partial, error), error);
    struct pt_error ignored;
    if (failed && first)
        pt_disk_remove(partial, &ignored);
    return failed ? -1 : 0;
}

static void conclude(const struct pt_saver *saver)
{
    struct pt_error error;
    if (saver->failures && !saver->quiet && !saver->set_aside)
        PT_TELL(saver->tell, "%s; training goes on", saver->failure.message);
    if (saver->failures || saver->set_aside)
        return;
    pt_supervisor_tell_saved(saver->manifest.position.step);
    if (pt_directory_prune(saver->directory, saver->manifest.lineage.branch, saver->keep,
                           saver->policy.keep_every, &error))
        saver->tell(&error);
}

static void *writer(void *context)
{
    struct pt_saver *saver = context;
    double began = pt_now();
    bool failed = true;
    struct pt_error unworded = {0};
    saver->set_aside = pt_agree(saver->agreement, saver->distrusts_device, &unworded);
    /* The second attempt is for a directory that was deleted under the first. */
    for (int attempt = 0; attempt < 2 && failed; attempt++)
        failed = write_checkpoint(saver, saver->directory, &saver->failure);
    saver->failures = failed ? saver->failures + 1 : 0;
    saver->culprit = saver->agreement->culprit;
    if (failed)
        pt_error_prefix(&saver->failure, "step %lld was not saved, and earlier checkpoints stand",
                        (long long)saver->manifest.position.step);
    if (saver->job->rank == 0)
        conclude(saver);
    saver->longest = fmax(saver->longest, pt_now() - began);
    return NULL;
}

static int take_snapshot(struct pt_saver *saver, const struct pt_optimizer *optimizer,
                         struct pt_error *error)
{
    const struct pt_replica *replica = optimizer->replica;
    const struct pt_engine *engine = saver->engine;
    float *next = saver->snapshot;
    for (enum pt_state state = 0; state < PT_STATE_COUNT; state++) {
        for (int i = 0; i < replica->parameters->bucket_count; i++) {
            const struct pt_bucket *bucket = &replica->parameters->buckets[i];
            if (bucket->update == PT_FROZEN)
                continue;
            struct pt_extent owned = pt_replica_owned(replica, bucket);
            engine->backend->device->download(engine->device, next,
                                              pt_optimizer_state(optimizer, state, bucket, owned));
            next += owned.count;
        }
    }
    return engine->backend->device->synchronize(engine->device, error);
}

int pt_saver_start(struct pt_saver *saver, const struct pt_optimizer *optimizer,
                   const struct pt_manifest *now, bool quiet, struct pt_error *error)
{
    struct pt_manifest *manifest = &saver->manifest;
    pt_saver_finish(saver);
    if (take_snapshot(saver, optimizer, error))
        return -1;
    *manifest = *now;
    manifest->id = pt_mix64(saver->directory->token + (uint64_t)manifest->position.step);
    saver->quiet = quiet;
    int failure = pthread_create(&saver->writer, NULL, writer, saver);
    if (failure)
        return pt_fail(error,
                       "cannot start the thread that saves: %s; raise the limit on processes",
                       strerror(failure));
    saver->writing = true;
    return 0;
}

void pt_saver_finish(struct pt_saver *saver)
{
    if (saver->writing)
        pthread_join(saver->writer, NULL);
    saver->writing = false;
}

void pt_saver_rescue(struct pt_saver *saver, struct pt_default_directory name,
                     struct pt_error *error)
{
    const struct pt_job *job = saver->job;
    struct pt_directory directory = {0};
    bool failed = job->rank == 0 && pt_default_directory_make(&directory, name, error);
    failed = pt_agree(saver->agreement, failed, error) ||
             pt_directory_share(&directory, &job->rendezvous, "rescue", NULL, error) ||
             write_checkpoint(saver, &directory, error);
    if (failed && job->rank == 0 && *directory.path)
        pt_disk_remove(directory.path, error);
    if (!failed && job->rank == 0)
        PT_TELL(saver->tell, "saved step %lld in %s instead; --resume-from goes on from it",
                (long long)saver->manifest.position.step, directory.path);
    pt_file_close(&directory.lock);
    *error = saver->failure;
    error->status = PT_FAILED;
}

/* The multiples of `every` among the steps that are left. */
static int64_t count_due(const struct pt_manifest *now, int64_t every)
{
    return every ? now->steps / every - now->position.step / every : 0;
}

/* The most checkpoints that there will ever be, beyond the `present` that are deleted in turn. */
static int64_t count_needed(const struct pt_saver *saver, const struct pt_manifest *now,
                            int64_t present)
{
    int64_t every = pt_max(saver->policy.every, 1); /* the clock may pick any */
    int64_t lasting = saver->policy.keep_every, kept = count_due(now, lasting);
    int64_t both =
        lasting ? every / pt_greatest_common_divisor((int)every, (int)lasting) * lasting : 0;
    bool last_apart = now->steps % every && (!lasting || now->steps % lasting);
    int64_t rolling = count_due(now, every) - count_due(now, both) + last_apart;
    return kept + pt_min(rolling, pt_max(saver->keep + 1 - present, 1));
}

int pt_saver_check_space(struct pt_saver *saver, const struct pt_manifest *now,
                         const char *checkpoints, const char *export, struct pt_error *error)
{
    const struct pt_directory *directory = saver->directory;
    char place[PATH_MAX];
    if (now->position.step >= now->steps)
        return 0;
    pt_export_parent(export, place);
    const char *path = checkpoints ? checkpoints : place;
    struct pt_volume volume = pt_disk_volume(path);
    bool shared = export && pt_disk_volume(place).device == volume.device;
    double each = (double)checkpoint_bytes(saver), free = volume.free;
    double beside = shared ? pt_origin_export_bytes(saver->origin) : 0;
    int64_t present = 0;
    if (*directory->path) {
        free += (double)pt_directory_partial_bytes(directory);
        present = pt_directory_count_rolling(directory, now->lineage.branch);
    }

    int64_t wanted = saver->keep, needed = count_needed(saver, now, present);
    bool lenient = !saver->policy.keep && !saver->policy.every;
    while (lenient && saver->keep > 1 && (double)needed * each + beside > free) {
        saver->keep--;
        needed = count_needed(saver, now, present);
    }
    if ((double)needed * each + beside > free)
        return pt_refuse(
            error,
            "the run needs room for %lld checkpoint%s of %s%s, or %s, and %s has %s; "
            "free some space, or give --checkpoint a directory with more%s",
            (long long)needed, needed == 1 ? "" : "s", pt_disk_amount(each).text,
            shared ? " and the export" : "", pt_disk_amount((double)needed * each + beside).text,
            strcmp(path, ".") ? path : "the working directory", pt_disk_amount(free).text,
            needed > 2 ? ", or keep fewer with --keep and --keep-every" : "");
    if (saver->keep < wanted)
        PT_TELL(saver->tell,
                "there is room for only %lld checkpoints of %s, so the run keeps the latest %lld",
                (long long)(needed + present), pt_disk_amount(each).text, (long long)saver->keep);
    return 0;
}
