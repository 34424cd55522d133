/* What sysfs tells of a NIC's port, beyond the state that hwloc reports for an RDMA device. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "topology/node/sources.h"

enum { VALUE_SIZE = 64 };

/* Returns `value`, which is "" if the file cannot be read. */
static const char *read_value(const char *sys, const char *class, const char *name,
                              const char *attribute, char value[VALUE_SIZE])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/class/%s/%s/%s", sys, class, name, attribute);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(value, VALUE_SIZE, file))
        value[0] = '\0';
    if (file)
        fclose(file);
    value[strcspn(value, "\n")] = '\0';
    return value;
}

static void complete_rdma(const char *sys, struct pt_nic *nic)
{
    char value[VALUE_SIZE];
    /* "400 Gb/sec (4X NDR)". A port that is down gives a rate too, which means nothing. */
    long rate = strtol(read_value(sys, "infiniband", nic->name, "ports/1/rate", value), NULL, 10);
    if (nic->port == PT_PORT_UP && rate > 0 && rate <= INT_MAX)
        nic->gbps = (int)rate;

    /* A ConnectX port does either, whatever its PCI class. */
    if (nic->kind == PT_NIC_EFA || nic->kind == PT_NIC_OMNI_PATH)
        return;
    read_value(sys, "infiniband", nic->name, "ports/1/link_layer", value);
    if (!strcmp(value, "InfiniBand"))
        nic->kind = PT_NIC_INFINIBAND;
    if (!strcmp(value, "Ethernet"))
        nic->kind = PT_NIC_ROCE;
}

static void complete_slingshot(const char *sys, struct pt_nic *nic)
{
    char value[VALUE_SIZE];
    read_value(sys, "net", nic->name, "operstate", value);
    if (!strcmp(value, "up"))
        nic->port = PT_PORT_UP;
    if (!strcmp(value, "down"))
        nic->port = PT_PORT_DOWN;
}

void pt_ports_complete(const char *sys, struct pt_draft *draft)
{
    for (int i = 0; i < draft->nic_count; i++) {
        struct pt_nic *nic = &draft->nics[i].nic;
        if (nic->kind == PT_NIC_SLINGSHOT)
            complete_slingshot(sys, nic);
        else if (nic->port == PT_PORT_UNKNOWN && !strcmp(nic->name, nic->pci))
            nic->port = PT_PORT_DOWN; /* no driver has taken it */
        else
            complete_rdma(sys, nic);
    }
}
