#include "topology/node/nvml_library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"

static bool resolve(struct nvml *nvml)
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
        {"nvmlDeviceGetFieldValues", &nvml->fields},
        {"nvmlDeviceGetMigMode", &nvml->mig_mode},
        {"nvmlDeviceGetMaxMigDeviceCount", &nvml->mig_limit},
        {"nvmlDeviceGetMigDeviceHandleByIndex", &nvml->mig_handle},
        {"nvmlDeviceGetGpuFabricInfo", &nvml->fabric},
        {"nvmlDeviceGetGpuFabricInfoV", &nvml->fabric_v2},
    };
    bool optional = false;
    for (int i = 0; i < PT_COUNT(symbols); i++) {
        void *address = dlsym(nvml->library, symbols[i].name);
        optional |= symbols[i].function == &nvml->link_type;
        if (!address && !optional)
            return false;
        memcpy(symbols[i].function, &address, sizeof address);
    }
    return true;
}

int pt_nvml_open(struct nvml *nvml)
{
    nvml->library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!nvml->library)
        return LIBRARY_NOT_FOUND;
    int result = resolve(nvml) ? nvml->init() : FUNCTION_NOT_FOUND;
    if (result != SUCCESS)
        dlclose(nvml->library);
    return result;
}

void pt_nvml_close(const struct nvml *nvml)
{
    nvml->shutdown();
    dlclose(nvml->library);
}

void pt_nvml_format_pci(const struct pci_info *info, char pci[PT_PCI_SIZE])
{
    snprintf(pci, PT_PCI_SIZE, "%04x:%02x:%02x.0", info->domain, (uint8_t)info->bus,
             (uint8_t)info->device);
}

static bool read_field(const struct nvml *nvml, void *device, unsigned id, unsigned scope,
                       unsigned *number)
{
    struct field_value field = {.id = id, .scope = scope};
    if (!nvml->fields || nvml->fields(device, 1, &field) != SUCCESS || field.result != SUCCESS)
        return false;
    *number = field.value.number;
    return true;
}

/* From Hopper on the field is the authority, as for NCCL. An idle link sleeps, and wakes on use. */
int pt_nvml_link_state(const struct nvml *nvml, void *device, unsigned link, int *active)
{
    unsigned count, state;
    if (read_field(nvml, device, FIELD_LINK_COUNT, 0, &count) && link >= count)
        return INVALID_ARGUMENT;
    if (!read_field(nvml, device, FIELD_LINK_STATE, link, &state))
        return nvml->link_state(device, link, active);
    *active = state == LINK_ACTIVE || state == LINK_ASLEEP;
    return SUCCESS;
}

bool pt_nvml_is_left_out(const struct fabric_info_v2 *reply)
{
    return (reply->health >> HEALTH_CONFIGURATION & 0xf) > CONFIGURATION_CORRECT ||
           (reply->health >> HEALTH_IN_PARTITION & 0x3) == HEALTH_FALSE;
}

bool pt_nvml_read_fabric(const struct nvml *nvml, void *device, struct fabric_info_v2 *reply)
{
    *reply = (struct fabric_info_v2){.version = sizeof *reply | 2U << 24};
    return (nvml->fabric_v2 && nvml->fabric_v2(device, reply) == SUCCESS) ||
           (nvml->fabric && nvml->fabric(device, &reply->info) == SUCCESS);
}
