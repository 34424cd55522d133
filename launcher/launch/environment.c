#include "launcher/launch/step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/text.h"
#include "model/traffic.h"
#include "topology/layout/grid.h"
#include "topology/layout/stack.h"

/*
 * NULL removes the variable, so that none is left over from an enclosing launch. The plugin refuses
 * a name that is not listed in plugin/reply.c.
 */
static void set(FILE *reply, const char *name, const char *value)
{
    if (value)
        fprintf(reply, "%c%s=%s%c", PT_HANDOFF_SET, name, value, '\0');
    else
        fprintf(reply, "%c%s%c", PT_HANDOFF_UNSET, name, '\0');
}

struct number {
    const char *name;
    int value;
};

/* Removes them instead, unless they `apply`. */
static void set_numbers(FILE *reply, const struct number *numbers, int count, bool apply)
{
    for (int i = 0; i < count; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", numbers[i].value);
        set(reply, numbers[i].name, apply ? text : NULL);
    }
}

/* What all ranks of a node have in common. */
static void set_sizes(FILE *reply, const struct pt_step *step, int host)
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
    set_numbers(reply, numbers, PT_COUNT(numbers), true);
}

/* A per-node task gets none of these: each of its ranks would inherit those of the first. */
static void set_rank(FILE *reply, const struct pt_step *step, int task)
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
    set_numbers(reply, numbers, PT_COUNT(numbers), !spec->per_node);
}

/*
 * torchrun reads each option from PET_OPTION. Only its static rendezvous keeps the node ranks that
 * it is given. Node 0 then serves the store on the master port, and the ranks share that store.
 */
static void set_torchrun(FILE *reply, const struct pt_step *step, int host,
                         const struct pt_record *master)
{
    const struct number numbers[] = {
        {"PET_NNODES", step->host_count},
        {"PET_NODE_RANK", step->placement.placed[host].group_rank},
        {"PET_NPROC_PER_NODE", step->hosts[host].tasks},
    };
    set_numbers(reply, numbers, PT_COUNT(numbers), true);
    set(reply, "PET_MASTER_ADDR", master->fields[PT_FIELD_ADDRESS]);
    set(reply, "PET_MASTER_PORT", master->fields[PT_FIELD_PORT]);
    set(reply, "PET_RDZV_BACKEND", "static");
    /* Either would override the above. */
    set(reply, "PET_RDZV_ENDPOINT", NULL);
    set(reply, "PET_STANDALONE", NULL);
}

/*
 * JAX numbers its processes as srun or mpirun does. So does Lightning, unless it believes that
 * torchrun has started it; but only a Lightning that knows of Slurm saves and requeues on a signal.
 */
static void set_renumbering(FILE *reply, const struct pt_step *step, int task)
{
    const struct pt_spec *spec = &step->placement.spec;
    int node = step->placement.placed[step->own].group_rank;
    int process = spec->per_node ? node : pt_step_rank(step, task);
    bool under_mpirun = getenv("OMPI_COMM_WORLD_RANK");
    bool under_srun = !under_mpirun && getenv("SLURM_PROCID");
    bool renumbered =
        spec->stack == PT_STACK_JAX || (spec->stack == PT_STACK_LIGHTNING && under_srun);
    set(reply, "TORCHELASTIC_RUN_ID", renumbered || spec->per_node ? NULL : "pentad");

    const struct number slurm[] = {{"SLURM_PROCID", process}, {"SLURM_NODEID", node}};
    if (renumbered && under_srun)
        set_numbers(reply, slurm, PT_COUNT(slurm), true);
    if (renumbered && under_mpirun)
        set_numbers(reply, &(struct number){"OMPI_COMM_WORLD_RANK", process}, 1, true);
}

/* Left alone, JAX calls Slurm's first node, and takes one GPU even if the task is to have all. */
static void set_jax(FILE *reply, const struct pt_step *step, int task,
                    const struct pt_record *master)
{
    char coordinator[128], devices[4 * PT_MAX_GPUS] = "";
    const char *address = master->fields[PT_FIELD_ADDRESS];
    bool ipv6 = strchr(address, ':');
    snprintf(coordinator, sizeof coordinator, ipv6 ? "[%s]:%s" : "%s:%s", address,
             master->fields[PT_FIELD_PORT]);
    set(reply, "JAX_COORDINATOR_ADDRESS", coordinator);

    int count = step->placement.spec.per_node ? step->hosts[step->own].tasks : 1;
    for (int i = 0; i < count; i++)
        pt_append(devices, sizeof devices, "%s%d", i ? "," : "", task + i);
    set(reply, "JAX_LOCAL_DEVICE_IDS", devices);
}

static void set_stack_args(FILE *reply, const struct pt_step *step)
{
    char flags[PT_STACK_ARGS_SIZE];
    struct pt_spec spec = step->placement.spec;
    struct pt_model_sizes model;
    spec.experts = pt_model_sizes_parse(step->nodes[0].leader->fields[PT_FIELD_SIZES], &model) &&
                   model.expert_parameters;
    set(reply, "PENTAD_STACK_ARGS", pt_stack_args(&spec, step->layers, flags));
}

/* A per-node task gets none: each of its ranks would inherit that of the first. */
static const char *nic_of(const struct pt_step *step, int task)
{
    if (step->placement.spec.per_node)
        return NULL;
    int nic = step->placement.ranks[pt_step_rank(step, task)].nic;
    return nic < 0 ? NULL : step->nodes[step->own].hardware.nics[nic].name;
}

static void set_gpus(FILE *reply, const struct pt_step *step, int task)
{
    const struct pt_devices *devices = step->devices;
    /* CUDA uses only the first MIG instance of a list, so tasks that share one get one each. */
    if (devices->sliced && devices->tasks > 1 && devices->fewest == devices->count &&
        task < devices->count)
        set(reply, "CUDA_VISIBLE_DEVICES", devices->devices[task].name);
    if (!devices->count || devices->sliced)
        return;

    char list[PT_DEVICE_LIST_SIZE];
    const struct pt_placed_host *placed = &step->placement.placed[step->own];
    pt_devices_format(devices, placed->gpus, placed->gpu_count, list);
    bool amd = pt_devices_vendor(&step->nodes[step->own].hardware) == PT_AMD;
    set(reply, "ROCR_VISIBLE_DEVICES", amd ? list : NULL);
    set(reply, "CUDA_VISIBLE_DEVICES", amd ? NULL : list);
    if (amd) {
        /* Like CUDA's variable, these would pick again from what ROCr's leaves. */
        set(reply, "HIP_VISIBLE_DEVICES", NULL);
        set(reply, "GPU_DEVICE_ORDINAL", NULL);
    } else {
        set(reply, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
}

static void set_variables(FILE *reply, const struct pt_step *step, int task)
{
    const struct pt_record *first = step->nodes[0].leader;
    const struct pt_record *master = step->nodes[step->placement.order[0]].leader;
    int host = step->own;
    const char *model = first->fields[PT_FIELD_MODEL];
    char layout[PT_SPEC_TEXT_SIZE];
    set(reply, "MASTER_ADDR", master->fields[PT_FIELD_ADDRESS]);
    set(reply, "MASTER_PORT", master->fields[PT_FIELD_PORT]);
    set(reply, "PENTAD_SECRET", first->fields[PT_FIELD_SECRET]);
    set(reply, "PENTAD_LAYOUT_MODEL", *model ? model : NULL);
    set(reply, "PENTAD_LAYOUT", pt_spec_format(&step->placement.spec, layout));
    set_stack_args(reply, step);
    set_sizes(reply, step, host);
    set_rank(reply, step, task);
    set(reply, "PENTAD_NIC", nic_of(step, task));
    set_gpus(reply, step, task);
    if (step->placement.spec.per_node)
        set_torchrun(reply, step, host, master);
    set_renumbering(reply, step, task);
    if (step->placement.spec.stack == PT_STACK_JAX)
        set_jax(reply, step, task, master);
}

int pt_environment_write(const struct pt_step *step, int task, struct pt_env_variable needed,
                         struct pt_blob *environment, struct pt_error *error)
{
    FILE *reply = open_memstream(&environment->data, &environment->size);
    if (!reply)
        return pt_out_of_memory(error);
    set_variables(reply, step, task);
    if (needed.name)
        set(reply, needed.name, needed.value);

    struct pt_cpuset cpus;
    pt_step_cpus(step, task, &cpus);
    for (int cpu = 0; cpu < PT_MAX_CPUS; cpu++)
        if (pt_cpuset_has(&cpus, cpu))
            fprintf(reply, "%c%d%c", PT_HANDOFF_CPU, cpu, '\0');
    fprintf(reply, "%c%c", PT_HANDOFF_END, '\0');
    bool failed = ferror(reply);
    return fclose(reply) || failed ? pt_out_of_memory(error) : 0;
}

static int damaged(struct pt_error *error)
{
    return pt_fail(error, "this task's variables came damaged from its node's first task; give all "
                          "tasks the same pentad");
}

static int apply_entry(char *entry, struct pt_cpuset *cpus, struct pt_error *error)
{
    char *value = entry + 1;
    int64_t cpu;
    if (*entry == PT_HANDOFF_SET || *entry == PT_HANDOFF_UNSET) {
        const char *name = strsep(&value, "=");
        return (value ? setenv(name, value, 1) : unsetenv(name)) ? pt_out_of_memory(error) : 0;
    }
    if (*entry != PT_HANDOFF_CPU || !pt_parse_integer(value, 0, PT_MAX_CPUS - 1, &cpu))
        return damaged(error);
    pt_cpuset_add(cpus, (int)cpu);
    return 0;
}

int pt_environment_apply(struct pt_blob environment, struct pt_error *error)
{
    struct pt_cpuset cpus = {0};
    if (!environment.size || environment.data[environment.size - 1])
        return damaged(error);
    for (char *entry = environment.data, *next; *entry != PT_HANDOFF_END; entry = next) {
        next = entry + strlen(entry) + 1;
        if (next == environment.data + environment.size)
            return damaged(error);
        if (apply_entry(entry, &cpus, error))
            return -1;
    }
    return pt_set_affinity(&cpus, error);
}
