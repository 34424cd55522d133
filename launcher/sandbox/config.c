#include "launcher/sandbox/config.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/installation.h"
#include "common/text.h"
#include "launcher/process.h"
#include "launcher/sandbox/network.h"

#ifdef HAVE_PMIX
#define SPEAKS_PMIX true
#else
#define SPEAKS_PMIX false
#endif

static const char fixed_settings[] = "ClusterName=sandbox\n"
                                     "AuthType=auth/munge\n"
                                     "MailProg=/bin/true\n"
                                     "MpiDefault=none\n"
                                     "SelectType=select/cons_tres\n"
                                     "SelectTypeParameters=CR_CPU\n"
                                     /* Only backfill starts a heterogeneous job. */
                                     "SchedulerParameters=batch_sched_delay=0,sched_interval=1,"
                                     "bf_interval=1,bf_max_time=30\n"
                                     "SlurmdParameters=config_overrides\n"
                                     "GresTypes=gpu\n"
                                     "ReturnToService=2\n"
                                     "KillWait=5\n"
                                     "MessageTimeout=30\n";

static const char lax_settings[] = "ProctrackType=proctrack/linuxproc\n"
                                   "TaskPlugin=task/none\n";

/*
 * Slurm folds a node's CPUs onto the machine's. It binds tasks to them only when asked, since it
 * fails a step whose tasks it cannot give real cores each.
 */
static const char confining_settings[] = "ProctrackType=proctrack/cgroup\n"
                                         "TaskPlugin=task/cgroup,task/affinity\n"
                                         "TaskPluginParam=None\n";

/* Each slurmd needs its own of these; PMIx keeps a node's files in TmpFS. */
static const char *const directory_settings[][2] = {
    {"AuthInfo=socket", "munge.socket"},  {"PlugStackConfig", "plugstack.conf"},
    {"StateSaveLocation", "state"},       {"SlurmctldPidFile", "slurmctld.pid"},
    {"SlurmdSpoolDir", "n/%n"},           {"SlurmdPidFile", "n/%n/slurmd.pid"},
    {"SlurmdLogFile", "n/%n/slurmd.log"}, {"TmpFS", "n/%n"},
};

static const char *address_of(const struct pt_cluster *cluster, int node,
                              char text[INET_ADDRSTRLEN])
{
    return cluster->node_addresses ? pt_subnet_address(node, text) : "127.0.0.1";
}

static void write_slurm_conf(FILE *out, const struct pt_cluster *cluster)
{
    char host[HOST_NAME_MAX + 1] = "localhost", address[INET_ADDRSTRLEN];
    gethostname(host, sizeof host);
    host[strcspn(host, ".")] = '\0';

    fputs(fixed_settings, out);
    fputs(cluster->cgroups ? confining_settings : lax_settings, out);
    for (int i = 0; i < PT_COUNT(directory_settings); i++)
        fprintf(out, "%s=%s/%s\n", directory_settings[i][0], cluster->directory,
                directory_settings[i][1]);
    fprintf(out, "SlurmctldHost=%s(%s)\nSlurmctldPort=%d\n", host,
            address_of(cluster, PT_SUBNET_LOGIN, address), cluster->controller_port);
    fprintf(out, "SlurmUser=%u\nSlurmdUser=%u\n", getuid(), getuid());
    if (cluster->loopback_only)
        fputs("CommunicationParameters=NoInAddrAny,NoCtldInAddrAny\n", out);
    if (cluster->fabric == PT_SANDBOX_TWO_LEAVES || cluster->fabric == PT_SANDBOX_TREE)
        fputs("TopologyPlugin=topology/tree\n", out);

    for (int i = 0; i < cluster->count; i++) {
        const struct pt_pretend_node *node = &cluster->nodes[i];
        fprintf(out,
                "NodeName=%s NodeHostname=%s NodeAddr=%s Port=%d CPUs=%d "
                "RealMemory=2097152",
                node->name, cluster->node_addresses ? node->name : "localhost",
                address_of(cluster, i, address), node->port, node->cpus);
        if (node->gpus)
            fprintf(out, " Gres=gpu:%d", node->gpus);
        fputc('\n', out);
    }
    fputs("PartitionName=sandbox Nodes=ALL Default=YES State=UP\n", out);
}

static void write_gres_conf(FILE *out, const struct pt_cluster *cluster)
{
    for (int i = 0; i < cluster->count; i++)
        for (int gpu = 0; gpu < cluster->nodes[i].gpus; gpu++)
            fprintf(out, "NodeName=%s Name=gpu File=%s/dev/gpu%d\n", cluster->nodes[i].name,
                    cluster->directory, gpu);
}

/*
 * slurmd loads a cgroup plugin even where nothing uses one. Left to choose, it stops where
 * none is mounted, and on cgroup v2 wants a scope from systemd. The v1 plugin asks for nothing, but
 * is deprecated in later releases, which can do without.
 */
static void write_cgroup_conf(FILE *out, const struct pt_cluster *cluster)
{
    if (cluster->cgroups) {
        fprintf(out,
                "CgroupPlugin=cgroup/v1\nCgroupMountpoint=%s/cgroup\n"
                "ConstrainDevices=yes\nConstrainCores=yes\n",
                cluster->directory);
        return;
    }
    bool can_disable = cluster->slurm.release >= PT_SLURM_RELEASE(24, 5);
    fprintf(out, "CgroupPlugin=%s\n", can_disable ? "disabled" : "cgroup/v1");
}

static void write_topology_conf(FILE *out, const struct pt_cluster *cluster)
{
    if (cluster->fabric == PT_SANDBOX_TWO_LEAVES)
        fputs("SwitchName=leaf0 Nodes=n[1,3]\n"
              "SwitchName=leaf1 Nodes=n[2,4]\n"
              "SwitchName=spine Switches=leaf[0-1]\n",
              out);
    else if (cluster->fabric == PT_SANDBOX_TREE)
        pt_fabric_write_tree(cluster->tree, out);
}

/* Through links in the directory, because this file cannot hold a path with a space. */
static void write_plugstack_conf(FILE *out, const struct pt_cluster *cluster)
{
    fprintf(out, "optional %s/pentad.so launcher=%s/pentad exchange=%s node=%s/n/%%n/node",
            cluster->directory, cluster->directory,
            SPEAKS_PMIX && cluster->slurm.has_pmix ? "pmix" : "auto", cluster->directory);
    if (!cluster->node_addresses)
        fputs(" interface=lo", out);
    if (cluster->fabric == PT_SANDBOX_OTHER_FABRIC)
        fprintf(out, " fabric=%s/fabric%s", cluster->directory, cluster->topology);
    fputc('\n', out);
}

static int write_key(const struct pt_cluster *cluster, struct pt_error *error)
{
    char path[PATH_MAX], key[128];
    int fd = open(pt_cluster_path(cluster, path, "munge.key"), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return pt_cluster_cannot_make(path, error);
    bool written =
        getrandom(key, sizeof key, 0) == sizeof key && write(fd, key, sizeof key) == sizeof key;
    return close(fd) || !written ? pt_cluster_cannot_make(path, error) : 0;
}

static int link_to(const char *target, const char *path, struct pt_error *error)
{
    return symlink(target, path) && errno != EEXIST ? pt_cluster_cannot_make(path, error) : 0;
}

/* A staged or moved installation finds its own plugin, not one at the configured place. */
static int link_installation(const struct pt_cluster *cluster, struct pt_error *error)
{
    char program[PATH_MAX], plugin[PATH_MAX], path[PATH_MAX];
    if (pt_own_path(program, error))
        return -1;
    pt_relocate(PT_BINDIR, PT_PKGLIBDIR "/pentad.so", plugin);
    const char *found = access(plugin, R_OK) ? PT_PKGLIBDIR "/pentad.so" : plugin;
    if (access(found, R_OK))
        return pt_fail(error,
                       "the plugin %s is missing; configure pentad --with-slurm, and run "
                       "the installed program",
                       found);
    if (link_to(found, pt_cluster_path(cluster, path, "pentad.so"), error))
        return -1;
    return link_to(program, pt_cluster_path(cluster, path, "pentad"), error);
}

static int make_nodes(const struct pt_cluster *cluster, struct pt_error *error)
{
    char path[PATH_MAX];
    if (mkdir(pt_cluster_path(cluster, path, "n"), 0755) ||
        mkdir(pt_cluster_path(cluster, path, "dev"), 0755))
        return pt_cluster_cannot_make(path, error);
    for (int i = 0; i < cluster->count; i++) {
        const struct pt_pretend_node *node = &cluster->nodes[i];
        if (mkdir(pt_cluster_path(cluster, path, "n/%s", node->name), 0755))
            return pt_cluster_cannot_make(path, error);
        if (link_to(node->what, pt_cluster_path(cluster, path, "n/%s/node", node->name), error))
            return -1;
        /* Slurm wants a device for each GPU, and any will do. --cgroups mounts real ones here. */
        for (int gpu = 0; gpu < node->gpus; gpu++)
            if (link_to("/dev/null", pt_cluster_path(cluster, path, "dev/gpu%d", gpu), error))
                return -1;
    }
    return 0;
}

int pt_sandbox_write_files(const struct pt_cluster *cluster, struct pt_error *error)
{
    static const struct {
        const char *name;
        void (*write)(FILE *out, const struct pt_cluster *cluster);
    } files[] = {
        {"slurm.conf", write_slurm_conf},         {"cgroup.conf", write_cgroup_conf},
        {"gres.conf", write_gres_conf},           {"topology.conf", write_topology_conf},
        {"plugstack.conf", write_plugstack_conf},
    };
    char path[PATH_MAX];
    for (int i = 0; i < PT_COUNT(files); i++) {
        FILE *out = fopen(pt_cluster_path(cluster, path, "%s", files[i].name), "w");
        if (!out)
            return pt_cluster_cannot_make(path, error);
        files[i].write(out, cluster);
        if (fclose(out))
            return pt_cluster_cannot_make(path, error);
    }
    if (cluster->fabric_file[0] &&
        link_to(cluster->fabric_file, pt_cluster_path(cluster, path, "fabric"), error))
        return -1;
    if (write_key(cluster, error) || link_installation(cluster, error))
        return -1;
    return make_nodes(cluster, error);
}
