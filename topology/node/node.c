#include "topology/node/node.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

int pt_node_allocate(struct pt_node *node, int gpus, int nics, int cpus, struct pt_error *error)
{
    /* One spare each, since calloc(0) may return NULL. */
    *node = (struct pt_node){
        .gpu_count = gpus,
        .nic_count = nics,
        .cpu_count = cpus,
        .gpus = calloc(gpus + 1, sizeof *node->gpus),
        .nics = calloc(nics + 1, sizeof *node->nics),
        .cores = calloc(cpus + 1, sizeof *node->cores),
    };
    if (node->gpus && node->nics && node->cores)
        return 0;
    pt_node_free(node);
    return pt_out_of_memory(error);
}

void pt_node_free(struct pt_node *node)
{
    free(node->gpus);
    free(node->nics);
    free(node->cores);
    free(node->notes);
    *node = (struct pt_node){0};
}

uint64_t pt_node_all_gpus(const struct pt_node *node)
{
    return pt_first_bits(node->gpu_count);
}

int pt_pci_compare(const char *a, const char *b)
{
    /* Only the domain varies in width, and NVML pads it further than Linux does. */
    a += strspn(a, "0");
    b += strspn(b, "0");
    int longer = (int)strlen(a) - (int)strlen(b);
    return longer ? longer : strcasecmp(a, b);
}

int pt_node_find_gpu(const struct pt_node *node, const char *id)
{
    for (int i = 0; *id && i < node->gpu_count; i++) {
        const struct pt_gpu *gpu = &node->gpus[i];
        if (!strcasecmp(gpu->uuid, id) || (*gpu->pci && !pt_pci_compare(gpu->pci, id)))
            return i;
    }
    return -1;
}

static int least_used(uint64_t nics, const int users[PT_MAX_NICS])
{
    int best = -1;
    for (; nics; nics &= nics - 1)
        if (best < 0 || users[__builtin_ctzll(nics)] < users[best])
            best = __builtin_ctzll(nics);
    return best;
}

/* Those with the fewest choices go first, lest a neighbour take the only one that they have. */
void pt_node_share_nics(const struct pt_node *node, int nics[PT_MAX_GPUS])
{
    int users[PT_MAX_NICS] = {0};
    for (int choices = 0, served = 0; served < node->gpu_count; choices++) {
        for (int gpu = 0; gpu < node->gpu_count; gpu++) {
            if (__builtin_popcountll(node->gpus[gpu].nics) != choices)
                continue;
            served++;
            nics[gpu] = least_used(node->gpus[gpu].nics, users);
            if (choices)
                users[nics[gpu]]++;
        }
    }
}

static const struct {
    const char *name, *link;
} vendors[PT_VENDOR_COUNT] = {
    [PT_NVIDIA] = {"nvidia", "NVLink"},
    [PT_AMD] = {"amd", "xGMI"},
    [PT_INTEL] = {"intel", "Xe Link"},
};

const char *pt_vendor_name(enum pt_vendor vendor)
{
    return vendors[vendor].name;
}

const char *pt_vendor_link_name(enum pt_vendor vendor)
{
    return vendors[vendor].link;
}

const char *pt_nic_kind_name(enum pt_nic_kind kind)
{
    static const char *const names[PT_NIC_KIND_COUNT] = {
        [PT_NIC_UNKNOWN] = "RDMA",
        [PT_NIC_INFINIBAND] = "InfiniBand",
        [PT_NIC_SLINGSHOT] = "Slingshot",
        [PT_NIC_OMNI_PATH] = "Omni-Path",
        [PT_NIC_EFA] = "EFA",
        [PT_NIC_ROCE] = "RoCE",
        [PT_NIC_ETHERNET] = "Ethernet",
    };
    return names[kind];
}
