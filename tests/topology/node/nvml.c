/*
 * A stand-in for libnvidia-ml.so.1, after NVIDIA's API reference. NVML_STAND_IN describes the
 * machine with one character per GPU; GPU i is on PCI bus 0x10 * (i + 1).
 *
 *   a-z  bridged to the other GPUs with this letter      -  has no NVLink
 *   S    linked to an NVSwitch that has no PCI address   !  denied, as by a device cgroup
 *   C    linked to the CPU alone                         ?  its links report an unknown error
 *   M    as S, and in MIG mode with three instances      P  as S, with MIG due after a reset
 *   R    as S, and in clique 7 of a rack                 Q  in clique 8 of that rack
 *   W    as R, but still registering                     F  as R, but its registration failed
 *   D    as S, with two of its links down                Z  as S, with all its links down
 *   B    as R, with degraded bandwidth                   L  has fallen off the bus
 *   N    as M, and not registered with the fabric       H  as S, with links that sleep
 *   U    as R, with an unhealthy route                   V  as R, while a route recovers
 *   X    as R, and wrongly configured                    Y  as R, and in no partition
 *
 * With NVML_STAND_IN_INIT set, initialising returns that number, or for "hang" never returns.
 * With NVML_STAND_IN_OLD set, the driver knows only the first version of the fabric's structure.
 * NVML_STAND_IN_FILES lists each GPU's device file, with colons between; one that this process may
 * not read is denied.
 * Without NVML_STAND_IN, the library is there but the driver is not.
 */
#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 25,
    UNKNOWN = 999,
};
enum { TYPE_GPU = 0, TYPE_IBMNPU = 1, TYPE_SWITCH = 2 };
enum { FABRIC_IN_PROGRESS = 2, FABRIC_COMPLETED = 3 };
enum { FI_LINK_COUNT = 91, FI_LINK_STATE = 165, STATE_SLEEP = 2 };
enum { LINKS = 18, MIG_SLOTS = 7 };

typedef const char *nvmlDevice_t; /* the GPU's character */
typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} nvmlPciInfo_t;
typedef struct {
    unsigned char clusterUuid[16];
    int status;
    unsigned cliqueId;
    unsigned char state;
} nvmlGpuFabricInfo_t;
typedef struct {
    unsigned version;
    unsigned char clusterUuid[16];
    int status;
    unsigned cliqueId;
    unsigned char state;
    unsigned healthMask;
} nvmlGpuFabricInfo_v2_t;
typedef struct {
    unsigned fieldId, scopeId;
    long long timestamp, latencyUsec;
    int valueType, nvmlReturn;
    union {
        double dVal;
        unsigned uiVal;
    } value;
} nvmlFieldValue_t;

/* The types have NVIDIA's names, not the caller's, and clang's UBSan would report each call. */
#ifdef __clang__
#define FOREIGN __attribute__((no_sanitize("function")))
#else
#define FOREIGN
#endif

/* Exported, and declared first for -Wmissing-prototypes. */
#define API(name, ...)                                                                             \
    __attribute__((visibility("default"))) int name(__VA_ARGS__);                                  \
    FOREIGN int name(__VA_ARGS__)

static const char *machine; /* NULL unless initialised */

API(nvmlInit_v2, void)
{
    const char *outcome = getenv("NVML_STAND_IN_INIT");
    if (outcome && !strcmp(outcome, "hang"))
        for (;;)
            pause();
    if (outcome)
        return (int)strtol(outcome, NULL, 10);
    machine = getenv("NVML_STAND_IN");
    return machine ? SUCCESS : DRIVER_NOT_LOADED;
}

API(nvmlShutdown, void)
{
    int result = machine ? SUCCESS : UNINITIALIZED;
    machine = NULL;
    return result;
}

API(nvmlDeviceGetCount_v2, unsigned *count)
{
    if (!machine)
        return UNINITIALIZED;
    *count = strlen(machine);
    return SUCCESS;
}

static bool denied(nvmlDevice_t device)
{
    const char *files = getenv("NVML_STAND_IN_FILES");
    if (!files)
        return *device == '!';
    for (nvmlDevice_t before = machine; before < device; before++)
        files += strcspn(files, ":") + 1;
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%.*s", (int)strcspn(files, ":"), files);
    return access(file, R_OK);
}

/* Backwards, since NVML promises no order. */
API(nvmlDeviceGetHandleByIndex_v2, unsigned index, nvmlDevice_t *device)
{
    if (!machine)
        return UNINITIALIZED;
    if (index >= strlen(machine))
        return INVALID_ARGUMENT;
    *device = machine + strlen(machine) - 1 - index;
    return denied(*device) ? NO_PERMISSION : **device == 'L' ? GPU_IS_LOST : SUCCESS;
}

API(nvmlDeviceGetPciInfo_v3, nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    if (!machine)
        return UNINITIALIZED;
    *pci = (nvmlPciInfo_t){.bus = 0x10 * (device - machine + 1)};
    snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
    return SUCCESS;
}

API(nvmlDeviceGetUUID, nvmlDevice_t device, char *uuid, unsigned length)
{
    if (!machine)
        return UNINITIALIZED;
    int needed = snprintf(uuid, length, "GPU-00000000-0000-0000-0000-%012td", device - machine);
    return (unsigned)needed < length ? SUCCESS : INSUFFICIENT_SIZE;
}

API(nvmlDeviceGetName, nvmlDevice_t device, char *name, unsigned length)
{
    (void)device;
    if (!machine)
        return UNINITIALIZED;
    return (unsigned)snprintf(name, length, "Stand-in") < length ? SUCCESS : INSUFFICIENT_SIZE;
}

static bool switched(nvmlDevice_t device)
{
    return strchr("SMNPRQWFDZBHUVXY", *device);
}

static int check_link(nvmlDevice_t device, unsigned link)
{
    if (!machine)
        return UNINITIALIZED;
    if (link >= LINKS)
        return INVALID_ARGUMENT;
    return *device == '-' ? NOT_SUPPORTED : *device == '?' ? UNKNOWN : SUCCESS;
}

/* Link i of a bridged GPU goes to GPU i, so most of its links are down. */
static bool bridged(nvmlDevice_t device, unsigned link)
{
    return islower((unsigned char)*device) && link < strlen(machine) && machine + link != device &&
           machine[link] == *device;
}

API(nvmlDeviceGetNvLinkState, nvmlDevice_t device, unsigned link, int *active)
{
    int result = check_link(device, link);
    if (result != SUCCESS)
        return result;
    bool down = *device == 'Z' || (*device == 'D' && (link == 4 || link == 5));
    *active =
        !down && *device != 'H' && (switched(device) || *device == 'C' || bridged(device, link));
    return result;
}

/* Only 'H' has the fields. That its links are up shows there alone. */
API(nvmlDeviceGetFieldValues, nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
    if (!machine)
        return UNINITIALIZED;
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        bool known = field->fieldId == FI_LINK_COUNT || field->fieldId == FI_LINK_STATE;
        field->nvmlReturn = known && *device == 'H' ? SUCCESS : NOT_SUPPORTED;
        field->value.uiVal = field->fieldId == FI_LINK_COUNT ? LINKS : STATE_SLEEP;
    }
    return SUCCESS;
}

API(nvmlDeviceGetNvLinkRemoteDeviceType, nvmlDevice_t device, unsigned link, int *type)
{
    int result = check_link(device, link);
    if (result == SUCCESS)
        *type = switched(device) ? TYPE_SWITCH : *device == 'C' ? TYPE_IBMNPU : TYPE_GPU;
    return result;
}

API(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci)
{
    int result = check_link(device, link);
    if (result != SUCCESS)
        return result;
    return bridged(device, link) ? nvmlDeviceGetPciInfo_v3(machine + link, pci) : NOT_SUPPORTED;
}

API(nvmlDeviceGetMigMode, nvmlDevice_t device, unsigned *current, unsigned *pending)
{
    if (!machine)
        return UNINITIALIZED;
    if (!switched(device))
        return NOT_SUPPORTED;
    *current = *device == 'M' || *device == 'N';
    *pending = *current || *device == 'P';
    return SUCCESS;
}

API(nvmlDeviceGetMaxMigDeviceCount, nvmlDevice_t device, unsigned *count)
{
    if (!machine)
        return UNINITIALIZED;
    *count = switched(device) ? MIG_SLOTS : 0;
    return SUCCESS;
}

/* The instances need not be in the first slots. */
API(nvmlDeviceGetMigDeviceHandleByIndex, nvmlDevice_t device, unsigned index, nvmlDevice_t *mig)
{
    if (!machine)
        return UNINITIALIZED;
    if (index >= MIG_SLOTS)
        return INVALID_ARGUMENT;
    *mig = device;
    return strchr("MN", *device) && index % 2 ? SUCCESS : NOT_FOUND;
}

/* A board with NVSwitches of its own completes its registration too, with a UUID of zeros. */
static int describe_fabric(nvmlDevice_t device, nvmlGpuFabricInfo_t *info)
{
    if (!machine)
        return UNINITIALIZED;
    if (!switched(device))
        return NOT_SUPPORTED;
    *info = (nvmlGpuFabricInfo_t){.status = *device == 'F' ? UNKNOWN : SUCCESS,
                                  .cliqueId = *device == 'Q' ? 8 : 7,
                                  .state = strchr("WN", *device) ? FABRIC_IN_PROGRESS
                                                                 : FABRIC_COMPLETED};
    for (size_t i = 0; strchr("RQWFBUVXY", *device) && i < sizeof info->clusterUuid; i++)
        info->clusterUuid[i] = (unsigned char)(0x11 * i);
    return SUCCESS;
}

/* Deprecated, so here only an old driver answers it. */
API(nvmlDeviceGetGpuFabricInfo, nvmlDevice_t device, nvmlGpuFabricInfo_t *info)
{
    return getenv("NVML_STAND_IN_OLD") ? describe_fabric(device, info) : NOT_SUPPORTED;
}

/* From bit 0: degraded, route recovery, route unhealthy, timeout; configuration; in a partition. */
static unsigned health_mask(char gpu)
{
    enum { YES = 1, NO = 2, CORRECT = 1, WRONG_FIRMWARE = 6 };
    return (gpu == 'B' ? YES : NO) | (gpu == 'V' ? YES : NO) << 2 | (gpu == 'U' ? YES : NO) << 4 |
           NO << 6 | (gpu == 'X' ? WRONG_FIRMWARE : CORRECT) << 8 | (gpu == 'Y' ? NO : YES) << 12;
}

API(nvmlDeviceGetGpuFabricInfoV, nvmlDevice_t device, nvmlGpuFabricInfo_v2_t *info)
{
    if (getenv("NVML_STAND_IN_OLD") || info->version != (sizeof *info | 2U << 24))
        return VERSION_MISMATCH;
    nvmlGpuFabricInfo_t found;
    int result = describe_fabric(device, &found);
    if (result != SUCCESS)
        return result;
    memcpy(info->clusterUuid, found.clusterUuid, sizeof found.clusterUuid);
    info->status = found.status;
    info->cliqueId = found.cliqueId;
    info->state = found.state;
    info->healthMask = health_mask(*device);
    return SUCCESS;
}
