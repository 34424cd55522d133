/* It asks NVML, because starting CUDA would fix settings that the cuda backend has yet to make. */
#include "worker/train/default_backend.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/text.h"
#include "topology/node/nvml_health.h"

static bool starts_with(const char *directory, const char *name, const char *expected)
{
    char path[PATH_MAX], line[16] = "";
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = fgets(line, sizeof line, file) && !strncmp(line, expected, strlen(expected));
    fclose(file);
    return found;
}

/* A display controller of NVIDIA's, whether or not a driver has claimed it. */
static bool gpu_on_bus(const char *root)
{
    char pattern[PATH_MAX];
    glob_t devices;
    bool found = false;
    snprintf(pattern, sizeof pattern, "%s/sys/bus/pci/devices/*", root);
    if (glob(pattern, GLOB_NOSORT, NULL, &devices))
        return false;
    for (size_t i = 0; i < devices.gl_pathc && !found; i++)
        found = starts_with(devices.gl_pathv[i], "vendor", "0x10de") &&
                starts_with(devices.gl_pathv[i], "class", "0x03");
    globfree(&devices);
    return found;
}

static bool driver_runs(const char *root)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/dev/nvidiactl", root);
    return pt_path_exists(path);
}

/* Those that this process may open. Where NVML is not installed, a running driver counts as one. */
static int count_gpus(const char *root, int *count, struct pt_error *error)
{
    struct pt_nvml_health health;
    pt_nvml_read_health(&health);
    *count = health.outcome == PT_NVML_ABSENT ? driver_runs(root) : health.gpu_count;
    /* An image that CPU nodes share may have the library, which then finds no driver. */
    bool broken = health.outcome == PT_NVML_MISMATCH || health.outcome == PT_NVML_FAILS;
    if (*count > 0 || !(health.failed_count > 0 || (broken && gpu_on_bus(root))))
        return 0;
    return pt_refuse(error,
                     "this machine has an NVIDIA GPU that cannot be used (%s); check it with "
                     "nvidia-smi, or train on the CPU with --backend cpu",
                     health.failure);
}

/* A job's GPUs on this node: without cgroups, other jobs' are within reach too. */
static int64_t most_gpus(void)
{
    const char *given = getenv("SLURM_GPUS_ON_NODE");
    int64_t count = 0;
    if (!getenv("SLURM_JOB_ID"))
        return INT_MAX;
    return given && pt_parse_integer(given, 0, INT_MAX, &count) ? count : 0;
}

static int find_gpu(const char *root, bool *found, struct pt_error *error)
{
    const char *listed = getenv("CUDA_VISIBLE_DEVICES");
    int64_t most = most_gpus();
    int count = 0;
    if (listed) {
        /* "-1" is the usual way to hide all GPUs, and Slurm's word for the same is "NoDevFiles". */
        *found = *listed && *listed != '-' && strcmp(listed, "NoDevFiles") != 0;
        return 0;
    }
    if (most > 0 && count_gpus(root, &count, error))
        return -1;
    if (count > most)
        return pt_refuse(error,
                         "Slurm gave this job %lld of the node's %d GPUs, and CUDA_VISIBLE_DEVICES "
                         "does not say which; keep the value that srun sets, or use --backend cpu",
                         (long long)most, count);
    *found = count > 0;
    return 0;
}

int pt_default_backend(const char *root, const char **name, struct pt_error *error)
{
    bool has_gpu = false;
    *name = getenv("PENTAD_BACKEND");
    if (*name && **name)
        return 0;
    if (find_gpu(root, &has_gpu, error))
        return -1;
    *name = has_gpu ? "cuda" : "cpu";
    return 0;
}
