/* The GPUs and RDMA NICs on the PCI bus, from sysfs, whether or not a driver has taken them. */
#ifndef PENTAD_LAUNCHER_DOCTOR_NODE_BUS_H
#define PENTAD_LAUNCHER_DOCTOR_NODE_BUS_H

#include "launcher/doctor/check.h"
#include "topology/node/node.h"

struct pt_bus_device {
    struct pt_pci_device pci;
    char path[PATH_MAX];        /* its directory, which lies inside those of the bridges above it */
    char driver[PT_LABEL_SIZE]; /* "" if it has none */
    char name[PT_LABEL_SIZE];   /* "GPU", or a NIC's RDMA device, as "mlx5_0", or else "NIC" */
    char board[PT_LABEL_SIZE];  /* tells apart boards that have the same chip; "" if unknown */
    bool is_gpu;
    enum pt_vendor vendor; /* of a GPU */
    enum pt_nic_kind kind; /* of a NIC */
};

/* It lasts as long as the check's process, and is never freed. */
struct pt_bus {
    int count, nic_count, gpu_counts[PT_VENDOR_COUNT];
    bool has_nvswitch;
    struct pt_bus_device devices[PT_MAX_GPUS + PT_MAX_NICS]; /* in PCI order */
};

/*
 * Leaves out virtual functions, devices that are kept for guests, NICs that manage NVSwitches, and
 * the check's unused ones.
 */
const struct pt_bus *pt_bus_read(const struct pt_check *check);

/* A hexadecimal attribute of a device, such as "vendor"; 0 if it cannot be read. */
unsigned pt_bus_number(const char *path, const char *name);

/* Whether two devices are the same model of board. */
bool pt_bus_alike(const struct pt_bus_device *a, const struct pt_bus_device *b);

/* Cuts a device's directory back to that of the bridge above it. False if there is none. */
bool pt_bus_climb(char *path);

/* "GPU at 0000:1b:00.0". */
#define PT_DEVICE_NAME(device) PT_SAY("%s at %s", (device)->name, (device)->pci.address)

#endif
