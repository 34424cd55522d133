/* This machine. hwloc describes it in XML, so that it is read just as a capture of it would be. */
#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/node/sources.h"
#include "topology/node/xml.h"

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

static int read_exported(const char *exported, struct pt_draft *draft, struct pt_error *error)
{
    char *text = strdup(exported);
    if (!text)
        return pt_out_of_memory(error);
    const xmlNode *top = pt_xml_parse(text, "topology", draft, error);
    int status = top ? pt_hwloc_read(top, draft, error) : -1;
    pt_xml_free(top);
    free(text);
    return status;
}

static int read_hwloc(struct pt_draft *draft, struct pt_error *error)
{
    /* These start GPU runtimes, open X displays or visit every CPU, and add nothing we use. */
    static const char *const unwanted[] = {"cuda", "opencl", "nvml", "gl", "x86"};
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology))
        return pt_out_of_memory(error);
    /* By default hwloc drops I/O objects, and the CPUs outside this process's cgroup. */
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    for (int i = 0; i < PT_COUNT(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    char *exported;
    int size, status;
    if (hwloc_topology_load(topology) ||
        hwloc_topology_export_xmlbuffer(topology, &exported, &size, 0)) {
        status = pt_fail(error, "hwloc cannot read this machine: %s; see what lstopo says",
                         strerror(errno));
    } else {
        status = read_exported(exported, draft, error);
        hwloc_free_xmlbuffer(topology, exported);
    }
    hwloc_topology_destroy(topology);
    return status;
}

int pt_live_read(struct pt_draft *draft, struct pt_error *error)
{
    if (read_hwloc(draft, error))
        return -1;
    draft->notes[0] = '\0'; /* they speak of how to capture a node */
    pt_ports_complete("/sys", draft);
    return pt_nvml_complete(draft, error);
}

static bool same_gpus(const struct pt_draft *live, const struct pt_draft *capture)
{
    for (int i = 0; i < capture->gpu_count; i++) {
        const struct pt_gpu *gpu = &capture->gpus[i];
        if (gpu->vendor != live->gpus[i].vendor ||
            (*gpu->pci && pt_pci_compare(gpu->pci, live->gpus[i].pci)))
            return false;
    }
    return live->gpu_count && live->gpu_count == capture->gpu_count;
}

/* By address where the capture has one, since names are what differs between nodes. */
static const struct pt_nic *find_counterpart(const struct pt_draft *live, const struct pt_nic *nic)
{
    int found = pt_draft_find_nic(live, nic->name);
    if (*nic->pci && (found < 0 || pt_pci_compare(live->nics[found].nic.pci, nic->pci)))
        for (int i = live->nic_count - 1; i >= 0; i--)
            if (!pt_pci_compare(live->nics[i].nic.pci, nic->pci))
                found = i;
    return found < 0 ? NULL : &live->nics[found].nic;
}

void pt_live_overlay(struct pt_draft *live, struct pt_draft *capture)
{
    pt_draft_sort(live);
    pt_draft_sort(capture);
    if (!same_gpus(live, capture))
        return;
    for (int i = 0; i < capture->gpu_count; i++) {
        struct pt_gpu *gpu = &capture->gpus[i];
        memcpy(gpu->pci, live->gpus[i].pci, sizeof gpu->pci);
        memcpy(gpu->uuid, live->gpus[i].uuid, sizeof gpu->uuid);
        gpu->partitions = live->gpus[i].partitions;
    }
    for (int i = 0; i < capture->nic_count; i++) {
        const struct pt_nic *nic = find_counterpart(live, &capture->nics[i].nic);
        if (nic)
            capture->nics[i].nic = *nic;
    }
    if (!capture->links.known)
        capture->links = live->links;
    if (!capture->cpu_count) {
        capture->cpu_count = live->cpu_count;
        memcpy(capture->cores, live->cores, sizeof capture->cores);
    }
    capture->rack_nodes = live->rack_nodes;
    memcpy(capture->clique, live->clique, sizeof capture->clique);
}
