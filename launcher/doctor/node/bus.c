#include "launcher/doctor/node/bus.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "topology/input.h"

unsigned pt_bus_number(const char *path, const char *name)
{
    unsigned number = 0;
    pt_pci_scan(pt_check_read(path, name).text, "0x#", &number);
    return number;
}

static bool identify(const char *link, struct pt_bus_device *device)
{
    if (!pt_pci_locate(basename(link), &device->pci) || !realpath(link, device->path))
        return false;
    device->pci.class = pt_bus_number(link, "class") >> 8; /* less the programming interface */
    device->pci.vendor = pt_bus_number(link, "vendor");
    device->pci.device = pt_bus_number(link, "device");

    char target[PATH_MAX] = "";
    if (readlink(PT_SAY("%s/driver", link), target, sizeof target - 1) > 0)
        pt_input_copy(device->driver, sizeof device->driver, basename(target));
    bool for_guest = strstr(device->driver, "vfio") || !strcmp(device->driver, "pci-stub");
    return device->pci.vendor && !for_guest && !pt_path_exists(PT_SAY("%s/physfn", link));
}

/*
 * From HGX B200 on, a ConnectX-7 on the GPUs' board leads to the NVSwitches, and to no network.
 * Its product data say so too, but only root can read those.
 */
static bool manages_nvswitches(const struct pt_bus_device *device)
{
    return device->pci.vendor == 0x15b3 && device->pci.device == 0x1021 &&
           pt_bus_number(device->path, "subsystem_vendor") == 0x15b3 &&
           pt_bus_number(device->path, "subsystem_device") == 0x0087;
}

static bool describe_gpu(struct pt_bus_device *device)
{
    int vendor = pt_pci_gpu_vendor(&device->pci);
    if (vendor < 0)
        return false;
    device->is_gpu = true;
    device->vendor = (enum pt_vendor)vendor;
    pt_input_copy(device->name, sizeof device->name, "GPU");
    return true;
}

static bool describe_nic(struct pt_bus_device *device)
{
    if (!pt_pci_is_nic(&device->pci) || manages_nvswitches(device))
        return false;
    glob_t found = pt_check_list(device->path, "infiniband/*");
    const char *directory = found.gl_pathc ? found.gl_pathv[0] : NULL;
    device->kind = pt_pci_nic_kind(&device->pci, directory != NULL);
    pt_input_copy(device->name, sizeof device->name, directory ? basename(directory) : "NIC");
    if (directory)
        pt_input_copy(device->board, sizeof device->board,
                      pt_check_read(directory, "board_id").text);
    globfree(&found);
    return device->kind != PT_NIC_ETHERNET;
}

const struct pt_bus *pt_bus_read(const struct pt_check *check)
{
    static struct pt_bus bus;
    glob_t found = pt_check_list(check->root, "sys/bus/pci/devices/*");
    for (size_t i = 0; i < found.gl_pathc && bus.count < PT_COUNT(bus.devices); i++) {
        struct pt_bus_device device = {0};
        if (!identify(found.gl_pathv[i], &device))
            continue;
        bus.has_nvswitch |= pt_pci_is_nvswitch(&device.pci);
        if (!(describe_gpu(&device) || describe_nic(&device)) ||
            pt_list_has(check->unused, device.name) ||
            pt_list_has(check->unused, device.pci.address))
            continue;
        bus.devices[bus.count++] = device;
        if (device.is_gpu)
            bus.gpu_counts[device.vendor]++;
        else
            bus.nic_count++;
    }
    globfree(&found);
    return &bus;
}

bool pt_bus_alike(const struct pt_bus_device *a, const struct pt_bus_device *b)
{
    return a->pci.vendor == b->pci.vendor && a->pci.device == b->pci.device &&
           !strcmp(a->board, b->board);
}

bool pt_bus_climb(char *path)
{
    struct pt_pci_device bridge;
    char *last = strrchr(path, '/');
    if (last)
        *last = '\0';
    return last && pt_pci_locate(basename(path), &bridge);
}
