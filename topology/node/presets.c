/*
 * Common machines, idealised: GPUs and NICs are spread evenly over the sockets, and their PCI
 * addresses and NIC names are made up.
 */
#include <stdio.h>

#include "common/arithmetic.h"
#include "topology/node/sources.h"

static const struct preset {
    const char *name, *model;
    int gpus;
    int linked; /* GPUs per link domain */
    bool switched;
    int nics;
    int sockets, cores, threads; /* cores per socket, threads per core; all 0 for unknown */
} presets[] = {
    {"dgx-a100", "NVIDIA A100-SXM4-80GB", 8, 8, true, 8, 2, 64, 2},
    {"dgx-h100", "NVIDIA H100 80GB HBM3", 8, 8, true, 8, 2, 56, 2},
    {"h100-nvl", "NVIDIA H100 NVL", 8, 2, false, 4, 2, 48, 2},
    {PT_SANDBOX_PRESET, "pretend GPU", 4, 4, false, 2, 0, 0, 0},
};

const char *pt_preset_name(int index)
{
    return index < PT_COUNT(presets) ? presets[index].name : NULL;
}

static void build_gpu(const struct preset *preset, int index, struct pt_node *node)
{
    struct pt_gpu *gpu = &node->gpus[index];
    gpu->vendor = PT_NVIDIA;
    gpu->domain = index / preset->linked;
    gpu->nics = pt_bit(index * preset->nics / preset->gpus);
    snprintf(gpu->pci, sizeof gpu->pci, "0000:%02x:00.0", (uint8_t)(0x10 * (index + 1)));
    snprintf(gpu->model, sizeof gpu->model, "%s", preset->model);

    int socket = index * preset->sockets / preset->gpus;
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        if (node->cores[cpu] / preset->cores == socket)
            pt_cpuset_add(&gpu->cpus, cpu);
}

int pt_preset_build(int index, struct pt_node *node, struct pt_error *error)
{
    const struct preset *preset = &presets[index];
    int cores = preset->sockets * preset->cores;
    if (pt_node_allocate(node, preset->gpus, preset->nics, cores * preset->threads, error))
        return -1;
    node->switched = preset->switched;

    /* As Linux numbers them on x86: each core's first thread, then each core's second. */
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        node->cores[cpu] = cpu % cores;
    for (int i = 0; i < preset->gpus; i++)
        build_gpu(preset, i, node);
    for (int i = 0; i < preset->nics; i++) {
        struct pt_nic *nic = &node->nics[i];
        int first_gpu = i * preset->gpus / preset->nics;
        snprintf(nic->name, sizeof nic->name, "mlx5_%d", i);
        snprintf(nic->pci, sizeof nic->pci, "0000:%02x:00.0", (uint8_t)(0x10 * first_gpu + 0x11));
    }
    return 0;
}
