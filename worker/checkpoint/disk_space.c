#include "worker/checkpoint/disk_space.h"

#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/arithmetic.h"
#include "worker/checkpoint/blocks.h"
#include "worker/checkpoint/directory.h"
#include "worker/checkpoint/export_directory.h"

struct volume {
    dev_t device;
    double free; /* bytes; infinite if the file system does not say */
};

/* The path need not exist yet. */
static struct volume volume_of(const char *path)
{
    char copy[PATH_MAX], *there = copy;
    struct stat status;
    struct statvfs space;
    snprintf(copy, sizeof copy, "%s", path);
    while (!pt_path_exists(there) && strcmp(there, ".") != 0)
        there = dirname(there);
    if (stat(there, &status) || statvfs(there, &space) || space.f_blocks == 0)
        return (struct volume){.free = INFINITY};
    return (struct volume){status.st_dev, (double)space.f_bavail * (double)space.f_frsize};
}

struct amount {
    char text[32];
};

static struct amount amount(double bytes)
{
    static const char *const units[] = {"kB", "MB", "GB", "TB", "PB"};
    int unit = 0;
    for (bytes /= 1000; bytes >= 999.5 && unit < PT_COUNT(units) - 1; unit++)
        bytes /= 1000;
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, "%.3g %s", bytes, units[unit]);
    return amount;
}

static struct volume export_volume(const char *export)
{
    char parent[PATH_MAX];
    pt_export_directory_parent(export, parent);
    return volume_of(parent);
}

static double export_bytes(const struct pt_origin *origin)
{
    return (double)pt_model_parameter_count(&origin->model) * sizeof(float) +
           (double)origin->companions.size;
}

int pt_disk_space_check_export(const char *export, const struct pt_origin *origin,
                               struct pt_error *error)
{
    double free = export_volume(export).free, needed = export_bytes(origin);
    if (needed <= free)
        return 0;
    return pt_refuse(error,
                     "the export takes %s, and there is room for %s at %s; free some space, or "
                     "name another --export",
                     amount(needed).text, amount(free).text, export);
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

int pt_disk_space_check(struct pt_saver *saver, const struct pt_manifest *now,
                        const char *checkpoints, const char *export, struct pt_error *error)
{
    const struct pt_directory *directory = saver->directory;
    char place[PATH_MAX];
    if (now->position.step >= now->steps)
        return 0;
    pt_default_directory_parent(export, place);
    const char *path = checkpoints ? checkpoints : place;
    struct volume volume = volume_of(path);
    bool shared = export && export_volume(export).device == volume.device;
    double each = (double)pt_saver_size(saver), free = volume.free;
    double beside = shared ? export_bytes(saver->origin) : 0;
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
        return pt_refuse(error,
                         "the run needs room for %lld checkpoint%s of %s%s, or %s, and %s has %s; "
                         "free some space, or give --checkpoint a directory with more%s",
                         (long long)needed, needed == 1 ? "" : "s", amount(each).text,
                         shared ? " and the export" : "",
                         amount((double)needed * each + beside).text,
                         strcmp(path, ".") ? path : "the working directory", amount(free).text,
                         needed > 2 ? ", or keep fewer with --keep and --keep-every" : "");
    if (saver->keep < wanted)
        PT_TELL(saver->tell,
                "there is room for only %lld checkpoints of %s, so the run keeps the latest %lld",
                (long long)(needed + present), amount(each).text, (long long)saver->keep);
    return 0;
}
