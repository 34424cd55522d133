/* Whether each GPU on the bus has its driver, and whether NVIDIA's answers for it. */
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "launcher/doctor/checks.h"
#include "launcher/doctor/node/bus.h"
#include "topology/node/nvml_health.h"

enum { CLASS_VGA = 0x0300 };

static const char *const modules[PT_VENDOR_COUNT] = {
    [PT_NVIDIA] = "nvidia",
    [PT_AMD] = "amdgpu",
    [PT_INTEL] = "i915,xe",
};

static bool is_driven(const struct pt_bus_device *gpu)
{
    return pt_list_has(modules[gpu->vendor], gpu->driver);
}

/* A card with a display output may be there only for the console. */
static void flag_undriven(struct pt_exam *exam, const struct pt_bus_device *gpu)
{
    const char *module = modules[gpu->vendor];
    pt_exam_flag(exam, gpu->pci.class == CLASS_VGA ? PT_DOUBTFUL : PT_FAULTY,
                 PT_SAY("%s has %s%s", PT_DEVICE_NAME(gpu),
                        *gpu->driver ? "the wrong driver, " : "no driver", gpu->driver),
                 PT_SAY("install the driver for this kernel, and run `modprobe %.*s`; `dmesg` says "
                        "why it refuses a GPU",
                        (int)strcspn(module, ","), module));
}

/* A login that pam_slurm_adopt has put into a job has the job's cgroup, and not its variables. */
static bool is_in_job(const struct pt_exam *exam)
{
    struct pt_phrase groups = pt_exam_read(exam->root, "proc/self/cgroup");
    return getenv("SLURM_JOB_ID") || strstr(groups.text, "/job_") ||
           strstr(groups.text, "slurmstepd.scope/");
}

/* Slurm's device cgroup hides the GPUs that a job has not been given. */
static void check_count(struct pt_exam *exam, const struct pt_nvml_health *health, int driven)
{
    int listed = health->gpu_count + health->denied_count + health->failed_count;
    if (health->failed_count)
        pt_exam_flag(exam, PT_FAULTY,
                     PT_SAY("NVML cannot open %d of %d GPUs: %s", health->failed_count, listed,
                            health->failure),
                     "look for Xid in `dmesg`; drain the node, then reset the GPU or power the "
                     "node off and on");
    if (listed < driven && !is_in_job(exam))
        pt_exam_flag(exam, PT_FAULTY,
                     PT_SAY("NVML lists %d GPUs, and the PCI bus has %d", listed, driven),
                     "look for NVRM in `dmesg`; drain the node, then power it off and on; in a "
                     "container, give it all GPUs");
    else if (listed < driven || health->denied_count)
        pt_exam_skip(exam, "this process may open only %d of the %d GPUs", health->gpu_count,
                     driven);
    if (health->gpu_count)
        pt_exam_fact(exam, "gpu-name", "%s", health->gpus[0].model);
}

static void check_nvml(struct pt_exam *exam, int driven)
{
    struct pt_nvml_health health;
    pt_nvml_read_health(&health);
    switch (health.outcome) {
    case PT_NVML_ANSWERS:
        check_count(exam, &health, driven);
        break;
    case PT_NVML_ABSENT:
        pt_exam_flag(exam, PT_DOUBTFUL,
                     "libnvidia-ml.so.1 does not load, so neither pentad nor NCCL sees NVLink",
                     "install the driver's libraries, and run `ldconfig`");
        break;
    case PT_NVML_DENIED:
        pt_exam_skip(exam, "this process may not open the GPUs");
        break;
    case PT_NVML_MISMATCH:
        pt_exam_flag(exam, PT_FAULTY, "NVIDIA's libraries and kernel module differ in version",
                     "reboot, as after any upgrade of the driver");
        break;
    case PT_NVML_FAILS:
        pt_exam_flag(exam, PT_FAULTY, PT_SAY("NVML does not start: %s", health.failure),
                     "see what `nvidia-smi` and `dmesg` say");
        break;
    }
}

/* A driver that comes with the kernel has no version of its own. */
static void add_driver(const struct pt_exam *exam, const char *module, char *text, size_t size)
{
    struct pt_phrase version = pt_exam_read(exam->root, PT_SAY("sys/module/%s/version", module));
    if (!strstr(text, module))
        pt_append(text, size, "%s%s%s%s", *text ? ", " : "", module, *version.text ? " " : "",
                  version.text);
}

void pt_check_driver(struct pt_exam *exam)
{
    const struct pt_bus *bus = pt_bus_read(exam);
    char drivers[128] = "", models[128] = "";
    int count = bus->count - bus->nic_count, with_nvml = 0;
    for (const struct pt_bus_device *gpu = bus->devices; gpu < bus->devices + bus->count; gpu++) {
        if (!gpu->is_gpu)
            continue;
        /* By number, because a node whose driver is broken must stay of its kind. */
        struct pt_phrase model = pt_phrase("%04x:%04x", gpu->pci.vendor, gpu->pci.device);
        if (!strstr(models, model.text))
            pt_append(models, sizeof models, "%s%s", *models ? ", " : "", model.text);
        if (is_driven(gpu))
            add_driver(exam, gpu->driver, drivers, sizeof drivers);
        else
            flag_undriven(exam, gpu);
        with_nvml += is_driven(gpu) && gpu->vendor == PT_NVIDIA;
    }
    pt_exam_fact(exam, "gpu-count", "%d", count);
    if (!count) {
        pt_exam_skip(exam, "no GPU");
        return;
    }
    pt_exam_fact(exam, "gpu-model", "%s", models);
    pt_exam_fact(exam, "driver", "%s", *drivers ? drivers : "none");
    if (with_nvml)
        check_nvml(exam, with_nvml);
    pt_exam_pass(exam, "%s drives %d GPU%s", drivers, count, count == 1 ? "" : "s");
}
