#include "worker/checkpoint/candidates.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "worker/checkpoint/directory.h"
#include "worker/checkpoint/manifest.h"

int pt_candidates_path(const struct pt_candidates *candidates, const char *source, int index,
                       char path[PATH_MAX], struct pt_error *error)
{
    int64_t step = candidates->steps[index];
    return step ? pt_directory_committed_path(path, source, step, error)
                : pt_path_format(path, error, "%s", source);
}

static int list(struct pt_candidates *candidates, const char *directory, struct pt_error *error)
{
    struct pt_steps all;
    int status = pt_directory_list(directory, &all, error);
    candidates->count = (int)pt_min(all.count, PT_MOST_CANDIDATES);
    for (int i = 0; i < candidates->count; i++)
        candidates->steps[i] = all.steps[i];
    free(all.steps);
    return status;
}

static int find_manifest(const char *directory, bool *found, struct pt_error *error)
{
    char path[PATH_MAX];
    if (pt_path_format(path, error, "%s/" PT_MANIFEST_FILE, directory))
        return -1;
    *found = pt_path_exists(path);
    return 0;
}

int pt_candidates_latest(struct pt_candidates *candidates, const char *directory,
                         struct pt_error *error)
{
    char index[PATH_MAX];
    bool has_manifest;
    *candidates = (struct pt_candidates){0};
    if (find_manifest(directory, &has_manifest, error) ||
        pt_path_format(index, error, "%s/" PT_INDEX_FILE, directory))
        return -1;
    /* A run would find no step in it, and begin anew there. */
    if (has_manifest && pt_path_exists(index))
        return pt_refuse(
            error,
            "--checkpoint %s is one checkpoint; name the directory above it, or give it "
            "to --resume-from",
            directory);
    return pt_path_exists(directory) ? list(candidates, directory, error) : 0;
}

static int choose_step(struct pt_candidates *candidates, const char *directory, int64_t step,
                       struct pt_error *error)
{
    char path[PATH_MAX], steps[128] = "";
    if (pt_candidates_latest(candidates, directory, error) ||
        pt_directory_committed_path(path, directory, step, error))
        return -1;
    for (int i = 0; i < candidates->count; i++)
        pt_append(steps, sizeof steps, "%s%lld", i ? ", " : "", (long long)candidates->steps[i]);
    if (!pt_path_exists(path))
        return pt_refuse(error, "--resume-from %lld: %s has no such checkpoint; its steps are: %s",
                         (long long)step, directory, *steps ? steps : "none");
    *candidates = (struct pt_candidates){.count = 1, .steps = {step}};
    return 0;
}

int pt_candidates_requested(struct pt_candidates *candidates, const char *directory,
                            const char *resume_from, struct pt_error *error)
{
    int64_t step;
    bool is_one;
    if (directory && pt_parse_integer(resume_from, 1, INT64_MAX, &step))
        return choose_step(candidates, directory, step, error);
    if (find_manifest(resume_from, &is_one, error))
        return -1;
    *candidates = (struct pt_candidates){.elsewhere = true, .count = is_one};
    if (!is_one && list(candidates, resume_from, error))
        return -1;
    if (candidates->count == 0)
        return pt_refuse(
            error,
            "--resume-from %s holds no checkpoint; name a step-N directory, the directory "
            "that has those, or a step of --checkpoint",
            resume_from);
    return 0;
}

int pt_candidates_inspect(struct pt_candidates *candidates, const char *source,
                          struct pt_checkpoint *best, struct pt_error *error)
{
    int count = 0;
    best->damaged = true;
    for (int i = 0; i < candidates->count; i++) {
        char path[PATH_MAX];
        struct pt_manifest other;
        bool newer, stays = true;
        if (pt_candidates_path(candidates, source, i, path, error))
            return -1;
        if (!best->damaged)
            stays = pt_manifest_read(path, &other, &newer, error) ||
                    pt_manifest_leads_to(&other, &best->manifest);
        else if (pt_checkpoint_inspect(best, path, error) && !best->damaged)
            return -1;
        if (stays)
            candidates->steps[count++] = candidates->steps[i];
    }
    candidates->count = count;
    return 0;
}
