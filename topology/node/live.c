/* This machine. hwloc describes it in XML, so that it is read just as a capture of it would be. */
#include <errno.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/node/sources.h"
#include "topology/node/xml.h"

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

void pt_node_take_addresses(struct pt_node *node)
{
    struct pt_node live;
    struct pt_error ignored;
    if (pt_node_read(NULL, &live, &ignored))
        return;
    bool alike = live.gpu_count == node->gpu_count;
    for (int i = 0; alike && i < live.gpu_count; i++)
        alike = live.gpus[i].vendor == node->gpus[i].vendor;
    for (int i = 0; alike && i < live.gpu_count; i++)
        memcpy(node->gpus[i].pci, live.gpus[i].pci, sizeof live.gpus[i].pci);
    pt_node_free(&live);
}
