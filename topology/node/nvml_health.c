#include "topology/node/nvml_health.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/input.h"
#include "topology/node/nvml_library.h"

static enum pt_nvml_outcome classify(int result, char failure[PT_LABEL_SIZE])
{
    static const struct {
        int result;
        const char *words;
    } known[] = {
        {INSUFFICIENT_POWER, "a power cable is not attached"},
        {DRIVER_NOT_LOADED, "the driver is not running"},
        {IRQ_ISSUE, "trouble with a GPU's interrupts"},
        {FUNCTION_NOT_FOUND, "the library lacks a function"},
        {GPU_IS_LOST, "fallen off the bus"},
        {RESET_REQUIRED, "in need of a reset"},
    };
    if (result == SUCCESS)
        return PT_NVML_ANSWERS;
    if (result == LIBRARY_NOT_FOUND)
        return PT_NVML_ABSENT;
    if (result == NO_PERMISSION || result == BLOCKED_BY_SYSTEM)
        return PT_NVML_DENIED;
    snprintf(failure, PT_LABEL_SIZE, "error %d", result);
    for (int i = 0; i < PT_COUNT(known); i++)
        if (known[i].result == result)
            snprintf(failure, PT_LABEL_SIZE, "%s", known[i].words);
    return result == DRIVER_MISMATCH ? PT_NVML_MISMATCH : PT_NVML_FAILS;
}

static void count_links(const struct nvml *nvml, void *device, struct pt_gpu_health *gpu)
{
    for (unsigned link = 0; link < MAX_LINKS; link++) {
        int active = 0, type, result = pt_nvml_link_state(nvml, device, link, &active);
        if (result != SUCCESS) {
            gpu->links_unknown |= result != NOT_SUPPORTED && result != INVALID_ARGUMENT;
        } else if (!active) {
            gpu->links_down++;
        } else {
            gpu->links_up++;
            gpu->switched |= nvml->link_type && nvml->link_type(device, link, &type) == SUCCESS &&
                             type == REMOTE_SWITCH;
        }
    }
}

static bool says(const struct fabric_info_v2 *reply, int field)
{
    return (reply->health >> field & 0x3) == HEALTH_TRUE;
}

static enum pt_registration read_registration(const struct nvml *nvml, void *device)
{
    struct fabric_info_v2 reply;
    if (!pt_nvml_read_fabric(nvml, device, &reply) || reply.info.state == FABRIC_NOT_SUPPORTED)
        return PT_REGISTRATION_NONE;
    if (reply.info.state != FABRIC_COMPLETED)
        return PT_REGISTRATION_PENDING;
    if (reply.info.status != SUCCESS)
        return reply.info.status == NOT_SUPPORTED ? PT_REGISTRATION_NONE : PT_REGISTRATION_FAILED;
    if (pt_nvml_is_left_out(&reply))
        return PT_REGISTRATION_LEFT_OUT;
    if (says(&reply, HEALTH_ROUTE_UNHEALTHY))
        return PT_REGISTRATION_UNROUTED;
    if (says(&reply, HEALTH_ROUTE_RECOVERY) || says(&reply, HEALTH_TIMEOUT_RECOVERY))
        return PT_REGISTRATION_RECOVERING;
    return says(&reply, HEALTH_DEGRADED) ? PT_REGISTRATION_DEGRADED : PT_REGISTRATION_COMPLETE;
}

/* Returns NVML's result. */
static int read_gpu(const struct nvml *nvml, unsigned index, struct pt_gpu_health *gpu)
{
    void *device;
    struct pci_info info;
    int result = nvml->handle(index, &device);
    if (result == SUCCESS)
        result = nvml->pci(device, &info);
    if (result != SUCCESS)
        return result;

    char name[TEXT_SIZE];
    unsigned mode, pending;
    pt_nvml_format_pci(&info, gpu->pci);
    if (nvml->name(device, name, sizeof name) == SUCCESS)
        pt_input_label(gpu->model, sizeof gpu->model, name, strnlen(name, sizeof name));
    gpu->in_mig_mode =
        nvml->mig_mode && nvml->mig_mode(device, &mode, &pending) == SUCCESS && mode == MIG_ENABLED;
    count_links(nvml, device, gpu);
    gpu->registration = read_registration(nvml, device);
    return SUCCESS;
}

static int by_address(const void *a, const void *b)
{
    const struct pt_gpu_health *first = a, *second = b;
    return pt_pci_compare(first->pci, second->pci);
}

void pt_nvml_read_health(struct pt_nvml_health *health)
{
    struct nvml nvml;
    *health = (struct pt_nvml_health){0};
    health->outcome = classify(pt_nvml_open(&nvml), health->failure);
    if (health->outcome != PT_NVML_ANSWERS)
        return;
    unsigned total = 0;
    health->outcome = classify(nvml.count(&total), health->failure);
    for (unsigned i = 0; i < total && i < PT_MAX_GPUS; i++) {
        int result = read_gpu(&nvml, i, &health->gpus[health->gpu_count]);
        if (result == SUCCESS)
            health->gpu_count++;
        else if (classify(result, health->failure) == PT_NVML_DENIED)
            health->denied_count++;
        else
            health->failed_count++;
    }
    pt_nvml_close(&nvml);
    qsort(health->gpus, (size_t)health->gpu_count, sizeof *health->gpus, by_address);
}
