/* Asks NVIDIA's driver about links, which the hwloc of most distributions cannot see. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/input.h"
#include "topology/node/nvml_library.h"
#include "topology/node/sources.h"
#include "topology/node/usable.h"

enum { RACK_GPUS = 72 }; /* NVML does not tell a rack's size, so it is taken for an NVL72 */

struct device {
    void *handle;
    char pci[PT_PCI_SIZE];
};

/* Leaves out those that this process may not open, as under a device cgroup. */
static int list_devices(const struct nvml *nvml, struct device devices[PT_MAX_GPUS])
{
    unsigned total = 0;
    int count = 0;
    if (nvml->count(&total) != SUCCESS)
        return 0;
    for (unsigned i = 0; i < total && count < PT_MAX_GPUS; i++) {
        struct pci_info info;
        if (nvml->handle(i, &devices[count].handle) == SUCCESS &&
            nvml->pci(devices[count].handle, &info) == SUCCESS)
            pt_nvml_format_pci(&info, devices[count++].pci);
    }
    return count;
}

static void read_names(const struct nvml *nvml, void *device, struct pt_gpu *gpu)
{
    char text[TEXT_SIZE];
    if (nvml->uuid(device, text, sizeof text) == SUCCESS)
        pt_input_label(gpu->uuid, sizeof gpu->uuid, text, strnlen(text, sizeof text));
    if (nvml->name(device, text, sizeof text) == SUCCESS)
        pt_input_label(gpu->model, sizeof gpu->model, text, strnlen(text, sizeof text));
}

/* Records where an active link ends. False if NVML does not say. */
static bool follow_link(const struct nvml *nvml, void *device, unsigned link,
                        const struct pt_draft *draft, int gpu, struct pt_links *links)
{
    /* The type comes first: a switch outside this machine's PCI tree has no address. */
    int type = -1;
    if (!nvml->link_type || nvml->link_type(device, link, &type) != SUCCESS)
        type = -1;
    if (type == REMOTE_SWITCH)
        links->switched |= pt_bit(gpu);
    if (type == REMOTE_SWITCH || type == REMOTE_CPU)
        return true;

    struct pci_info info;
    char pci[PT_PCI_SIZE];
    if (nvml->link_pci(device, link, &info) != SUCCESS)
        return false;
    pt_nvml_format_pci(&info, pci);
    int peer = pt_draft_find_gpu(draft, pci);
    if (peer >= 0)
        links->peers[gpu] |= pt_bit(peer);
    return peer >= 0 || type == REMOTE_GPU;
}

static void read_links(const struct nvml *nvml, void *device, const struct pt_draft *draft, int gpu,
                       struct pt_links *links)
{
    bool complete = true;
    for (unsigned link = 0; link < MAX_LINKS; link++) {
        int active = 0, result = pt_nvml_link_state(nvml, device, link, &active);
        if (result == SUCCESS && active)
            complete &= follow_link(nvml, device, link, draft, gpu, links);
        else if (result != SUCCESS && result != NOT_SUPPORTED && result != INVALID_ARGUMENT)
            complete = false;
    }
    if (complete || links->peers[gpu] || links->switched & pt_bit(gpu))
        links->known |= pt_bit(gpu);
}

/* How many MIG instances this process can see; -1 if the GPU is not in MIG mode. */
static int count_instances(const struct nvml *nvml, void *device)
{
    unsigned mode, pending, limit;
    if (!nvml->mig_mode || nvml->mig_mode(device, &mode, &pending) != SUCCESS ||
        mode != MIG_ENABLED)
        return -1;
    if (!nvml->mig_limit || !nvml->mig_handle || nvml->mig_limit(device, &limit) != SUCCESS)
        return 0;
    int count = 0;
    void *instance;
    for (unsigned i = 0; i < limit && i < PT_MAX_GPUS; i++)
        count += nvml->mig_handle(device, i, &instance) == SUCCESS;
    return count;
}

/* Writes "cluster UUID.clique id", or "". A board whose links end at the node has a zero UUID. */
static void read_clique(const struct nvml *nvml, void *device, char clique[PT_LABEL_SIZE])
{
    struct fabric_info_v2 reply;
    const struct fabric_info *info = &reply.info;
    const unsigned char zeros[sizeof info->cluster] = {0};
    bool told = pt_nvml_read_fabric(nvml, device, &reply);
    clique[0] = '\0';
    if (!told || info->state != FABRIC_COMPLETED || info->status != SUCCESS ||
        !memcmp(info->cluster, zeros, sizeof zeros) || pt_nvml_is_left_out(&reply))
        return;
    for (int i = 0; i < PT_COUNT(info->cluster); i++)
        pt_append(clique, PT_LABEL_SIZE, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                  info->cluster[i]);
    pt_append(clique, PT_LABEL_SIZE, ".%u", info->clique);
}

/* The node is in a rack only if all its GPUs are in the same one. */
static void read_rack(const struct nvml *nvml, const struct device *devices, int count,
                      struct pt_draft *draft)
{
    char first[PT_LABEL_SIZE] = "", other[PT_LABEL_SIZE];
    for (int i = 0; i < count; i++) {
        read_clique(nvml, devices[i].handle, i ? other : first);
        if (i && strcmp(first, other) != 0) {
            pt_draft_note(draft, "the GPUs are not all in one NVLink clique, so the node counts as "
                                 "being in no rack; see Fabric in `nvidia-smi -q`");
            return;
        }
    }
    memcpy(draft->clique, first, sizeof first);
    if (*first)
        draft->rack_nodes = RACK_GPUS / draft->gpu_count;
}

/* MIG instances cannot use NVLink, whatever state the links are in. */
static void isolate(uint64_t gpus, struct pt_links *links)
{
    links->known |= gpus;
    links->switched &= ~gpus;
    for (int gpu = 0; gpu < PT_MAX_GPUS; gpu++)
        links->peers[gpu] &= gpus & pt_bit(gpu) ? 0 : ~gpus;
}

static int probe(const struct nvml *nvml, struct pt_draft *draft, struct pt_error *error)
{
    struct device devices[PT_MAX_GPUS];
    int count = list_devices(nvml, devices);
    for (int i = 0; i < count; i++) {
        struct pt_gpu gpu = {.vendor = PT_NVIDIA};
        memcpy(gpu.pci, devices[i].pci, sizeof gpu.pci);
        if (pt_draft_find_gpu(draft, gpu.pci) < 0 && pt_draft_add_gpu(draft, &gpu, error) < 0)
            return -1;
    }

    struct pt_links links = {0};
    uint64_t in_mig_mode = 0;
    for (int i = 0; i < count; i++) {
        int gpu = pt_draft_find_gpu(draft, devices[i].pci);
        int instances = count_instances(nvml, devices[i].handle);
        read_names(nvml, devices[i].handle, &draft->gpus[gpu]);
        read_links(nvml, devices[i].handle, draft, gpu, &links);
        draft->gpus[gpu].partitions = (int)pt_max(instances, 0);
        in_mig_mode |= instances >= 0 ? pt_bit(gpu) : 0;
        if (!instances)
            pt_draft_note(draft, "some GPUs are in MIG mode, with no instance that we may use");
    }
    isolate(in_mig_mode, &links);
    if (links.known)
        draft->links = links;
    read_rack(nvml, devices, count, draft);
    return 0;
}

int pt_nvml_complete(struct pt_draft *draft, struct pt_error *error)
{
    struct nvml nvml;
    if (pt_nvml_open(&nvml) != SUCCESS)
        return 0;
    int status = probe(&nvml, draft, error);
    pt_nvml_close(&nvml);
    return status;
}

static int by_address(const void *a, const void *b)
{
    return pt_pci_compare(((const struct device *)a)->pci, ((const struct device *)b)->pci);
}

void pt_nvml_usable(struct pt_usable *usable)
{
    struct nvml nvml;
    struct device devices[PT_MAX_GPUS];
    if (pt_nvml_open(&nvml) != SUCCESS)
        return;
    usable->vendor = PT_NVIDIA;
    usable->count = list_devices(&nvml, devices);
    qsort(devices, (size_t)usable->count, sizeof *devices, by_address);
    for (int i = 0; i < usable->count; i++) {
        struct pt_gpu gpu = {0};
        read_names(&nvml, devices[i].handle, &gpu);
        memcpy(usable->gpus[i].pci, devices[i].pci, sizeof devices[i].pci);
        memcpy(usable->gpus[i].uuid, gpu.uuid, sizeof gpu.uuid);
    }
    pt_nvml_close(&nvml);
}
