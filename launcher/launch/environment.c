#include "launcher/launch/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/text.h"
#include "launcher/launch/device_variables.h"
#include "model/traffic.h"
#include "topology/layout/grid.h"
#include "topology/layout/stack_args.h"

/*
 * NULL removes the variable, so that none is left over from an enclosing launch. The plugin refuses
 * a name that is not listed in plugin/reply.c.
 */
static void set(struct pt_environment *environment, const char *name, const char *value)
{
    struct pt_variable copy = {strdup(name), value ? strdup(value) : NULL};
    if (environment->count == PT_MAX_VARIABLES || !copy.name || (value && !copy.value)) {
        environment->incomplete = true;
        free(copy.name);
        free(copy.value);
        return;
    }
    environment->variables[environment->count++] = copy;
}

struct number {
    const char *name;
    int value;
};

/* Removes them instead, unless they `apply`. */
static void set_numbers(struct pt_environment *environment, const struct number *numbers, int count,
                        bool apply)
{
    for (int i = 0; i < count; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", numbers[i].value);
        set(environment, numbers[i].name, apply ? text : NULL);
    }
}

/* What all ranks of a node have in common. */
static void set_sizes(struct pt_environment *environment, const struct pt_step *step, int host)
{
    const struct pt_spec *spec = &step->placement.spec;
    const struct number numbers[] = {
        {"WORLD_SIZE", spec->world},
        {"LOCAL_WORLD_SIZE", step->hosts[host].tasks},
        {"GROUP_RANK", step->placement.placed[host].group_rank},
        {"PENTAD_DP_SIZE", spec->degrees.dp},
        {"PENTAD_TP_SIZE", spec->degrees.tp},
        {"PENTAD_PP_SIZE", spec->degrees.pp},
        {"PENTAD_CP_SIZE", spec->degrees.cp},
        {"PENTAD_EP_SIZE", spec->degrees.ep},
    };
    set_numbers(environment, numbers, PT_COUNT(numbers), true);
}

/* A per-node task gets none of these: each of its ranks would inherit those of the first. */
static void set_rank(struct pt_environment *environment, const struct pt_step *step, int task)
{
    const struct pt_spec *spec = &step->placement.spec;
    int rank = pt_step_rank(step, task);
    struct pt_degrees at = pt_grid_coordinates(spec, rank);
    const struct number numbers[] = {
        {"RANK", rank},
        {"LOCAL_RANK", task},
        {"PENTAD_DP_RANK", at.dp},
        {"PENTAD_TP_RANK", at.tp},
        {"PENTAD_PP_RANK", at.pp},
        {"PENTAD_CP_RANK", at.cp},
        {"PENTAD_EP_RANK", at.ep},
    };
    set_numbers(environment, numbers, PT_COUNT(numbers), !spec->per_node);
}

/*
 * torchrun reads each option from PET_OPTION. Only its static rendezvous keeps the node ranks that
 * it is given. Node 0 then serves the store on the master port, and the ranks share that store.
 */
static void set_torchrun(struct pt_environment *environment, const struct pt_step *step, int host,
                         const struct pt_record *master)
{
    const struct number numbers[] = {
        {"PET_NNODES", step->host_count},
        {"PET_NODE_RANK", step->placement.placed[host].group_rank},
        {"PET_NPROC_PER_NODE", step->hosts[host].tasks},
    };
    set_numbers(environment, numbers, PT_COUNT(numbers), true);
    set(environment, "PET_MASTER_ADDR", master->fields[PT_FIELD_ADDRESS]);
    set(environment, "PET_MASTER_PORT", master->fields[PT_FIELD_PORT]);
    set(environment, "PET_RDZV_BACKEND", "static");
    /* Either would override the above. */
    set(environment, "PET_RDZV_ENDPOINT", NULL);
    set(environment, "PET_STANDALONE", NULL);
}

/*
 * JAX numbers its processes as srun or mpirun does. So does Lightning, unless it believes that
 * torchrun has started it; but only a Lightning that knows of Slurm saves and requeues on a signal.
 */
static void set_renumbering(struct pt_environment *environment, const struct pt_step *step,
                            int task)
{
    const struct pt_spec *spec = &step->placement.spec;
    int node = step->placement.placed[step->own].group_rank;
    int process = spec->per_node ? node : pt_step_rank(step, task);
    bool under_mpirun = getenv("OMPI_COMM_WORLD_RANK");
    bool under_srun = !under_mpirun && getenv("SLURM_PROCID");
    bool renumbered =
        spec->stack == PT_STACK_JAX || (spec->stack == PT_STACK_LIGHTNING && under_srun);
    set(environment, "TORCHELASTIC_RUN_ID", renumbered || spec->per_node ? NULL : "pentad");

    const struct number slurm[] = {{"SLURM_PROCID", process}, {"SLURM_NODEID", node}};
    if (renumbered && under_srun)
        set_numbers(environment, slurm, PT_COUNT(slurm), true);
    if (renumbered && under_mpirun)
        set_numbers(environment, &(struct number){"OMPI_COMM_WORLD_RANK", process}, 1, true);
}

/* Left alone, JAX calls Slurm's first node, and takes one GPU even if the task is to have all. */
static void set_jax(struct pt_environment *environment, const struct pt_step *step, int task,
                    const struct pt_record *master)
{
    char coordinator[128], devices[4 * PT_MAX_GPUS] = "";
    const char *address = master->fields[PT_FIELD_ADDRESS];
    bool ipv6 = strchr(address, ':');
    snprintf(coordinator, sizeof coordinator, ipv6 ? "[%s]:%s" : "%s:%s", address,
             master->fields[PT_FIELD_PORT]);
    set(environment, "JAX_COORDINATOR_ADDRESS", coordinator);

    int count = step->placement.spec.per_node ? step->hosts[step->own].tasks : 1;
    for (int i = 0; i < count; i++)
        pt_append(devices, sizeof devices, "%s%d", i ? "," : "", task + i);
    set(environment, "JAX_LOCAL_DEVICE_IDS", devices);
}

static void set_stack_args(struct pt_environment *environment, const struct pt_step *step)
{
    char flags[PT_STACK_ARGS_SIZE];
    struct pt_spec spec = step->placement.spec;
    struct pt_model_sizes model;
    spec.experts = pt_model_sizes_parse(step->nodes[0].leader->fields[PT_FIELD_SIZES], &model) &&
                   model.expert_parameters;
    set(environment, "PENTAD_STACK_ARGS", pt_stack_args(&spec, step->layers, flags));
}

int pt_environment_build(const struct pt_step *step, int task, struct pt_setting needed,
                         struct pt_environment *environment, struct pt_error *error)
{
    const struct pt_record *first = step->nodes[0].leader;
    const struct pt_record *master = step->nodes[step->placement.order[0]].leader;
    int host = step->own;
    const char *model = first->fields[PT_FIELD_MODEL];
    char layout[PT_SPEC_TEXT_SIZE];
    set(environment, "MASTER_ADDR", master->fields[PT_FIELD_ADDRESS]);
    set(environment, "MASTER_PORT", master->fields[PT_FIELD_PORT]);
    set(environment, "PENTAD_SECRET", first->fields[PT_FIELD_SECRET]);
    set(environment, "PENTAD_LAYOUT_MODEL", *model ? model : NULL);
    set(environment, "PENTAD_LAYOUT", pt_spec_format(&step->placement.spec, layout));
    set_stack_args(environment, step);
    set_sizes(environment, step, host);
    set_rank(environment, step, task);
    struct pt_device_variables devices;
    pt_device_variables(step, task, &devices);
    for (int i = 0; i < devices.count; i++)
        set(environment, devices.variables[i].name, devices.variables[i].value);
    if (step->placement.spec.per_node)
        set_torchrun(environment, step, host, master);
    set_renumbering(environment, step, task);
    if (step->placement.spec.stack == PT_STACK_JAX)
        set_jax(environment, step, task, master);
    if (needed.name)
        set(environment, needed.name, needed.value);
    pt_step_cpus(step, task, &environment->cpus);
    return environment->incomplete ? pt_out_of_memory(error) : 0;
}

int pt_environment_apply(const struct pt_environment *environment, struct pt_error *error)
{
    for (int i = 0; i < environment->count; i++) {
        const struct pt_variable *variable = &environment->variables[i];
        if (variable->value ? setenv(variable->name, variable->value, 1) : unsetenv(variable->name))
            return pt_out_of_memory(error);
    }
    if (pt_cpuset_count(&environment->cpus) && !pt_set_affinity(&environment->cpus))
        return pt_fail(error, "cannot bind the task to its cores: %s; add bind=none to the layout",
                       strerror(errno));
    return 0;
}

void pt_environment_reply(const struct pt_environment *environment, FILE *reply)
{
    for (int i = 0; i < environment->count; i++) {
        const struct pt_variable *variable = &environment->variables[i];
        if (variable->value)
            fprintf(reply, "%c%s=%s%c", PT_HANDOFF_SET, variable->name, variable->value, '\0');
        else
            fprintf(reply, "%c%s%c", PT_HANDOFF_UNSET, variable->name, '\0');
    }
    for (int cpu = 0; cpu < PT_MAX_CPUS; cpu++)
        if (pt_cpuset_has(&environment->cpus, cpu))
            fprintf(reply, "%c%d%c", PT_HANDOFF_CPU, cpu, '\0');
    fprintf(reply, "%c%c", PT_HANDOFF_END, '\0');
}

static bool read_entry(struct pt_environment *environment, char *entry)
{
    char *value = entry + 1;
    int64_t cpu;
    switch (entry[0]) {
    case PT_HANDOFF_SET:
    case PT_HANDOFF_UNSET:
        strsep(&value, "=");
        set(environment, entry + 1, value);
        return true;
    case PT_HANDOFF_CPU:
        if (!pt_parse_integer(value, 0, PT_MAX_CPUS - 1, &cpu))
            return false;
        pt_cpuset_add(&environment->cpus, (int)cpu);
        return true;
    default:
        return false;
    }
}

int pt_environment_read(struct pt_blob reply, struct pt_environment *environment,
                        struct pt_error *error)
{
    for (size_t at = 0, length; at < reply.size; at += length + 1) {
        length = strnlen(reply.data + at, reply.size - at);
        if (reply.data[at] == PT_HANDOFF_END)
            return environment->incomplete ? pt_out_of_memory(error) : 0;
        if (length == reply.size - at || !read_entry(environment, reply.data + at))
            break;
    }
    return pt_fail(error, "this task's variables came damaged from its node's first task; give all "
                          "tasks the same pentad");
}

void pt_environment_free(struct pt_environment *environment)
{
    for (int i = 0; i < environment->count; i++) {
        free(environment->variables[i].name);
        free(environment->variables[i].value);
    }
}
