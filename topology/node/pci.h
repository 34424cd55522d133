/* Telling what a PCI device is. */
#ifndef PENTAD_TOPOLOGY_NODE_PCI_H
#define PENTAD_TOPOLOGY_NODE_PCI_H

#include "topology/node/node.h"

/* A number that is unknown is 0. */
struct pt_pci_device {
    char address[PT_PCI_SIZE];
    unsigned bus;
    unsigned class; /* base class and subclass: 0x0302 */
    unsigned vendor, device;
};

/*
 * Reads the hexadecimal numbers that `pattern` marks with '#', and returns whether `text` starts
 * with it. Other characters of the pattern stand for themselves.
 */
bool pt_pci_scan(const char *text, const char *pattern, unsigned *numbers);

/* Sets the address, as Linux writes it, and the bus. False if `text` is no address. */
bool pt_pci_locate(const char *text, struct pt_pci_device *device);

/*
 * The vendor of a GPU, or -1 for another device. The class alone does not tell: a BMC's console
 * has that of many GPUs.
 */
int pt_pci_gpu_vendor(const struct pt_pci_device *device);

bool pt_pci_is_nvswitch(const struct pt_pci_device *device);
bool pt_pci_is_nic(const struct pt_pci_device *device);

/* True for a virtual function of a ConnectX. */
bool pt_pci_is_virtual_nic(const struct pt_pci_device *device);

/* The kind of a NIC. Only its driver tells whether one for Ethernet does `rdma`. */
enum pt_nic_kind pt_pci_nic_kind(const struct pt_pci_device *device, bool rdma);

#endif
