#include "launcher/launch/job_topology.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/subprocess.h"
#include "launcher/launch/fabric_paths.h"
#include "launcher/process.h"

#define PARTITION "SLURM_JOB_PARTITION"
#define NAME_IT "name one in plugstack.conf, with fabric=FILE:NAME"

enum { PART_OF_TIMEOUT = 4 }; /* that each question may take, while the other nodes wait */

/* Under mpirun, Slurm's step is that of its daemons, if there is one. */
static const char *nodes_of_step(void)
{
    return getenv(getenv("OMPI_COMM_WORLD_SIZE") ? "SLURM_JOB_NODELIST" : "SLURM_STEP_NODELIST");
}

bool pt_job_topology_matters(const struct pt_request *request)
{
    const char *conf = getenv("SLURM_CONF"), *slash = conf ? strrchr(conf, '/') : NULL;
    if (!nodes_of_step() || !getenv(PARTITION))
        return false;
    if (request->fabric)
        return pt_fabric_count_topologies(request->fabric) > 1;
    char file[PATH_MAX];
    struct pt_error too_long;
    return slash &&
           !pt_path_format(file, &too_long, "%.*s/topology.yaml", (int)(slash - conf), conf) &&
           pt_path_exists(file) && pt_fabric_count_topologies(file) != 1;
}

static int become_scontrol(const void *words)
{
    unsetenv("SLURM_CLUSTERS");
    unsetenv("SLURM_TOPO_LEN"); /* which cuts lines short */
    execv(*(char *const *)words, words);
    return PT_FAILED;
}

/* Under --export=NONE there is no PATH, and the system's may be of another release. */
static bool find_scontrol(char program[PATH_MAX])
{
    return (!getenv("PATH") && pt_find_program(PT_SLURM_BINDIR "/scontrol", NULL, program)) ||
           pt_find_program("scontrol", PT_SLURM_BINDIR, program);
}

/* `name` may be NULL. The caller frees the text, even after a failure. */
static int show(const struct pt_request *request, const char *what, const char *name, char **text,
                struct pt_error *error)
{
    char program[PATH_MAX];
    const char *const words[] = {program, "--all", "--oneliner", "show", what, name, NULL};
    struct pt_subprocess child = {
        .function = become_scontrol,
        .context = words,
        .stderr_mode = PT_STDERR_TEE,
        .timeout = (int)pt_max(1, pt_request_timeout(request) / PART_OF_TIMEOUT)};
    struct pt_subprocess_result result;
    if (!find_scontrol(program))
        return pt_fail(error, "scontrol, which tells the job's topology, is not in PATH; add it, "
                              "or " NAME_IT);
    int status = pt_subprocess_call(&child, &result, error);
    *text = result.output;
    if (status || (result.exit_status == 0 && (result.size || !result.errors[0])))
        return status;
    return pt_fail(error, "`scontrol show %s` %s; see that it works on the nodes, or " NAME_IT,
                   what, result.exit_status ? result.ending : "failed");
}

/* Writes "" for the cluster's default. False if `shown` lacks the partition. */
static bool find_topology(const char *shown, const char *partition, char name[PT_HOST_NAME_SIZE])
{
    static const char key[] = " Topology=";
    char start[PT_HOST_NAME_SIZE + sizeof "PartitionName= "];
    snprintf(start, sizeof start, "PartitionName=%.*s ", PT_HOST_NAME_SIZE, partition);
    const char *line = strstr(shown, start);
    if (!line)
        return false;
    const char *value = memmem(line, strcspn(line, "\n"), key, strlen(key));
    value = value ? value + strlen(key) : "";
    snprintf(name, PT_HOST_NAME_SIZE, "%.*s", (int)strcspn(value, " \n"), value);
    return true;
}

/*
 * The components of a heterogeneous job may be in several partitions, which must agree. Their
 * variables end in _HET_GROUP_N, or only in _PACK_GROUP_N where srun has allocated.
 */
static int choose_topology(const char *shown, char name[PT_HOST_NAME_SIZE], struct pt_error *error)
{
    const char *first = NULL;
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!equals || strncmp(*entry, PARTITION, strlen(PARTITION)) != 0)
            continue;
        const char *partition = equals + 1;
        char other[PT_HOST_NAME_SIZE];
        if (!find_topology(shown, partition, first ? other : name))
            return pt_fail(error,
                           "scontrol does not show the partition %.40s, and so not its "
                           "topology; " NAME_IT,
                           partition);
        if (first && strcmp(name, other) != 0)
            return pt_fail(
                error, "the job's partitions %.40s and %.40s have different topologies; " NAME_IT,
                first, partition);
        first = first ? first : partition;
    }
    return 0;
}

/* slurmctld also knows the nodes that have joined a topology since the file was written. */
static int read_topology(const struct pt_request *request, const char *name,
                         struct pt_fabric **fabric, struct pt_error *error)
{
    char source[PATH_MAX], *shown = NULL;
    if (request->fabric)
        return pt_path_format(source, error, "%s:%s", request->fabric, name)
                   ? -1
                   : pt_fabric_read(source, fabric, error);
    snprintf(source, sizeof source, "scontrol show topology %s", name);
    int status = show(request, "topology", name, &shown, error);
    if (!status && !*shown)
        status = pt_fail(error,
                         "the partition's topology, %.40s, is flat; if the nodes are under "
                         "several switches, give it one that says so",
                         name);
    if (!status)
        status = pt_fabric_read_shown(shown, source, fabric, error);
    free(shown);
    return status;
}

int pt_job_topology_learn(const struct pt_request *request, struct pt_job_topology *topology,
                          struct pt_error *error)
{
    char *partitions = NULL, name[PT_HOST_NAME_SIZE] = "";
    struct pt_fabric *fabric = NULL;
    struct pt_error why;
    bool unknown = show(request, "partition", NULL, &partitions, &why) ||
                   choose_topology(partitions, name, &why) ||
                   (*name && read_topology(request, name, &fabric, &why));
    free(partitions);
    if (unknown) {
        topology->unknown = why;
        return 0;
    }
    if (!*name && request->fabric && pt_fabric_read(request->fabric, &fabric, error))
        return pt_request_blame(request, request->fabric, error);
    int status = fabric ? pt_paths_write(fabric, nodes_of_step(), &topology->paths, error) : 0;
    pt_fabric_free(fabric);
    return status;
}
