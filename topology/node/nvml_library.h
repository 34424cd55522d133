/*
 * NVML, loaded at run time and declared here, so that neither building nor running needs it. For
 * nvml.c and nvml_health.c alone, which is why these names have no prefix.
 */
#ifndef PENTAD_TOPOLOGY_NODE_NVML_LIBRARY_H
#define PENTAD_TOPOLOGY_NODE_NVML_LIBRARY_H

#include "topology/node/node.h"

enum { /* nvmlReturn_t */
       SUCCESS = 0,
       INVALID_ARGUMENT = 2,
       NOT_SUPPORTED = 3,
       NO_PERMISSION = 4,
       INSUFFICIENT_POWER = 8,
       DRIVER_NOT_LOADED = 9,
       IRQ_ISSUE = 11,
       LIBRARY_NOT_FOUND = 12,
       FUNCTION_NOT_FOUND = 13,
       GPU_IS_LOST = 15,
       RESET_REQUIRED = 16,
       BLOCKED_BY_SYSTEM = 17,
       DRIVER_MISMATCH = 18,
};
enum { REMOTE_GPU = 0, REMOTE_CPU = 1, REMOTE_SWITCH = 2 }; /* nvmlIntNvLinkDeviceType_t */
enum { FABRIC_NOT_SUPPORTED = 0, FABRIC_COMPLETED = 3 };    /* nvmlGpuFabricState_t */
enum { FIELD_LINK_COUNT = 91, FIELD_LINK_STATE = 165 };     /* NVML_FI_DEV_NVLINK_* */
enum { LINK_ACTIVE = 1, LINK_ASLEEP = 2 };
enum { /* where the health mask's fields start: that of the configuration has 4 bits, others 2 */
       HEALTH_DEGRADED = 0,
       HEALTH_ROUTE_RECOVERY = 2,
       HEALTH_ROUTE_UNHEALTHY = 4,
       HEALTH_TIMEOUT_RECOVERY = 6,
       HEALTH_CONFIGURATION = 8,
       HEALTH_IN_PARTITION = 12,
};
enum { HEALTH_TRUE = 1, HEALTH_FALSE = 2, CONFIGURATION_CORRECT = 1 }; /* 0 is "not supported" */
enum { MIG_ENABLED = 1 };
enum { TEXT_SIZE = 96, MAX_LINKS = 64 };

struct pci_info { /* nvmlPciInfo_t */
    char legacy_address[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char address[32];
};

struct fabric_info { /* nvmlGpuFabricInfo_t */
    unsigned char cluster[16];
    int status;
    unsigned clique;
    unsigned char state;
};

struct fabric_info_v2 { /* nvmlGpuFabricInfo_v2_t */
    unsigned version;   /* its size, and 2 in the top byte */
    struct fabric_info info;
    unsigned health;
};

_Static_assert(sizeof(struct fabric_info_v2) == 36, "the size is part of the version");

struct field_value { /* nvmlFieldValue_t */
    unsigned id, scope;
    long long timestamp, latency;
    int type, result;
    union {
        unsigned number;
        double widest;
    } value;
};

struct nvml {
    void *library;
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*pci)(void *device, struct pci_info *pci);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*name)(void *device, char *text, unsigned size);
    int (*link_state)(void *device, unsigned link, int *active);
    int (*link_pci)(void *device, unsigned link, struct pci_info *pci);
    /* Old drivers lack the rest. */
    int (*link_type)(void *device, unsigned link, int *type);
    int (*fields)(void *device, int count, struct field_value *values);
    int (*mig_mode)(void *device, unsigned *current, unsigned *pending);
    int (*mig_limit)(void *device, unsigned *count);
    int (*mig_handle)(void *device, unsigned index, void **instance);
    int (*fabric)(void *device, struct fabric_info *info);
    int (*fabric_v2)(void *device, struct fabric_info_v2 *info);
};

/* Loads and initialises it. Unless the result is SUCCESS, there is nothing to close. */
int pt_nvml_open(struct nvml *nvml);
void pt_nvml_close(const struct nvml *nvml);

void pt_nvml_format_pci(const struct pci_info *info, char pci[PT_PCI_SIZE]);

/* Whether a link can carry traffic. Returns NVML's result. */
int pt_nvml_link_state(const struct nvml *nvml, void *device, unsigned link, int *active);

/* Whether the health mask says that the GPU is in no partition, or is wrongly configured. */
bool pt_nvml_is_left_out(const struct fabric_info_v2 *reply);

/* False if the driver does not tell. An old one leaves `health` 0. */
bool pt_nvml_read_fabric(const struct nvml *nvml, void *device, struct fabric_info_v2 *reply);

#endif
