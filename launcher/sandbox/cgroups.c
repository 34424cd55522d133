#include "launcher/sandbox/cgroups.h"

#include <errno.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/file.h"
#include "launcher/sandbox/kernel.h"

enum { CPUSET, DEVICES, FREEZER };
static const char *const controllers[PT_CGROUP_CONTROLLERS] = {"cpuset", "devices", "freezer"};

/* Linux keeps this number for local use, so no driver answers to it. */
enum { GPU_MAJOR = 60 };

/* `path` becomes the caller's cgroup, from a line such as "5:devices:/user.slice". */
static bool find_own(const char *controller, char path[PATH_MAX])
{
    char line[PATH_MAX / 2], name[32];
    int start = 0;
    bool found = false;
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file)
        return false;
    while (!found && fgets(line, sizeof line, file))
        found = sscanf(line, "%*[0-9]:%31[^:]:%n", name, &start) == 1 && !strcmp(name, controller);
    fclose(file);
    if (found)
        snprintf(path, PATH_MAX, "/sys/fs/cgroup/%s%.*s", controller,
                 (int)strcspn(line + start, "\n"), line + start);
    return found;
}

/* A new cpuset has no CPUs and no memory, and takes no process until it has both. */
static int inherit(const char *cpuset, const char *setting, struct pt_error *error)
{
    char path[PATH_MAX], value[4096];
    if (pt_path_format(path, error, "%s/../%s", cpuset, setting))
        return -1;
    FILE *file = fopen(path, "r");
    bool known = file && fgets(value, sizeof value, file);
    if (file)
        fclose(file);
    if (pt_path_format(path, error, "%s/%s", cpuset, setting))
        return -1;
    if (!known || !pt_write_setting(path, value))
        return pt_fail(error, "cannot set %s: %s; leave --cgroups out", path, strerror(errno));
    return 0;
}

static int make_group(const char *path, struct pt_error *error)
{
    if (mkdir(path, 0755))
        return pt_refuse(error,
                         "cannot make the cgroup %s: %s; run as root, or leave --cgroups out", path,
                         strerror(errno));
    return 0;
}

static int fill_cpuset(const char *path, struct pt_error *error)
{
    return inherit(path, "cpuset.cpus", error) ? -1 : inherit(path, "cpuset.mems", error);
}

int pt_cgroups_make(struct pt_cgroups *cgroups, const struct pt_cluster *cluster,
                    struct pt_error *error)
{
    for (int i = 0; i < PT_CGROUP_CONTROLLERS; i++) {
        char parent[PATH_MAX], path[PATH_MAX];
        if (!find_own(controllers[i], parent))
            return pt_refuse(error,
                             "--cgroups needs the %s controller of cgroup v1, which this machine "
                             "does not mount; leave the option out",
                             controllers[i]);
        if (pt_path_format(path, error, "%s%s", parent, strrchr(cluster->directory, '/')) ||
            make_group(path, error))
            return -1;
        memcpy(cgroups->paths[i], path, sizeof path);
    }
    return fill_cpuset(cgroups->paths[CPUSET], error);
}

static int join(const struct pt_cgroups *cgroups, int controller, int node, struct pt_error *error)
{
    char group[PATH_MAX], members[PATH_MAX];
    if (pt_path_format(group, error, "%s/node%d", cgroups->paths[controller], node) ||
        pt_path_format(members, error, "%s/cgroup.procs", group) || make_group(group, error) ||
        (controller == CPUSET && fill_cpuset(group, error)))
        return -1;
    if (!pt_write_setting(members, "0"))
        return pt_fail(error, "cannot join the cgroup %s: %s", group, strerror(errno));
    return 0;
}

/* Mounts a file system that only this node sees. */
static bool mount_at(const char *path, const char *type, const char *options)
{
    return (!mkdir(path, 0755) || errno == EEXIST) && !mount(type, path, type, 0, options);
}

static bool mount_controllers(const struct pt_cluster *cluster)
{
    char path[PATH_MAX];
    bool mounted = mount_at(pt_cluster_path(cluster, path, "cgroup"), "tmpfs", NULL);
    for (int i = 0; mounted && i < PT_CGROUP_CONTROLLERS; i++)
        mounted = mount_at(pt_cluster_path(cluster, path, "cgroup/%s", controllers[i]), "cgroup",
                           controllers[i]);
    return mounted;
}

/* On a file system of their own, since the directory's may be mounted nodev. */
static bool make_gpus(const struct pt_cluster *cluster, int count)
{
    char path[PATH_MAX];
    bool made = mount_at(pt_cluster_path(cluster, path, "dev"), "tmpfs", NULL);
    for (int gpu = 0; made && gpu < count; gpu++)
        made = !mknod(pt_cluster_path(cluster, path, "dev/gpu%d", gpu), S_IFCHR | 0666,
                      makedev(GPU_MAJOR, gpu));
    return made;
}

int pt_cgroups_enter(const struct pt_cgroups *cgroups, const struct pt_cluster *cluster, int node,
                     struct pt_error *error)
{
    for (int i = 0; i < PT_CGROUP_CONTROLLERS; i++)
        if (join(cgroups, i, node, error))
            return -1;
    if (unshare(CLONE_NEWCGROUP) || !pt_unshare_mounts() || !mount_controllers(cluster) ||
        !make_gpus(cluster, cluster->nodes[node].gpus))
        return pt_fail(error, "cannot mount a node's cgroups and devices: %s; leave --cgroups out",
                       strerror(errno));
    return 0;
}

static int thaw_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    if (!strcmp(path + place->base, "freezer.state"))
        pt_write_setting(path, "THAWED");
    return 0;
}

void pt_cgroups_thaw(const struct pt_cgroups *cgroups)
{
    if (cgroups->paths[FREEZER][0])
        nftw(cgroups->paths[FREEZER], thaw_entry, 16, FTW_PHYS);
}

void pt_cgroups_remove(const struct pt_cgroups *cgroups)
{
    /* A cgroup's files cannot be removed, and go with it. */
    for (int i = 0; i < PT_CGROUP_CONTROLLERS; i++)
        if (cgroups->paths[i][0])
            pt_remove_tree(cgroups->paths[i]);
}
