/*
 * Common machines, idealised: GPUs and NICs are spread evenly over the sockets, and their PCI
 * addresses and NIC names are made up.
 */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/node/sources.h"

static const struct preset {
    const char *name;
    struct {
        int count;
        enum pt_vendor vendor;
        const char *model;
    } gpus;
    struct {
        int gpus; /* per domain */
        bool switched;
        int rack_nodes;
    } links;
    struct {
        int count;
        enum pt_nic_kind kind;
        int gbps;
    } nics;
    struct {
        int sockets, cores, threads; /* cores per socket, threads per core; all 0 for unknown */
    } cpus;
} presets[] = {
    /* clang-format off */
    {"dgx-a100", {8, PT_NVIDIA, "NVIDIA A100-SXM4-80GB"},
     {8, true, 0}, {8, PT_NIC_INFINIBAND, 200}, {2, 64, 2}},
    {"dgx-h100", {8, PT_NVIDIA, "NVIDIA H100 80GB HBM3"},
     {8, true, 0}, {8, PT_NIC_INFINIBAND, 400}, {2, 56, 2}},
    {"dgx-h200", {8, PT_NVIDIA, "NVIDIA H200"},
     {8, true, 0}, {8, PT_NIC_INFINIBAND, 400}, {2, 56, 2}},
    {"dgx-b200", {8, PT_NVIDIA, "NVIDIA B200"},
     {8, true, 0}, {8, PT_NIC_INFINIBAND, 400}, {2, 56, 2}},
    {"gb200", {4, PT_NVIDIA, "NVIDIA GB200"},
     {4, true, 18}, {4, PT_NIC_INFINIBAND, 400}, {2, 72, 1}},
    {"mi300x", {8, PT_AMD, "AMD Instinct MI300X"},
     {8, false, 0}, {8, PT_NIC_INFINIBAND, 400}, {2, 48, 2}},
    /* Four modules of two dies, each of which is a GPU to software. */
    {"mi250x", {8, PT_AMD, "AMD Instinct MI250X"},
     {8, false, 0}, {4, PT_NIC_SLINGSHOT, 200}, {1, 64, 2}},
    /* Three of each card's own Ethernet ports leave the node, and count as one NIC. */
    {"gaudi2", {8, PT_INTEL, "Intel Gaudi 2"},
     {8, false, 0}, {8, PT_NIC_ROCE, 300}, {2, 40, 2}},
    {"gaudi3", {8, PT_INTEL, "Intel Gaudi 3"},
     {8, false, 0}, {8, PT_NIC_ROCE, 600}, {2, 56, 2}},
    {"h100-nvl", {8, PT_NVIDIA, "NVIDIA H100 NVL"},
     {2, false, 0}, {4, PT_NIC_INFINIBAND, 200}, {2, 48, 2}},
    {"h100-pcie", {8, PT_NVIDIA, "NVIDIA H100 PCIe"},
     {1, false, 0}, {4, PT_NIC_INFINIBAND, 200}, {2, 48, 2}},
    {"l40s", {8, PT_NVIDIA, "NVIDIA L40S"},
     {1, false, 0}, {2, PT_NIC_ROCE, 200}, {2, 32, 2}},
    {"rtx-4090", {8, PT_NVIDIA, "NVIDIA GeForce RTX 4090"},
     {1, false, 0}, {1, PT_NIC_ROCE, 100}, {2, 32, 2}},
    {"rtx-5090", {8, PT_NVIDIA, "NVIDIA GeForce RTX 5090"},
     {1, false, 0}, {1, PT_NIC_ROCE, 100}, {2, 32, 2}},
    {PT_SANDBOX_PRESET, {4, PT_NVIDIA, "pretend GPU"},
     {4, false, 0}, {2, PT_NIC_INFINIBAND, 0}, {0, 0, 0}},
    /* clang-format on */
};

const char *pt_node_presets(char *text, size_t size)
{
    text[0] = '\0';
    for (int i = 0; i < PT_COUNT(presets); i++)
        pt_append(text, size, "%s%s", i ? ", " : "", presets[i].name);
    return text;
}

int pt_preset_find(const char *name)
{
    int index = PT_COUNT(presets) - 1;
    while (index >= 0 && strcasecmp(name, presets[index].name) != 0)
        index--;
    return index;
}

static void build_gpu(const struct preset *preset, int index, struct pt_node *node)
{
    struct pt_gpu *gpu = &node->gpus[index];
    gpu->vendor = preset->gpus.vendor;
    gpu->domain = index / preset->links.gpus;
    uint64_t domain = pt_first_bits(preset->links.gpus) << gpu->domain * preset->links.gpus;
    gpu->peers = preset->links.switched ? 0 : domain & ~pt_bit(index);
    gpu->nics = pt_bit(index * preset->nics.count / preset->gpus.count);
    snprintf(gpu->pci, sizeof gpu->pci, "0000:%02x:00.0", (uint8_t)(0x10 * (index + 1)));
    snprintf(gpu->model, sizeof gpu->model, "%s", preset->gpus.model);

    int socket = index * preset->cpus.sockets / preset->gpus.count;
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        if (node->cores[cpu] / preset->cpus.cores == socket)
            pt_cpuset_add(&gpu->cpus, cpu);
}

int pt_preset_build(int index, struct pt_node *node, struct pt_error *error)
{
    const struct preset *preset = &presets[index];
    int cores = preset->cpus.sockets * preset->cpus.cores;
    if (pt_node_allocate(node, preset->gpus.count, preset->nics.count, cores * preset->cpus.threads,
                         error))
        return -1;
    node->switched = preset->links.switched;
    node->rack_nodes = preset->links.rack_nodes;

    /* As Linux numbers them on x86: each core's first thread, then each core's second. */
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        node->cores[cpu] = cpu % cores;
    for (int i = 0; i < preset->gpus.count; i++)
        build_gpu(preset, i, node);
    for (int i = 0; i < preset->nics.count; i++) {
        struct pt_nic *nic = &node->nics[i];
        int first_gpu = i * preset->gpus.count / preset->nics.count;
        nic->kind = preset->nics.kind;
        nic->gbps = preset->nics.gbps;
        snprintf(nic->name, sizeof nic->name, "mlx5_%d", i);
        snprintf(nic->pci, sizeof nic->pci, "0000:%02x:00.0", (uint8_t)(0x10 * first_gpu + 0x11));
    }
    if (preset->gpus.vendor != PT_INTEL)
        return 0;
    node->notes = strdup("this preset is for planning: a launch does not place Gaudi cards\n");
    return node->notes ? 0 : pt_out_of_memory(error);
}
