#include "topology/node/pci.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    VENDOR_AMD = 0x1002,
    VENDOR_NVIDIA = 0x10de,
    VENDOR_HPE = 0x1590,
    VENDOR_MELLANOX = 0x15b3,
    VENDOR_CRAY = 0x17db,
    VENDOR_AMAZON = 0x1d0f,
    VENDOR_INTEL = 0x8086,
    DEVICE_ES1000 = 0x515e, /* AMD's console chip in older servers */
    DEVICE_CASSINI_2 = 0x0371,
    DEVICES_EFA = 0xefa0, /* the last digit is the generation */
    BASE_CLASS_NETWORK = 0x02,
    BASE_CLASS_DISPLAY = 0x03,
    BASE_CLASS_ACCELERATOR = 0x12,
    CLASS_ETHERNET = 0x0200,
    CLASS_INFINIBAND = 0x0207,
    CLASS_FABRIC = 0x0208,
    CLASS_OTHER_BRIDGE = 0x0680,
    CLASS_SERIAL_INFINIBAND = 0x0c06,
};

bool pt_pci_scan(const char *text, const char *pattern, unsigned *numbers)
{
    for (; *pattern; pattern++) {
        if (*pattern != '#') {
            if (*text++ != *pattern)
                return false;
            continue;
        }
        char *end;
        unsigned long long number = strtoull(text, &end, 16);
        if (!isxdigit((unsigned char)*text) || number > UINT32_MAX)
            return false;
        *numbers++ = (unsigned)number;
        text = end;
    }
    return true;
}

bool pt_pci_locate(const char *text, struct pt_pci_device *device)
{
    unsigned at[4];
    if (text[strspn(text, "0123456789abcdefABCDEF:.")] || !pt_pci_scan(text, "#:#:#.#", at) ||
        at[1] > 0xff || at[2] > 0xff || at[3] > 0xf)
        return false;
    device->bus = at[1];
    snprintf(device->address, PT_PCI_SIZE, "%04x:%02x:%02x.%x", at[0], at[1], at[2], at[3]);
    return true;
}

int pt_pci_gpu_vendor(const struct pt_pci_device *device)
{
    unsigned base_class = device->class >> 8;
    if (base_class != BASE_CLASS_DISPLAY && base_class != BASE_CLASS_ACCELERATOR)
        return -1;
    /* Only files that were written for NCCL leave the vendor out. */
    if (device->vendor == VENDOR_NVIDIA || !device->vendor)
        return PT_NVIDIA;
    if (device->vendor == VENDOR_AMD && device->device != DEVICE_ES1000)
        return PT_AMD;
    /* Intel's integrated graphics are on bus 0. */
    if (device->vendor == VENDOR_INTEL && base_class == BASE_CLASS_DISPLAY && device->bus != 0)
        return PT_INTEL;
    return -1;
}

bool pt_pci_is_nvswitch(const struct pt_pci_device *device)
{
    return device->vendor == VENDOR_NVIDIA && device->class == CLASS_OTHER_BRIDGE;
}

bool pt_pci_is_nic(const struct pt_pci_device *device)
{
    return device->class >> 8 == BASE_CLASS_NETWORK || device->class == CLASS_SERIAL_INFINIBAND;
}

bool pt_pci_is_virtual_nic(const struct pt_pci_device *device)
{
    /* From the ConnectX-4 on, the even numbers; the last of them serves all later models. */
    return device->vendor == VENDOR_MELLANOX && device->device >= 0x1014 &&
           device->device <= 0x101e && device->device % 2 == 0;
}

enum pt_nic_kind pt_pci_nic_kind(const struct pt_pci_device *device, bool rdma)
{
    if (device->vendor == VENDOR_AMAZON && (device->device & ~0xfU) == DEVICES_EFA)
        return PT_NIC_EFA;
    if ((device->vendor == VENDOR_CRAY && pt_pci_is_nic(device)) ||
        (device->vendor == VENDOR_HPE && device->device == DEVICE_CASSINI_2))
        return PT_NIC_SLINGSHOT;
    if (device->class == CLASS_INFINIBAND || device->class == CLASS_SERIAL_INFINIBAND)
        return PT_NIC_INFINIBAND;
    if (device->class == CLASS_FABRIC)
        return PT_NIC_OMNI_PATH;
    if (!rdma)
        return PT_NIC_ETHERNET;
    return device->class == CLASS_ETHERNET ? PT_NIC_ROCE : PT_NIC_UNKNOWN;
}
