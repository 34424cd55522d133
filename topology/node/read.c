/* Decides where a node's description comes from, and tells a capture's format by its content. */
#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "topology/input.h"
#include "topology/node/sources.h"

/*
 * Common machines, idealised: GPUs and NICs are spread evenly over the sockets, and their PCI
 * addresses and NIC names are made up.
 */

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
    /* Three of each Gaudi's own Ethernet ports leave the node, and count as one NIC. */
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

/* In any letter case; -1 if there is none. */
static int find_preset(const char *name)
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

static int build_preset(int index, struct pt_node *node, struct pt_error *error)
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
    node->notes =
        strdup("this preset is for planning: a launch does not place Gaudi accelerators\n");
    return node->notes ? 0 : pt_out_of_memory(error);
}

/* This machine. hwloc describes it in XML, so that it is read just as a capture of it would be. */

enum { VALUE_SIZE = 64 };

/* Returns `value`, which is "" if the file cannot be read. */
static const char *read_value(const char *sys, const char *class, const char *name,
                              const char *attribute, char value[VALUE_SIZE])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/class/%s/%s/%s", sys, class, name, attribute);
    pt_file_peek(path, value, VALUE_SIZE);
    value[strcspn(value, "\n")] = '\0';
    return value;
}

static void complete_rdma(const char *sys, struct pt_nic *nic)
{
    char value[VALUE_SIZE];
    /* "400 Gb/sec (4X NDR)". A port that is down gives a rate too, which means nothing. */
    long rate = strtol(read_value(sys, "infiniband", nic->name, "ports/1/rate", value), NULL, 10);
    if (nic->port == PT_PORT_UP && rate > 0 && rate <= INT_MAX)
        nic->gbps = (int)rate;

    /* A ConnectX port does either, whatever its PCI class. */
    if (nic->kind == PT_NIC_EFA || nic->kind == PT_NIC_OMNI_PATH)
        return;
    read_value(sys, "infiniband", nic->name, "ports/1/link_layer", value);
    if (!strcmp(value, "InfiniBand"))
        nic->kind = PT_NIC_INFINIBAND;
    if (!strcmp(value, "Ethernet"))
        nic->kind = PT_NIC_ROCE;
}

static void complete_slingshot(const char *sys, struct pt_nic *nic)
{
    char value[VALUE_SIZE];
    read_value(sys, "net", nic->name, "operstate", value);
    if (!strcmp(value, "up"))
        nic->port = PT_PORT_UP;
    if (!strcmp(value, "down"))
        nic->port = PT_PORT_DOWN;
}

void pt_ports_complete(const char *sys, struct pt_draft *draft)
{
    for (int i = 0; i < draft->nic_count; i++) {
        struct pt_nic *nic = &draft->nics[i].nic;
        if (nic->kind == PT_NIC_SLINGSHOT)
            complete_slingshot(sys, nic);
        else if (nic->port == PT_PORT_UNKNOWN && !strcmp(nic->name, nic->pci))
            nic->port = PT_PORT_DOWN; /* no driver has taken it */
        else
            complete_rdma(sys, nic);
    }
}

static int read_hwloc(struct pt_draft *draft, struct pt_error *error)
{
    /* These start GPU runtimes, open X displays or visit every CPU, and add nothing we use. */
    static const char *const unwanted[] = {"cuda", "opencl", "nvml", "gl", "x86"};
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology))
        return pt_out_of_memory(error);
    /* By default hwloc drops I/O objects, and the CPUs outside this process's cgroup. */
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    for (int i = 0; i < PT_COUNT(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    char *exported;
    int size, status;
    if (hwloc_topology_load(topology) ||
        hwloc_topology_export_xmlbuffer(topology, &exported, &size, 0)) {
        status = pt_fail(error, "hwloc cannot read this machine: %s; see what lstopo says",
                         strerror(errno));
    } else {
        status = pt_xml_read(exported, "topology", pt_hwloc_read, draft, error);
        hwloc_free_xmlbuffer(topology, exported);
    }
    hwloc_topology_destroy(topology);
    return status;
}

/* This machine, from hwloc, sysfs and NVML. */
static int read_live(struct pt_draft *draft, struct pt_error *error)
{
    if (read_hwloc(draft, error))
        return -1;
    draft->notes[0] = '\0'; /* they speak of how to capture a node */
    pt_ports_complete("/sys", draft);
    return pt_nvml_complete(draft, error);
}

static bool same_gpus(const struct pt_draft *live, const struct pt_draft *capture)
{
    for (int i = 0; i < capture->gpu_count; i++) {
        const struct pt_gpu *gpu = &capture->gpus[i];
        if (gpu->vendor != live->gpus[i].vendor ||
            (*gpu->pci && pt_pci_compare(gpu->pci, live->gpus[i].pci)))
            return false;
    }
    return live->gpu_count && live->gpu_count == capture->gpu_count;
}

/* By address where the capture has one, since names are what differs between nodes. */
static const struct pt_nic *find_counterpart(const struct pt_draft *live, const struct pt_nic *nic)
{
    int found = pt_draft_find_nic(live, nic->name);
    if (*nic->pci && (found < 0 || pt_pci_compare(live->nics[found].nic.pci, nic->pci)))
        for (int i = live->nic_count - 1; i >= 0; i--)
            if (!pt_pci_compare(live->nics[i].nic.pci, nic->pci))
                found = i;
    return found < 0 ? NULL : &live->nics[found].nic;
}

void pt_live_overlay(struct pt_draft *live, struct pt_draft *capture)
{
    pt_draft_sort(live);
    pt_draft_sort(capture);
    if (!same_gpus(live, capture))
        return;
    for (int i = 0; i < capture->gpu_count; i++) {
        struct pt_gpu *gpu = &capture->gpus[i];
        memcpy(gpu->pci, live->gpus[i].pci, sizeof gpu->pci);
        memcpy(gpu->uuid, live->gpus[i].uuid, sizeof gpu->uuid);
        gpu->partitions = live->gpus[i].partitions;
    }
    for (int i = 0; i < capture->nic_count; i++) {
        const struct pt_nic *nic = find_counterpart(live, &capture->nics[i].nic);
        if (nic)
            capture->nics[i].nic = *nic;
    }
    if (!capture->links.known)
        capture->links = live->links;
    if (!capture->cpu_count) {
        capture->cpu_count = live->cpu_count;
        memcpy(capture->cores, live->cores, sizeof capture->cores);
    }
    capture->rack_nodes = live->rack_nodes;
    memcpy(capture->clique, live->clique, sizeof capture->clique);
}

static int read_format(char *text, struct pt_draft *draft, struct pt_error *error)
{
    if (!text[strspn(text, " \t\n")])
        return pt_refuse(error, "the file is empty; see whether the command that wrote it failed");
    pt_xml_blank_comments(text);
    if (pt_xml_find_tag(text, "topology"))
        return pt_xml_read(text, "topology", pt_hwloc_read, draft, error);
    if (pt_xml_find_tag(text, "system"))
        return pt_xml_read(text, "system", pt_nccl_read, draft, error);
    if (pt_is_amd_smi(text))
        return pt_amd_smi_read(text, draft, error);
    int status = pt_nvidia_smi_read(text, draft, error);
    if (status <= 0)
        return status;
    return pt_refuse(error, "this is not hwloc XML, NCCL topology XML or the output of `nvidia-smi "
                            "topo -m`, `amd-smi topology` or `rocm-smi --showtopo`; capture the "
                            "node with `lstopo --whole-io node.xml`");
}

int pt_capture_read(char *text, struct pt_draft *draft, struct pt_error *error)
{
    if (read_format(text, draft, error))
        return -1;
    for (int i = 0; i < draft->nic_count; i++)
        draft->nics[i].nic.port = PT_PORT_UNKNOWN;
    return 0;
}

enum { MAX_CAPTURE_BYTES = 8 << 20 }; /* the largest real ones have about 300 KB */

static int read_capture(const char *file, struct pt_draft *draft, struct pt_error *error)
{
    char *text;
    if (pt_input_read(file, MAX_CAPTURE_BYTES, &text, error))
        return -1;
    int status = pt_capture_read(text, draft, error);
    if (status && draft->line > 0)
        pt_error_prefix(error, "%s:%d", file, draft->line);
    else if (status)
        pt_error_prefix(error, "%s", file);
    free(text);
    return status;
}

/* A machine that cannot be read is one reason to give a capture, so `here` that is no error. */
static int read_drafted(const char *file, bool here, struct pt_node *node, struct pt_error *error)
{
    struct pt_error ignored;
    struct pt_draft *draft = calloc(2, sizeof *draft);
    if (!draft)
        return pt_out_of_memory(error);
    struct pt_draft *live = draft + 1;
    int status = file ? read_capture(file, draft, error) : read_live(draft, error);
    if (!status && file && here && !read_live(live, &ignored))
        pt_live_overlay(live, draft);
    if (!status)
        status = pt_draft_finish(draft, node, error);
    free(draft);
    return status;
}

static int read_node(const char *what, bool here, struct pt_node *node, struct pt_error *error)
{
    char names[256];
    *node = (struct pt_node){0};
    int preset = what ? find_preset(what) : -1;
    if (preset < 0 && what && !strchr(what, '/') && !pt_path_exists(what))
        return pt_refuse(error, "'%s' is neither a preset nor a file; use %s or a capture file",
                         what, pt_node_presets(names, sizeof names));
    int status =
        preset < 0 ? read_drafted(what, here, node, error) : build_preset(preset, node, error);
    if (status)
        pt_node_free(node);
    return status;
}

int pt_node_read(const char *what, struct pt_node *node, struct pt_error *error)
{
    return read_node(what, false, node, error);
}

int pt_node_read_here(const char *what, struct pt_node *node, struct pt_error *error)
{
    return read_node(what, true, node, error);
}

void pt_node_take_addresses(struct pt_node *node)
{
    struct pt_node live;
    struct pt_error ignored;
    if (pt_node_read(NULL, &live, &ignored))
        return;
    bool alike = live.gpu_count == node->gpu_count;
    for (int i = 0; alike && i < live.gpu_count; i++)
        alike = live.gpus[i].vendor == node->gpus[i].vendor;
    for (int i = 0; alike && i < live.gpu_count; i++)
        memcpy(node->gpus[i].pci, live.gpus[i].pci, sizeof live.gpus[i].pci);
    pt_node_free(&live);
}
