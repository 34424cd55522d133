#include "launcher/launch/device_variables.h"

/* The plugin refuses a name that is not listed in plugin/reply.c. */
static void set(struct pt_device_variables *out, const char *name, const char *value)
{
    out->variables[out->count].name = name;
    out->variables[out->count++].value = value;
}

/* A per-node task gets none: each of its ranks would inherit that of the first. */
static const char *nic_of(const struct pt_step *step, int task)
{
    if (step->placement.spec.per_node)
        return NULL;
    int nic = step->placement.ranks[pt_step_rank(step, task)].nic;
    return nic < 0 ? NULL : step->nodes[step->own].hardware.nics[nic].name;
}

/* CUDA uses only the first MIG instance of a list, so tasks that share a list each get their own.
 */
static void set_instance(const struct pt_devices *devices, int local,
                         struct pt_device_variables *out)
{
    if (devices->tasks > 1 && devices->fewest == devices->count && local < devices->count)
        set(out, "CUDA_VISIBLE_DEVICES", devices->devices[local].name);
}

void pt_device_variables(const struct pt_step *step, int task, struct pt_device_variables *out)
{
    const struct pt_step_node *node = &step->nodes[step->own];
    const struct pt_placed_host *placed = &step->placement.placed[step->own];
    out->count = 0;
    set(out, "PENTAD_NIC", nic_of(step, task));
    if (step->devices->sliced)
        set_instance(step->devices, task, out);
    if (!step->devices->count || step->devices->sliced)
        return;

    pt_devices_format(step->devices, placed->gpus, placed->gpu_count, out->list);
    bool amd = pt_devices_vendor(&node->hardware) == PT_AMD;
    set(out, "ROCR_VISIBLE_DEVICES", amd ? out->list : NULL);
    set(out, "CUDA_VISIBLE_DEVICES", amd ? NULL : out->list);
    if (amd) {
        /* Like CUDA's variable, these would pick again from what ROCr's leaves. */
        set(out, "HIP_VISIBLE_DEVICES", NULL);
        set(out, "GPU_DEVICE_ORDINAL", NULL);
    } else {
        set(out, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
}
