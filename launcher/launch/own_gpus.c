#include "launcher/launch/own_gpus.h"

#include <stdlib.h>
#include <string.h>

#include "common/handoff.h"
#include "common/text.h"

static const char *either(const char *variable, const char *otherwise)
{
    const char *value = getenv(variable);
    return value ? value : getenv(otherwise);
}

/* The ranks of an mpirun inside a task are not the tasks that Slurm gave the GPUs to. */
static const char *gpus_on_node(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") ? NULL : getenv("SLURM_GPUS_ON_NODE");
}

/* HIP's list picks from ROCr's. Within Slurm, it can only be left over from the user's shell. */
static const char *amd_list(char text[PT_DEVICE_LIST_SIZE])
{
    const char *rocr = getenv("ROCR_VISIBLE_DEVICES");
    const char *hip = either("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES");
    if (getenv("SLURM_JOB_ID"))
        return either("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES");
    if (!hip)
        hip = getenv("GPU_DEVICE_ORDINAL");
    if (rocr && hip)
        return pt_devices_pick(rocr, hip, text);
    return rocr ? rocr : hip;
}

/* Without a list a task has every GPU, unless it is in a Slurm job that gave it none. */
static const char *visible_gpus(enum pt_vendor vendor, char text[PT_DEVICE_LIST_SIZE])
{
    const char *visible =
        vendor == PT_AMD ? amd_list(text) : either("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES");
    if (!visible)
        return getenv("SLURM_JOB_ID") && !gpus_on_node() ? "" : PT_ALL_GPUS;
    return !strcmp(visible, "NoDevFiles") || !strcmp(visible, "-1") ? "" : visible;
}

void pt_own_gpus_survey(struct pt_own_gpus *own, struct pt_record *record)
{
    struct pt_usable usable = {0};
    /* Starting a driver takes time, which a step on CPUs is spared. */
    if (*visible_gpus(PT_NVIDIA, own->visible))
        pt_nvml_usable(&usable);
    if (!usable.count)
        pt_kfd_usable("", &usable);
    own->usable[0] = '\0';
    for (int i = 0; i < usable.count; i++)
        pt_append(own->usable, sizeof own->usable, "%s%s,%s", i ? "," : "", usable.gpus[i].pci,
                  usable.gpus[i].uuid);

    record->fields[PT_FIELD_VISIBLE] = visible_gpus(usable.vendor, own->visible);
    record->fields[PT_FIELD_USABLE] = own->usable;
    record->fields[PT_FIELD_STEP_GPUS] = getenv("SLURM_STEP_GPUS");
    record->fields[PT_FIELD_GPUS_ON_NODE] = gpus_on_node();
    record->fields[PT_FIELD_ASKED] = getenv(PT_ASKED_VARIABLE);
}
