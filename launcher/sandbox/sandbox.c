/* `pentad sandbox`: a private, real Slurm cluster on this machine, while a command runs. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/installation.h"
#include "common/options.h"
#include "launcher/commands.h"
#include "launcher/process.h"
#include "launcher/sandbox/cluster.h"
#include "launcher/sandbox/daemons.h"
#include "launcher/sandbox/isolation.h"
#include "launcher/sandbox/keeper.h"

struct sandbox {
    struct pt_cluster cluster;
    struct pt_cgroups cgroups;
    struct pt_plan_request nodes;
    bool host_network;
    char **command;
};

static int take_nodes(const struct pt_option_value *value, void *member, struct pt_error *error)
{
    struct pt_plan_request *nodes = member;
    if (nodes->group_count == PT_SANDBOX_MAX_NODES)
        return pt_refuse(error, "--nodes is given over %d times; use fewer", PT_SANDBOX_MAX_NODES);
    nodes->groups[nodes->group_count++] = value->text;
    return 0;
}

#define AT(member) PT_OPTION_AT(struct sandbox, member)

static const struct pt_option options[] = {
    {"--nodes", "WHO:WHAT",
     "WHO is a count or a hostlist, WHAT a preset or a capture. May be repeated. Default: n1 to "
     "n4, "
     "with four pretend GPUs each",
     AT(nodes), .take = take_nodes},
    {"--fabric", "FILE",
     "topology.conf, topology.yaml[:NAME] or ibnetdiscover's output. The default nodes are on two "
     "leaf switches",
     AT(nodes.fabric)},
    {"--host-network", NULL, "stay on this machine's network, so that CMD can reach other hosts",
     AT(host_network)},
    {"--node-addresses", NULL,
     "give each node a network namespace, host name and address of its own",
     AT(cluster.node_addresses)},
    {"--cgroups", NULL, "confine each task to its GPUs and CPUs. Needs root and cgroup v1",
     AT(cluster.cgroups)},
};

static const struct pt_syntax syntax = {
    "Usage: pentad sandbox [OPTION]... -- CMD [ARG]...\n"
    "Starts a private Slurm cluster on this machine with the plugin enabled, runs CMD against\n"
    "it, cleans up, and exits as CMD did.\n",
    NULL, options, PT_COUNT(options), .takes_operands = true};

static int check_node_addresses(const struct sandbox *sandbox, struct pt_error *error)
{
    if (sandbox->host_network)
        return pt_refuse(error, "--node-addresses makes a network of its own, and --host-network "
                                "stays on this machine's; give only one");
    if (sandbox->cluster.count > PT_SUBNET_MAX_NODES)
        return pt_refuse(
            error,
            "--node-addresses takes at most %d nodes, not %d; use fewer, or leave the option out",
            PT_SUBNET_MAX_NODES, sandbox->cluster.count);
    return 0;
}

static int read_options(int argc, char **argv, struct sandbox *sandbox, struct pt_error *error)
{
    struct pt_parsed parsed;
    if (pt_parse_options(&syntax, argc, argv, sandbox, &parsed, error))
        return -1;
    sandbox->command = parsed.operands;
    if (!sandbox->command[0])
        return pt_refuse(error, "the sandbox needs a command; try `pentad sandbox -- sinfo`");
    if (pt_cluster_describe(&sandbox->cluster, &sandbox->nodes, error))
        return -1;
    return sandbox->cluster.node_addresses ? check_node_addresses(sandbox, error) : 0;
}

/* So that pentad-train is the one that came with this pentad, however that was started. */
static int add_siblings_to_path(struct pt_error *error)
{
    char directory[PATH_MAX], *joined;
    if (pt_own_path(directory, error))
        return -1;
    *strrchr(directory, '/') = '\0';
    const char *path = getenv("PATH");
    if (asprintf(&joined, "%s:%s", directory, path ? path : "/usr/bin:/bin") < 0)
        return pt_out_of_memory(error);
    int failed = setenv("PATH", joined, 1);
    free(joined);
    return failed ? pt_out_of_memory(error) : 0;
}

/* A plugin built with AddressSanitizer works only in a program that started with its runtime. */
static int preload_sanitizer(struct pt_error *error)
{
#ifdef HAVE_SANITIZERS
    Dl_info runtime;
    if (!dladdr(dlsym(RTLD_DEFAULT, "__asan_init"), &runtime))
        return pt_fail(error, "cannot find AddressSanitizer's library; link pentad to it shared");
    const struct pt_env_variable settings[] = {{"LD_PRELOAD", runtime.dli_fname},
                                               {"ASAN_OPTIONS", "detect_leaks=0"}};
    return pt_set_defaults(settings, PT_COUNT(settings), error);
#else
    (void)error;
    return 0;
#endif
}

static int set_environment(const struct pt_cluster *cluster, struct pt_error *error)
{
    /* What a real cluster has left in the environment means nothing to this one. */
    static const char *const foreign[] = {"SLURM_", "SLURMD_", "SRUN_", "SBATCH_",     "SALLOC_",
                                          "SINFO_", "SQUEUE_", "PMIX_", "PENTAD_SITE_"};
    for (int i = 0; i < PT_COUNT(foreign); i++)
        pt_unset_prefixed(foreign[i]);

    char conf[PATH_MAX], node[PATH_MAX];
    const char *interface = cluster->node_addresses ? PT_SUBNET_INTERFACE : "lo";
    const struct pt_env_variable settings[] = {
        {"SLURM_CONF", pt_cluster_path(cluster, conf, "slurm.conf")},
        {"PENTAD_SITE_NODE", pt_cluster_path(cluster, node, "n/%%n/node")},
        {"PENTAD_SITE_INTERFACE", interface},
        {"PENTAD_BACKEND", "cpu"},
        /* Open MPI's shared memory crashes between nodes that are one machine. */
        {"OMPI_MCA_pml", "ob1"},
        {"OMPI_MCA_btl", "self,tcp"},
        {"OMPI_MCA_btl_tcp_if_include", interface},
    };
    if (pt_set_defaults(settings, PT_COUNT(settings), error) || preload_sanitizer(error))
        return -1;
    return pt_share_machine(pt_cluster_ranks(cluster), error);
}

static void use_one_address(struct sandbox *sandbox)
{
    struct pt_cluster *cluster = &sandbox->cluster;
    if (!sandbox->host_network)
        pt_network_isolate();
    cluster->loopback_only = pt_host_name_is_loopback();
    if (!cluster->loopback_only)
        fputs("pentad: warning: the sandbox shares this machine's network, and the host name is "
              "not 127.0.0.1, so Slurm listens on every interface; its private munge key still "
              "keeps others out\n",
              stderr);
}

static int set_up_network(struct sandbox *sandbox, struct pt_error *error)
{
    struct pt_cluster *cluster = &sandbox->cluster;
    if (!cluster->node_addresses)
        use_one_address(sandbox);
    else if (pt_subnet_make(cluster, error))
        return -1;

    for (int i = 0; i < cluster->count; i++)
        if (pt_network_reserve_port(&cluster->nodes[i].port, error))
            return -1;
    return pt_network_reserve_port(&cluster->controller_port, error);
}

/* The keeper's life. */
static int keep(struct pt_keeper *keeper, struct sandbox *sandbox, struct pt_error *error)
{
    struct pt_cluster *cluster = &sandbox->cluster;
    if (set_up_network(sandbox, error) || set_environment(cluster, error) ||
        pt_slurm_identify(keeper, cluster, error) || pt_sandbox_write_files(cluster, error) ||
        pt_daemons_start(keeper, cluster, &sandbox->cgroups, error))
        return -1;
    return pt_keeper_run(keeper, sandbox->command, error);
}

/* Returns in both the front and the keeper, and whichever does so first has cleaned up. */
static int run_sandbox(struct sandbox *sandbox, struct pt_error *error)
{
    struct pt_keeper keeper;
    if (add_siblings_to_path(error) || pt_check_command(sandbox->command[0], error))
        return -1;
    pt_keeper_hold_signals(&keeper);
    if (pt_cluster_make_directory(&sandbox->cluster, error) ||
        (sandbox->cluster.cgroups &&
         pt_cgroups_make(&sandbox->cgroups, &sandbox->cluster, error)) ||
        pt_keeper_fork(&keeper, error))
        return -1;
    int status = keeper.pid ? pt_keeper_wait(&keeper) : keep(&keeper, sandbox, error);
    pt_end_descendants(&sandbox->cgroups);
    return status;
}

int pt_command_sandbox(int argc, char **argv, struct pt_error *error)
{
    const char *groups[PT_SANDBOX_MAX_NODES];
    struct sandbox sandbox = {.nodes.groups = groups};
    int status = read_options(argc, argv, &sandbox, error);
    if (!status)
        status = run_sandbox(&sandbox, error);
    pt_cgroups_remove(&sandbox.cgroups);
    pt_cluster_free(&sandbox.cluster);
    return status;
}
