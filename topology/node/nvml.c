/*
 * Asks NVIDIA's driver about links, which the hwloc of most distributions cannot see. NVML is
 * loaded at run time and declared here, so that neither building nor running needs it.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/input.h"
#include "topology/node/links.h"
#include "topology/node/sources.h"

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3 }; /* nvmlReturn_t */
enum { REMOTE_GPU = 0, REMOTE_CPU = 1, REMOTE_SWITCH = 2 };    /* nvmlIntNvLinkDeviceType_t */
enum { TEXT_SIZE = 96, MAX_LINKS = 64 };

struct pci_info { /* nvmlPciInfo_t */
    char legacy_address[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char address[32];
};

struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*pci)(void *device, struct pci_info *pci);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*name)(void *device, char *text, unsigned size);
    int (*link_state)(void *device, unsigned link, int *active);
    int (*link_pci)(void *device, unsigned link, struct pci_info *pci);
    int (*link_type)(void *device, unsigned link, int *type); /* NULL in old drivers */
};

struct device {
    void *handle;
    char pci[PT_PCI_SIZE];
};

static bool resolve(void *library, struct nvml *nvml)
{
    const struct {
        const char *name;
        void *function;
    } symbols[] = {
        {"nvmlInit_v2", &nvml->init},
        {"nvmlShutdown", &nvml->shutdown},
        {"nvmlDeviceGetCount_v2", &nvml->count},
        {"nvmlDeviceGetHandleByIndex_v2", &nvml->handle},
        {"nvmlDeviceGetPciInfo_v3", &nvml->pci},
        {"nvmlDeviceGetUUID", &nvml->uuid},
        {"nvmlDeviceGetName", &nvml->name},
        {"nvmlDeviceGetNvLinkState", &nvml->link_state},
        {"nvmlDeviceGetNvLinkRemotePciInfo_v2", &nvml->link_pci},
        {"nvmlDeviceGetNvLinkRemoteDeviceType", &nvml->link_type},
    };
    for (int i = 0; i < PT_COUNT(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && symbols[i].function != &nvml->link_type)
            return false;
        memcpy(symbols[i].function, &address, sizeof address);
    }
    return true;
}

static void format_pci(const struct pci_info *info, char pci[PT_PCI_SIZE])
{
    snprintf(pci, PT_PCI_SIZE, "%04x:%02x:%02x.0", info->domain, (uint8_t)info->bus,
             (uint8_t)info->device);
}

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
            format_pci(&info, devices[count++].pci);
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
                        const struct pt_node *node, int gpu, struct pt_links *links)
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
    format_pci(&info, pci);
    int peer = pt_node_find_gpu(node, pci);
    if (peer >= 0)
        links->peers[gpu] |= pt_bit(peer);
    return peer >= 0 || type == REMOTE_GPU;
}

static void read_links(const struct nvml *nvml, void *device, const struct pt_node *node, int gpu,
                       struct pt_links *links)
{
    bool complete = true;
    for (unsigned link = 0; link < MAX_LINKS; link++) {
        int active = 0, result = nvml->link_state(device, link, &active);
        if (result == SUCCESS && active)
            complete &= follow_link(nvml, device, link, node, gpu, links);
        else if (result != SUCCESS && result != NOT_SUPPORTED && result != INVALID_ARGUMENT)
            complete = false;
    }
    if (complete || links->peers[gpu] || links->switched & pt_bit(gpu))
        links->known |= pt_bit(gpu);
}

static int probe(const struct nvml *nvml, struct pt_node *node, struct pt_error *error)
{
    struct device devices[PT_MAX_GPUS];
    int count = list_devices(nvml, devices);
    for (int i = 0; i < count; i++) {
        struct pt_gpu gpu = {.vendor = PT_NVIDIA, .domain = PT_UNKNOWN_DOMAIN};
        memcpy(gpu.pci, devices[i].pci, sizeof gpu.pci);
        if (pt_node_find_gpu(node, gpu.pci) < 0 && pt_node_add_gpu(node, &gpu, error))
            return -1;
    }

    struct pt_links links = {0};
    for (int i = 0; i < count; i++) {
        int gpu = pt_node_find_gpu(node, devices[i].pci);
        read_names(nvml, devices[i].handle, &node->gpus[gpu]);
        read_links(nvml, devices[i].handle, node, gpu, &links);
    }
    if (links.known)
        pt_links_apply(&links, node);
    return 0;
}

int pt_nvml_complete(struct pt_node *node, struct pt_error *error)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return 0;
    struct nvml nvml;
    int status = 0;
    if (resolve(library, &nvml) && nvml.init() == SUCCESS) {
        status = probe(&nvml, node, error);
        nvml.shutdown();
    }
    dlclose(library);
    return status;
}
