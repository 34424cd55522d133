#include "worker/checkpoint/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "common/run_record.h"
#include "common/text.h"
#include "worker/checkpoint/export.h"
#include "worker/parallel/agreement.h"

#define COMMITTED "step-%08" PRId64
#define SET_ASIDE "set-aside"
#define KEPT "kept"
#define MARKED "%s-%08" PRId64 "-%016" PRIx64

enum { CLAIM_SIZE = 256, JOB_SIZE = 48 };

/* Steps, the latest first. */
struct steps {
    int64_t *steps;
    int count;
};

/* The lock file's one line, or "": the token, and who has it. Read past any cache of a client. */
static int read_claim(const struct pt_directory *directory, char claim[CLAIM_SIZE],
                      struct pt_error *error)
{
    char path[PATH_MAX];
    if (pt_path_format(path, error, "%s/lock", directory->path))
        return -1;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = descriptor < 0 ? -1 : read(descriptor, claim, CLAIM_SIZE - 1);
    int status = size < 0 && errno != ENOENT ? pt_disk_fail("read", path, error) : 0;
    if (descriptor >= 0)
        close(descriptor);
    claim[size < 0 ? 0 : size] = '\0';
    claim[strcspn(claim, "\n")] = '\0';
    return status;
}

static const char *claimant(const char *claim)
{
    return strlen(claim) > PT_TOKEN_DIGITS ? claim + PT_TOKEN_DIGITS + 1 : "another job";
}

/* "job N, ", or "" outside Slurm. */
static const char *name_job(char text[JOB_SIZE])
{
    const char *job = getenv("SLURM_JOB_ID");
    snprintf(text, JOB_SIZE, job ? "job %.32s, " : "%s", job ? job : "");
    return text;
}

int pt_directory_claim(const struct pt_directory *directory, struct pt_error *error)
{
    char claim[CLAIM_SIZE], job[JOB_SIZE], host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(claim, sizeof claim, "%016" PRIx64 " %sprocess %d on %s\n", directory->token,
             name_job(job), (int)getpid(), host);
    int64_t size = (int64_t)strlen(claim);
    if (pt_file_write(&directory->lock, 0, claim, size, error))
        return -1;
    if (ftruncate(directory->lock.descriptor, size))
        return pt_disk_fail("write", directory->lock.path, error);
    return pt_file_sync(&directory->lock, error);
}

/*
 * The kernel drops the lock when its holder dies, so none is ever stale. Where locks do not work
 * or do not reach other nodes, as on Lustre without the flock option, the claim decides: the
 * later job takes the directory, and the earlier one notices before it changes anything more.
 */
static int take_lock(struct pt_directory *directory, struct pt_error *error)
{
    char lock[PATH_MAX], claim[CLAIM_SIZE], job[JOB_SIZE];
    const char *path = directory->path;
    pt_file_close(&directory->lock);
    if (pt_disk_make_directories(path, "--checkpoint", error) ||
        pt_path_format(lock, error, "%s/lock", path) ||
        pt_file_open(lock, O_RDWR | O_CREAT, &directory->lock, error))
        return -1;
    if (pt_disk_try_lock(&directory->lock) != PT_LOCK_BUSY)
        return 0;
    if (read_claim(directory, claim, error))
        return -1;
    /* A file server keeps a lost node's lock for a while, so a requeued job should try again. */
    bool own = *name_job(job) && !strncmp(claimant(claim), job, strlen(job));
    pt_error_set(error, own ? PT_FAILED : PT_BAD_INPUT,
                 "%s is in use by %s; wait for that to end, or name another --checkpoint", path,
                 claimant(claim));
    return -1;
}

int pt_directory_lock(struct pt_directory *directory, const char *path, struct pt_error *error)
{
    *directory = (struct pt_directory){0};
    if (pt_path_format(directory->path, error, "%s", path) ||
        pt_disk_token(&directory->token, error))
        return -1;
    return take_lock(directory, error);
}

int pt_directory_share(struct pt_directory *directory, const struct pt_rendezvous *peers,
                       const char *key, const char *own_path, struct pt_error *error)
{
    if (pt_broadcast(peers, key, "token", &directory->token, sizeof directory->token, error) ||
        pt_broadcast(peers, key, "path", directory->path, sizeof directory->path, error))
        return -1;
    return own_path ? pt_path_format(directory->path, error, "%s", own_path) : 0;
}

int pt_directory_check_visible(const struct pt_directory *directory, const char *node,
                               struct pt_error *error)
{
    char claim[CLAIM_SIZE];
    if (read_claim(directory, claim, error))
        return -1;
    if (strtoull(claim, NULL, 16) == directory->token)
        return 0;
    return pt_refuse(error,
                     "%s on %s is not the directory that rank 0 has by that name; give "
                     "--checkpoint one that all nodes share",
                     directory->path, node);
}

static int check_claim(struct pt_directory *directory, struct pt_error *error)
{
    char claim[CLAIM_SIZE];
    if (read_claim(directory, claim, error))
        return -1;
    if (!*claim)
        return take_lock(directory, error) ? -1 : pt_directory_claim(directory, error);
    if (strtoull(claim, NULL, 16) != directory->token)
        return pt_refuse(error, "%s has been taken over by %s; give each job its own --checkpoint",
                         directory->path, claimant(claim));
    return 0;
}

static int64_t committed_step(const char *name)
{
    char canonical[NAME_MAX + 1];
    int64_t step;
    const char *dash = strchr(name, '-');
    if (!dash || !pt_parse_integer(dash + 1, 1, INT64_MAX, &step))
        return 0;
    snprintf(canonical, sizeof canonical, COMMITTED, step);
    return strcmp(name, canonical) ? 0 : step;
}

static int is_committed(const struct dirent *entry)
{
    return committed_step(entry->d_name) > 0;
}

static int latest_first(const struct dirent **a, const struct dirent **b)
{
    return committed_step((*a)->d_name) < committed_step((*b)->d_name) ? 1 : -1;
}

static int is_partial(const struct dirent *entry)
{
    int length = 0;
    (void)sscanf(entry->d_name, "partial-%*[0-9]-%*[0-9a-f]%n", &length);
    return length && !entry->d_name[length];
}

static int is_set_aside(const struct dirent *entry)
{
    return !strncmp(entry->d_name, SET_ASIDE "-", sizeof SET_ASIDE);
}

/* The committed checkpoints. The caller frees the list, even if this fails. */
static int list_steps(const char *path, struct steps *list, struct pt_error *error)
{
    struct dirent **entries = NULL;
    *list = (struct steps){0};
    int count = scandir(path, &entries, is_committed, latest_first);
    if (count < 0)
        return pt_refuse(error, "cannot read the directory %s: %s; name a directory of checkpoints",
                         path, strerror(errno));
    list->steps = calloc(count + 1, sizeof *list->steps);
    for (; list->steps && list->count < count; list->count++)
        list->steps[list->count] = committed_step(entries[list->count]->d_name);
    pt_disk_free_entries(entries, count);
    return list->steps ? 0 : pt_out_of_memory(error);
}

static int committed_path(char path[PATH_MAX], const char *directory, int64_t step,
                          struct pt_error *error)
{
    return pt_path_format(path, error, "%s/" COMMITTED, directory, step);
}

static int read_manifest(const char *directory, int64_t step, struct pt_manifest *manifest,
                         struct pt_error *error)
{
    char path[PATH_MAX];
    bool newer;
    if (committed_path(path, directory, step, error))
        return -1;
    return pt_manifest_read(path, manifest, &newer, error);
}

static int marked_path(char path[PATH_MAX], const struct pt_directory *directory, const char *mark,
                       int64_t step, struct pt_error *error)
{
    return pt_path_format(path, error, "%s/" MARKED, directory->path, mark, step, directory->token);
}

int pt_directory_partial_path(char path[PATH_MAX], const struct pt_directory *directory,
                              int64_t step, struct pt_error *error)
{
    return marked_path(path, directory, "partial", step, error);
}

/* Deletes what earlier jobs left partial, and gives the name of one such, or "". */
static int sweep(const struct pt_directory *directory, char name[NAME_MAX + 1],
                 struct pt_error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(directory->path, &entries, is_partial, alphasort), status = 0;
    if (count < 0)
        return pt_disk_fail("read", directory->path, error);
    snprintf(name, NAME_MAX + 1, "%s", count ? entries[count - 1]->d_name : "");
    for (int i = 0; i < count && !status; i++) {
        char path[PATH_MAX];
        status = pt_path_format(path, error, "%s/%s", directory->path, entries[i]->d_name) ||
                 pt_disk_remove(path, error);
    }
    pt_disk_free_entries(entries, count);
    return status ? -1 : 0;
}

int64_t pt_directory_partial_bytes(const struct pt_directory *directory)
{
    struct dirent **entries = NULL;
    int64_t bytes = 0;
    int count = scandir(directory->path, &entries, is_partial, NULL);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        struct pt_error too_long;
        if (!pt_path_format(path, &too_long, "%s/%s", directory->path, entries[i]->d_name))
            bytes += pt_disk_usage(path);
    }
    pt_disk_free_entries(entries, count);
    return bytes;
}

int pt_directory_begin(struct pt_directory *directory, int64_t step, struct pt_error *error)
{
    char partial[PATH_MAX];
    if (check_claim(directory, error) || pt_directory_partial_path(partial, directory, step, error))
        return -1;
    return mkdir(partial, 0777) ? pt_disk_fail("make", partial, error) : 0;
}

int pt_directory_commit(struct pt_directory *directory, int64_t step, enum pt_commit_as kind,
                        struct pt_error *error)
{
    char partial[PATH_MAX], committed[PATH_MAX];
    if (pt_directory_partial_path(partial, directory, step, error) ||
        (kind == PT_COMMIT_SET_ASIDE ? marked_path(committed, directory, SET_ASIDE, step, error)
                                     : committed_path(committed, directory->path, step, error)) ||
        (kind == PT_COMMIT_KEPT && pt_disk_write(partial, KEPT, "", 0, error)) ||
        check_claim(directory, error) || pt_disk_sync_directory(partial, error))
        return -1;
    if (rename(partial, committed))
        return pt_disk_fail("commit", committed, error);
    return pt_disk_sync_directory(directory->path, error);
}

/* Renames a committed checkpoint in one step, so that none is ever half deleted. */
static int withdraw(const struct pt_directory *directory, int64_t step, const char *mark,
                    char marked[PATH_MAX], struct pt_error *error)
{
    char committed[PATH_MAX];
    if (committed_path(committed, directory->path, step, error) ||
        marked_path(marked, directory, mark, step, error))
        return -1;
    return rename(committed, marked) ? pt_disk_fail("rename", committed, error) : 0;
}

/* A link is the user's, and so is whatever cannot be read. */
static bool is_rolling(const struct pt_directory *directory, int64_t step, uint64_t branch)
{
    char path[PATH_MAX], mark[PATH_MAX];
    struct pt_manifest manifest;
    struct pt_error unreadable;
    struct stat status;
    return !committed_path(path, directory->path, step, &unreadable) &&
           !pt_path_format(mark, &unreadable, "%s/" KEPT, path) && !pt_path_exists(mark) &&
           !lstat(path, &status) && S_ISDIR(status.st_mode) &&
           !read_manifest(directory->path, step, &manifest, &unreadable) && manifest.format > 1 &&
           manifest.lineage.branch == branch;
}

static int mark_kept(const struct pt_directory *directory, int64_t step, struct pt_error *error)
{
    char path[PATH_MAX];
    if (committed_path(path, directory->path, step, error))
        return -1;
    return pt_disk_write(path, KEPT, "", 0, error);
}

int64_t pt_directory_count_rolling(const struct pt_directory *directory, uint64_t branch)
{
    struct steps list;
    struct pt_error unreadable;
    int64_t count = 0;
    list_steps(directory->path, &list, &unreadable);
    for (int i = 0; i < list.count; i++)
        count += is_rolling(directory, list.steps[i], branch);
    free(list.steps);
    return count;
}

int pt_directory_prune(const struct pt_directory *directory, uint64_t branch, int64_t keep,
                       int64_t every, struct pt_error *error)
{
    struct steps list;
    bool failed = list_steps(directory->path, &list, error);
    for (int i = 0; i < list.count && !failed; i++) {
        char path[PATH_MAX];
        int64_t step = list.steps[i];
        if (!is_rolling(directory, step, branch))
            continue;
        if (every && step % every == 0)
            failed = mark_kept(directory, step, error);
        else if (i >= keep)
            failed =
                withdraw(directory, step, "partial", path, error) || pt_disk_remove(path, error);
    }
    free(list.steps);
    return failed ? -1 : 0;
}

bool pt_directory_went_back_to(const struct pt_directory *directory,
                               const struct pt_manifest *manifest)
{
    struct dirent **entries = NULL;
    bool found = false, newer;
    int count = scandir(directory->path, &entries, is_set_aside, NULL);
    for (int i = 0; i < count && !found; i++) {
        char path[PATH_MAX], mark[PATH_MAX];
        struct pt_manifest other;
        struct pt_error unreadable;
        found = !pt_path_format(path, &unreadable, "%s/%s", directory->path, entries[i]->d_name) &&
                !pt_path_format(mark, &unreadable, "%s/" PT_FAULTY_FILE, path) &&
                !pt_path_exists(mark) && !pt_manifest_read(path, &other, &newer, &unreadable) &&
                other.position.step > manifest->position.step &&
                pt_manifest_leads_to(manifest, &other);
    }
    pt_disk_free_entries(entries, count);
    return found;
}

/* Sets aside all after `step`, and counts them. */
static int set_aside(const struct pt_directory *directory, int64_t step, int *count,
                     struct pt_error *error)
{
    struct steps list;
    char marked[PATH_MAX];
    bool failed = list_steps(directory->path, &list, error);
    for (*count = 0; !failed && *count < list.count && list.steps[*count] > step; ++*count)
        failed = withdraw(directory, list.steps[*count], SET_ASIDE, marked, error);
    free(list.steps);
    return failed ? -1 : pt_disk_sync_directory(directory->path, error);
}

int pt_directory_tidy(const struct pt_directory *directory, int64_t step,
                      const struct pt_manifest *parent, void (*tell)(const struct pt_error *note),
                      struct pt_error *error)
{
    char partial[NAME_MAX + 1] = "";
    int later = 0;
    if (sweep(directory, partial, error) ||
        (parent && is_rolling(directory, parent->position.step, parent->lineage.branch) &&
         mark_kept(directory, parent->position.step, error)) ||
        set_aside(directory, step, &later, error))
        return -1;
    if (*partial)
        PT_TELL(tell, "removed %s/%s, which an earlier job left unfinished", directory->path,
                partial);
    if (later)
        PT_TELL(tell, "%d later checkpoint%s now named %s/set-aside-*", later,
                later == 1 ? " is" : "s are", directory->path);
    return 0;
}

void pt_directory_remove_if_empty(const struct pt_directory *directory)
{
    struct steps list = {0};
    struct pt_error unreadable;
    if (directory->lock.path && !list_steps(directory->path, &list, &unreadable) &&
        list.count == 0 && !unlink(directory->lock.path))
        rmdir(directory->path);
    free(list.steps);
}

/* 0 if it is not set. */
static int64_t slurm_number(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number;
    return text && pt_parse_integer(text, 1, INT64_MAX, &number) ? number : 0;
}

static int name_stem(char stem[PATH_MAX], struct pt_default_directory name, struct pt_error *error)
{
    char parent[PATH_MAX], last[64];
    int64_t id = slurm_number("SLURM_JOB_ID");
    time_t now = time(NULL);
    struct tm local;
    if (id)
        snprintf(last, sizeof last, "pentad-%" PRId64 "-%08" PRIx32, id, name.command);
    else
        strftime(last, sizeof last, "pentad-%Y%m%d-%H%M%S", localtime_r(&now, &local));
    pt_export_parent(name.export, parent);
    return strcmp(parent, ".") ? pt_path_format(stem, error, "%s/%s", parent, last)
                               : pt_path_format(stem, error, "%s", last);
}

static int number_path(char path[PATH_MAX], const char *stem, int number, struct pt_error *error)
{
    return number == 1 ? pt_path_format(path, error, "%s", stem)
                       : pt_path_format(path, error, "%s-%d", stem, number);
}

static bool is_finished(const char *directory)
{
    struct steps list;
    struct pt_manifest manifest;
    struct pt_error unreadable;
    bool finished = !list_steps(directory, &list, &unreadable) && list.count > 0 &&
                    !read_manifest(directory, list.steps[0], &manifest, &unreadable) &&
                    manifest.position.step == manifest.steps;
    free(list.steps);
    return finished;
}

int pt_default_directory_find(struct pt_directory *directory, struct pt_default_directory name,
                              struct pt_error *error)
{
    char stem[PATH_MAX], path[PATH_MAX], latest[PATH_MAX] = "";
    *directory = (struct pt_directory){0};
    if (!slurm_number("SLURM_JOB_ID"))
        return 0;
    if (name_stem(stem, name, error))
        return -1;
    for (int number = 1; !number_path(path, stem, number, error) && pt_path_is_directory(path);
         number++)
        memcpy(latest, path, sizeof latest);
    if (!*latest)
        return 0;
    if (slurm_number("SLURM_RESTART_COUNT") || slurm_number(PT_RESTARTS_VARIABLE))
        return pt_directory_lock(directory, latest, error);
    /* Within one start of a job, a command that has finished or still runs is being repeated. */
    if (is_finished(latest) || pt_directory_lock(directory, latest, error)) {
        pt_file_close(&directory->lock);
        *directory = (struct pt_directory){0};
    }
    return 0;
}

int pt_default_directory_make(struct pt_directory *directory, struct pt_default_directory name,
                              struct pt_error *error)
{
    char stem[PATH_MAX], path[PATH_MAX];
    if (name_stem(stem, name, error))
        return -1;
    for (int number = 1; !number_path(path, stem, number, error); number++) {
        if (!mkdir(path, 0777)) {
            /* It holds the same weights. */
            if (name.export && pt_path_is_directory(name.export))
                pt_disk_copy_permissions(name.export, path);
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

int pt_candidates_path(const struct pt_candidates *candidates, const char *source, int index,
                       char path[PATH_MAX], struct pt_error *error)
{
    int64_t step = candidates->steps[index];
    return step ? committed_path(path, source, step, error)
                : pt_path_format(path, error, "%s", source);
}

static int list(struct pt_candidates *candidates, const char *directory, struct pt_error *error)
{
    struct steps all;
    int status = list_steps(directory, &all, error);
    candidates->count = (int)pt_min(all.count, PT_MOST_CANDIDATES);
    for (int i = 0; i < candidates->count; i++)
        candidates->steps[i] = all.steps[i];
    free(all.steps);
    return status;
}

int pt_candidates_latest(struct pt_candidates *candidates, const char *directory,
                         struct pt_error *error)
{
    char path[PATH_MAX];
    *candidates = (struct pt_candidates){0};
    /* A run would find no step in it, and begin anew there. */
    if (pt_disk_has(directory, PT_MANIFEST_FILE, path) &&
        pt_disk_has(directory, PT_INDEX_FILE, path))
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
        committed_path(path, directory, step, error))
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
    char path[PATH_MAX];
    if (directory && pt_parse_integer(resume_from, 1, INT64_MAX, &step))
        return choose_step(candidates, directory, step, error);
    bool is_one = pt_disk_has(resume_from, PT_MANIFEST_FILE, path);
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
