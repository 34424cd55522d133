#include "worker/checkpoint/default_directory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "common/text.h"
#include "worker/checkpoint/disk.h"
#include "worker/checkpoint/export_directory.h"
#include "worker/checkpoint/reader.h"

/* 0 if it is not set. */
static int64_t slurm_number(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number;
    return text && pt_parse_integer(text, 1, INT64_MAX, &number) ? number : 0;
}

void pt_default_directory_parent(const struct pt_options *options, char parent[PATH_MAX])
{
    if (options->export)
        pt_export_directory_parent(options->export, parent);
    else
        snprintf(parent, PATH_MAX, ".");
}

/* Of the layout, only what changes the mathematics: a requeued job may have other nodes. */
static uint32_t hash_command(const struct pt_options *options, const struct pt_job *job)
{
    uint64_t hash = (uint64_t)job->spec.seq << 32 | (uint32_t)job->spec.batch;
    for (char *const *word = options->words; *word; word++)
        hash = pt_checksum(*word, (int64_t)strlen(*word), hash);
    return (uint32_t)hash;
}

static int name_stem(char stem[PATH_MAX], const struct pt_options *options,
                     const struct pt_job *job, struct pt_error *error)
{
    char parent[PATH_MAX], name[64];
    int64_t id = slurm_number("SLURM_JOB_ID");
    time_t now = time(NULL);
    struct tm local;
    if (id)
        snprintf(name, sizeof name, "pentad-%" PRId64 "-%08" PRIx32, id,
                 hash_command(options, job));
    else
        strftime(name, sizeof name, "pentad-%Y%m%d-%H%M%S", localtime_r(&now, &local));
    pt_default_directory_parent(options, parent);
    return strcmp(parent, ".") ? pt_path_format(stem, error, "%s/%s", parent, name)
                               : pt_path_format(stem, error, "%s", name);
}

static int number_path(char path[PATH_MAX], const char *stem, int number, struct pt_error *error)
{
    return number == 1 ? pt_path_format(path, error, "%s", stem)
                       : pt_path_format(path, error, "%s-%d", stem, number);
}

static bool is_finished(const char *directory)
{
    struct pt_steps list;
    struct pt_manifest manifest;
    struct pt_error unreadable;
    bool finished = !pt_directory_list(directory, &list, &unreadable) && list.count > 0 &&
                    !pt_directory_read_manifest(directory, list.steps[0], &manifest, &unreadable) &&
                    manifest.position.step == manifest.steps;
    free(list.steps);
    return finished;
}

int pt_default_directory_find(struct pt_directory *directory, const struct pt_options *options,
                              const struct pt_job *job, struct pt_error *error)
{
    char stem[PATH_MAX], path[PATH_MAX], latest[PATH_MAX] = "";
    *directory = (struct pt_directory){0};
    if (!slurm_number("SLURM_JOB_ID"))
        return 0;
    if (name_stem(stem, options, job, error))
        return -1;
    for (int number = 1; !number_path(path, stem, number, error) && pt_path_is_directory(path);
         number++)
        memcpy(latest, path, sizeof latest);
    if (!*latest)
        return 0;
    if (slurm_number("SLURM_RESTART_COUNT"))
        return pt_directory_lock(directory, latest, error);
    /* Within one start of a job, a command that has finished or still runs is being repeated. */
    if (is_finished(latest) || pt_directory_lock(directory, latest, error)) {
        pt_directory_close(directory);
        *directory = (struct pt_directory){0};
    }
    return 0;
}

int pt_default_directory_make(struct pt_directory *directory, const struct pt_options *options,
                              const struct pt_job *job, struct pt_error *error)
{
    char stem[PATH_MAX], path[PATH_MAX];
    if (name_stem(stem, options, job, error))
        return -1;
    for (int number = 1; !number_path(path, stem, number, error); number++) {
        if (!mkdir(path, 0777)) {
            /* It holds the same weights. */
            if (options->export && pt_path_is_directory(options->export))
                pt_disk_copy_permissions(options->export, path);
            return pt_directory_lock(directory, path, error);
        }
        if (errno != EEXIST)
            return pt_refuse(error,
                             "cannot make %s for the checkpoints: %s; give --checkpoint a "
                             "writable directory",
                             path, strerror(errno));
    }
    return -1;
}
