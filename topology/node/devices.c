#include "topology/node/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/input.h"
#include "topology/node/links.h"

enum {
    VENDOR_AMD = 0x1002,
    VENDOR_NVIDIA = 0x10de,
    VENDOR_CRAY = 0x17db,
    VENDOR_INTEL = 0x8086,
    DEVICE_ES1000 = 0x515e, /* AMD's console chip in older servers */
    BASE_CLASS_NETWORK = 0x02,
    BASE_CLASS_DISPLAY = 0x03,
    BASE_CLASS_ACCELERATOR = 0x12,
    CLASS_OTHER_BRIDGE = 0x0680,
};

struct nic_list {
    int count;
    hwloc_obj_t devices[PT_MAX_NICS];
};

static void format_pci(hwloc_obj_t device, char pci[PT_PCI_SIZE])
{
    const struct hwloc_pcidev_attr_s *at = &device->attr->pcidev;
    snprintf(pci, PT_PCI_SIZE, "%04x:%02x:%02x.%x", at->domain, at->bus, at->dev, at->func);
}

/*
 * The vendor of a GPU, or -1 for another device. The class alone does not tell: a BMC's console
 * has that of many GPUs. Nor do OS devices, which depend on how hwloc was built.
 */
static int gpu_vendor(hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    int base_class = pci->class_id >> 8;
    if (base_class != BASE_CLASS_DISPLAY && base_class != BASE_CLASS_ACCELERATOR)
        return -1;
    if (pci->vendor_id == VENDOR_NVIDIA)
        return PT_NVIDIA;
    if (pci->vendor_id == VENDOR_AMD && pci->device_id != DEVICE_ES1000)
        return PT_AMD;
    /* Intel's integrated graphics are on bus 0. */
    if (pci->vendor_id == VENDOR_INTEL && base_class == BASE_CLASS_DISPLAY && pci->bus != 0)
        return PT_INTEL;
    return -1;
}

static bool is_nvswitch(hwloc_obj_t object)
{
    return object && object->type == HWLOC_OBJ_PCI_DEVICE &&
           object->attr->pcidev.vendor_id == VENDOR_NVIDIA &&
           object->attr->pcidev.class_id == CLASS_OTHER_BRIDGE;
}

/* The name of a NIC that can do RDMA, or NULL. Slingshot has an interface but no verbs device. */
static const char *nic_name(hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    bool slingshot = pci->vendor_id == VENDOR_CRAY && pci->class_id >> 8 == BASE_CLASS_NETWORK;
    hwloc_obj_osdev_type_t kind = slingshot ? HWLOC_OBJ_OSDEV_NETWORK : HWLOC_OBJ_OSDEV_OPENFABRICS;
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling)
        if (child->type == HWLOC_OBJ_OS_DEVICE && child->attr->osdev.type == kind)
            return child->name;
    return NULL;
}

static int compare_devices(const void *a, const void *b)
{
    char left[PT_PCI_SIZE], right[PT_PCI_SIZE];
    format_pci(*(const hwloc_obj_t *)a, left);
    format_pci(*(const hwloc_obj_t *)b, right);
    return pt_pci_compare(left, right);
}

static int list_nics(hwloc_topology_t topology, struct nic_list *nics, struct pt_error *error)
{
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(topology, device));) {
        if (!nic_name(device))
            continue;
        if (nics->count == PT_MAX_NICS)
            return pt_refuse(error,
                             "the node has more than %d RDMA NICs, which is the limit; describe "
                             "it by a capture without the spare ones",
                             PT_MAX_NICS);
        nics->devices[nics->count++] = device;
    }
    qsort(nics->devices, nics->count, sizeof(hwloc_obj_t), compare_devices);
    return 0;
}

/* The depth of the lowest object above both. hwloc's own depths do not order I/O objects. */
static int closeness(hwloc_obj_t a, hwloc_obj_t b)
{
    int shared = 0;
    for (hwloc_obj_t above_a = a; above_a; above_a = above_a->parent)
        for (hwloc_obj_t above_b = b; above_b; above_b = above_b->parent)
            shared += above_a == above_b;
    return shared;
}

static uint64_t nearest_nics(hwloc_obj_t gpu, const struct nic_list *nics)
{
    uint64_t nearest = 0;
    int best = 0;
    for (int i = 0; i < nics->count; i++) {
        int score = closeness(gpu, nics->devices[i]);
        if (score >= best)
            nearest = (score == best ? nearest : 0) | pt_bit(i);
        best = (int)pt_max(best, score);
    }
    return nearest;
}

/* Copies the first value of `key` among the OS devices of `device`, if there is one. */
static void copy_info(hwloc_obj_t device, const char *key, char *label, size_t size)
{
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
        const char *value = hwloc_obj_get_info_by_name(child, key);
        if (value && *value) {
            pt_input_label(label, size, value, strlen(value));
            return;
        }
    }
}

static struct pt_gpu describe_gpu(hwloc_topology_t topology, hwloc_obj_t device,
                                  const struct nic_list *nics)
{
    struct pt_gpu gpu = {.vendor = gpu_vendor(device), .nics = nearest_nics(device, nics)};
    format_pci(device, gpu.pci);
    const char *product = hwloc_obj_get_info_by_name(device, "PCIDevice");
    if (product)
        pt_input_label(gpu.model, sizeof gpu.model, product, strlen(product));
    copy_info(device, "GPUModel", gpu.model, sizeof gpu.model);
    copy_info(device, "NVIDIAUUID", gpu.uuid, sizeof gpu.uuid);

    hwloc_const_cpuset_t near = hwloc_get_non_io_ancestor_obj(topology, device)->cpuset;
    for (int cpu = 0; cpu < PT_MAX_CPUS; cpu++)
        if (hwloc_bitmap_isset(near, cpu))
            pt_cpuset_add(&gpu.cpus, cpu);
    return gpu;
}

/* The GPU that an object of a link matrix is or belongs to; else -1. */
static int gpu_of(const struct pt_node *node, hwloc_obj_t object)
{
    while (object && object->type == HWLOC_OBJ_OS_DEVICE)
        object = object->parent;
    if (!object || object->type != HWLOC_OBJ_PCI_DEVICE)
        return -1;
    char pci[PT_PCI_SIZE];
    format_pci(object, pci);
    return pt_node_find_gpu(node, pci);
}

/* A link to a CPU, as POWER machines have, joins no GPUs. */
static void read_matrix(const struct pt_node *node, const struct hwloc_distances_s *matrix,
                        struct pt_links *links)
{
    size_t size = matrix->nbobjs;
    for (size_t from = 0; from < size; from++) {
        int gpu = gpu_of(node, matrix->objs[from]);
        if (gpu < 0)
            continue;
        links->known |= pt_bit(gpu);
        for (size_t to = 0; to < size; to++) {
            if (!matrix->values[from * size + to])
                continue;
            int peer = gpu_of(node, matrix->objs[to]);
            if (peer >= 0)
                links->peers[gpu] |= pt_bit(peer);
            else if (is_nvswitch(matrix->objs[to]))
                links->switched |= pt_bit(gpu);
        }
    }
}

/* Without a matrix, an NVSwitch in the PCI tree still shows what kind of board this is. */
static void infer_switched(hwloc_topology_t topology, const struct pt_node *node,
                           struct pt_links *links)
{
    hwloc_obj_t device = hwloc_get_next_pcidev(topology, NULL);
    while (device && !is_nvswitch(device))
        device = hwloc_get_next_pcidev(topology, device);
    for (int gpu = 0; device && gpu < node->gpu_count; gpu++)
        if (node->gpus[gpu].vendor == PT_NVIDIA)
            links->switched |= pt_bit(gpu);
    links->known = links->switched;
}

static void read_links(hwloc_topology_t topology, struct pt_node *node)
{
    static const char *const names[] = {"NVLinkBandwidth", "XGMIBandwidth", "XeLinkBandwidth"};
    struct pt_links links = {0};
    for (int i = 0; i < PT_COUNT(names); i++) {
        struct hwloc_distances_s *matrix;
        unsigned count = 1;
        if (hwloc_distances_get_by_name(topology, names[i], &count, &matrix, 0) || !count)
            continue;
        read_matrix(node, matrix, &links);
        hwloc_distances_release(topology, matrix);
    }
    if (!links.known)
        infer_switched(topology, node, &links);
    pt_links_apply(&links, node);
}

static int count_cpus(hwloc_topology_t topology, int *count, struct pt_error *error)
{
    *count = 0;
    for (hwloc_obj_t pu = NULL; (pu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, pu));) {
        if (pu->os_index >= PT_MAX_CPUS)
            return pt_refuse(error, "the node has a CPU numbered %u, and the limit is %d CPUs",
                             pu->os_index, PT_MAX_CPUS);
        *count = (int)pt_max(*count, pu->os_index + 1);
    }
    return 0;
}

static void read_cores(hwloc_topology_t topology, struct pt_node *node)
{
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        node->cores[cpu] = -1;
    for (hwloc_obj_t pu = NULL; (pu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, pu));) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, pu);
        if (core && core->logical_index < PT_MAX_CPUS)
            node->cores[pu->os_index] = (int)core->logical_index;
    }
}

int pt_devices_collect(hwloc_topology_t topology, struct pt_node *node, struct pt_error *error)
{
    struct nic_list nics = {0};
    int cpus;
    if (list_nics(topology, &nics, error) || count_cpus(topology, &cpus, error) ||
        pt_node_allocate(node, 0, nics.count, cpus, error))
        return -1;

    read_cores(topology, node);
    for (int i = 0; i < nics.count; i++) {
        const char *name = nic_name(nics.devices[i]);
        pt_input_label(node->nics[i].name, PT_LABEL_SIZE, name, strlen(name));
        format_pci(nics.devices[i], node->nics[i].pci);
    }
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(topology, device));) {
        if (gpu_vendor(device) < 0)
            continue;
        struct pt_gpu gpu = describe_gpu(topology, device, &nics);
        if (pt_node_add_gpu(node, &gpu, error))
            return -1;
    }
    read_links(topology, node);
    return 0;
}
