#include <stdlib.h>
#include <string.h>

#include "launcher/render/json_values.h"
#include "launcher/render/report.h"
#include "launcher/topo/node.h"

enum { CPU_LIST_SIZE = 5 * PT_MAX_CPUS };

static json_t *known_text(const char *text)
{
    return pt_json_text(*text ? text : NULL);
}

static json_t *gpu_json(const struct pt_node *node, int index)
{
    const struct pt_gpu *gpu = &node->gpus[index];
    char cpus[CPU_LIST_SIZE];
    json_t *nics = json_array();
    for (int nic = 0; nic < node->nic_count; nic++)
        if (gpu->nics & pt_bit(nic))
            nics = pt_json_append(nics, pt_json_text(node->nics[nic].name));
    json_t *peers = json_array();
    for (int peer = 0; peer < node->gpu_count; peer++)
        if (gpu->peers & pt_bit(peer))
            peers = pt_json_append(peers, json_integer(peer));
    return json_pack("{si so ss so so so so si so so}", "index", index, "pci", known_text(gpu->pci),
                     "vendor", pt_vendor_name(gpu->vendor), "model", known_text(gpu->model), "uuid",
                     known_text(gpu->uuid), "domain",
                     gpu->domain == PT_UNKNOWN_DOMAIN ? json_null() : json_integer(gpu->domain),
                     "peers", peers, "partitions", gpu->partitions, "nics", nics, "cpus",
                     known_text(pt_cpuset_format(&gpu->cpus, cpus, sizeof cpus)));
}

static json_t *nic_json(const struct pt_nic *nic)
{
    static const char *const ports[] = {[PT_PORT_UP] = "up", [PT_PORT_DOWN] = "down"};
    return json_pack("{so so ss? ss? so}", "name", pt_json_text(nic->name), "pci",
                     known_text(nic->pci), "kind",
                     nic->kind == PT_NIC_UNKNOWN ? NULL : pt_nic_kind_name(nic->kind), "port",
                     ports[nic->port], "gbps", pt_json_count(nic->gbps));
}

int pt_report_node_json(FILE *out, const struct pt_node *node, struct pt_error *error)
{
    json_t *gpus = json_array(), *nics = json_array(), *notes = json_array();
    for (int i = 0; i < node->gpu_count; i++)
        gpus = pt_json_append(gpus, gpu_json(node, i));
    for (int i = 0; i < node->nic_count; i++)
        nics = pt_json_append(nics, nic_json(&node->nics[i]));
    for (const char *note = node->notes; note && *note; note = strchr(note, '\n') + 1) {
        char *line = strndup(note, strcspn(note, "\n"));
        notes = pt_json_append(notes, line ? pt_json_text(line) : NULL);
        free(line);
    }
    json_t *root = json_pack("{si so sb so so so so so}", "format", 1, "gpus", gpus, "nvswitch",
                             node->switched, "rack_nodes", pt_json_count(node->rack_nodes),
                             "clique", known_text(node->clique), "nics", nics, "cores",
                             pt_json_count(pt_report_cores(node)), "notes", notes);
    if (!root)
        return pt_out_of_memory(error);
    json_dumpf(root, out, JSON_INDENT(2));
    json_decref(root);
    fputc('\n', out);
    return pt_report_finish(out, error);
}
