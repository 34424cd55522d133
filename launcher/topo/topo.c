/* `pentad topo`: one node's GPUs, link domains, NICs and cores. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/json.h"
#include "common/options.h"
#include "common/table.h"
#include "common/text.h"
#include "launcher/commands.h"
#include "topology/node/node.h"

enum { CPU_LIST_SIZE = 5 * PT_MAX_CPUS };

/* 0 if that is unknown. */
static int count_cores(const struct pt_node *node)
{
    int64_t cores = 0;
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        cores = pt_max(cores, node->cores[cpu] + 1);
    return (int)cores;
}

static const char *or_unknown(const char *text)
{
    return *text ? text : "unknown";
}

/* Writes "mlx5_0 mlx5_1". */
static const char *format_nics(const struct pt_node *node, uint64_t nics, char *text, size_t size)
{
    text[0] = '\0';
    for (int nic = 0; nic < node->nic_count; nic++)
        if (nics & pt_bit(nic))
            pt_append(text, size, "%s%s", *text ? " " : "", node->nics[nic].name);
    return text;
}

/* True if some GPUs of one domain reach each other only through a third. */
static bool is_mesh(const struct pt_node *node)
{
    for (int a = 0; a < node->gpu_count; a++)
        for (int b = 0; b < a; b++)
            if (node->gpus[a].peers && node->gpus[a].domain == node->gpus[b].domain &&
                !(node->gpus[a].peers & pt_bit(b)))
                return true;
    return false;
}

static void print_links(FILE *out, const struct pt_node *node)
{
    int domains = 0, known = 0;
    enum pt_vendor vendor = PT_NVIDIA;
    for (const struct pt_gpu *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++) {
        if (gpu->domain == PT_UNKNOWN_DOMAIN)
            continue;
        known++;
        vendor = gpu->vendor;
        domains = (int)pt_max(domains, gpu->domain + 1);
    }
    if (!known)
        fprintf(out, ", links unknown");
    else if (domains == known)
        fprintf(out, ", not linked");
    else
        fprintf(out, " in %d %s domain%s%s", domains, pt_vendor_link_name(vendor),
                domains == 1 ? "" : "s",
                node->switched  ? " (NVSwitch)"
                : is_mesh(node) ? " (not all pairs are linked)"
                                : "");
}

static void print_nic_counts(FILE *out, const struct pt_node *node)
{
    int counts[PT_NIC_KIND_COUNT] = {0}, kinds = 0;
    for (int nic = 0; nic < node->nic_count; nic++)
        counts[node->nics[nic].kind]++;
    for (int kind = 0; kind < PT_NIC_KIND_COUNT; kind++)
        if (counts[kind])
            fprintf(out, "%s%d %s", kinds++ ? " and " : "", counts[kind], pt_nic_kind_name(kind));
    fprintf(out, "%s NIC%s", kinds ? "" : "no RDMA", node->nic_count == 1 ? "" : "s");
}

static void print_headline(FILE *out, const struct pt_node *node)
{
    int cores = count_cores(node);
    fprintf(out, "%d GPU%s", node->gpu_count, node->gpu_count == 1 ? "" : "s");
    if (node->gpu_count > 1)
        print_links(out, node);
    fprintf(out, "; ");
    print_nic_counts(out, node);
    fprintf(out, "; ");
    if (cores)
        fprintf(out, "%d core%s\n", cores, cores == 1 ? "" : "s");
    else
        fprintf(out, "cores unknown\n");
    if (node->rack_nodes)
        pt_print_line(out, "NVLink spans a rack of up to %d nodes%s%s", node->rack_nodes,
                      *node->clique ? ", clique " : "", node->clique);
}

static void add_gpu_row(const struct pt_node *node, int index, struct pt_table *table)
{
    const struct pt_gpu *gpu = &node->gpus[index];
    char text[PT_MAX_NICS * PT_LABEL_SIZE], parts[48] = "";
    if (gpu->partitions)
        snprintf(parts, sizeof parts, " (%d %s%s)", gpu->partitions,
                 gpu->vendor == PT_NVIDIA ? "MIG instance" : "partition",
                 gpu->partitions == 1 ? "" : "s");
    pt_table_cell(table, "%d|%s|%s%s", index, or_unknown(gpu->pci),
                  *gpu->model ? gpu->model : pt_vendor_name(gpu->vendor), parts);
    if (gpu->domain == PT_UNKNOWN_DOMAIN)
        pt_table_cell(table, "unknown");
    else
        pt_table_cell(table, "%d", gpu->domain);
    pt_table_cell(table, "%s", or_unknown(pt_cpuset_format(&gpu->cpus, text, sizeof text)));
    pt_table_row(table, "%s", format_nics(node, gpu->nics, text, sizeof text));
}

static void print_node(FILE *out, const struct pt_node *node)
{
    char text[PT_MAX_NICS * PT_LABEL_SIZE];
    uint64_t spare_nics = pt_first_bits(node->nic_count), dead_nics = 0;
    for (int i = 0; i < node->gpu_count; i++)
        spare_nics &= ~node->gpus[i].nics;
    for (int i = 0; i < node->nic_count; i++)
        dead_nics |= node->nics[i].port == PT_PORT_DOWN ? pt_bit(i) : 0;
    spare_nics &= ~dead_nics;

    print_headline(out, node);
    if (node->gpu_count) {
        struct pt_table table = {0};
        pt_table_row(&table, "GPU|PCI|model|domain|nearest CPUs|nearest NICs");
        for (int i = 0; i < node->gpu_count; i++)
            add_gpu_row(node, i, &table);
        fputc('\n', out);
        pt_table_print(&table, out);
    }
    if (spare_nics || dead_nics || node->notes)
        fputc('\n', out);
    if (spare_nics)
        pt_print_line(out, "Other NICs: %s", format_nics(node, spare_nics, text, sizeof text));
    if (dead_nics)
        pt_print_line(out, "Ports that are down: %s",
                      format_nics(node, dead_nics, text, sizeof text));
    for (const char *note = node->notes; note && *note; note = strchr(note, '\n') + 1)
        pt_print_line(out, "Note: %.*s", (int)strcspn(note, "\n"), note);
}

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

static json_t *node_json(const struct pt_node *node)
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
    return json_pack("{si so sb so so so so so}", "format", 1, "gpus", gpus, "nvswitch",
                     node->switched, "rack_nodes", pt_json_count(node->rack_nodes), "clique",
                     known_text(node->clique), "nics", nics, "cores",
                     pt_json_count(count_cores(node)), "notes", notes);
}

struct topo_options {
    const char *node;
    bool json;
};

#define AT(member) PT_OPTION_AT(struct topo_options, member)

static const char usage[] =
    "Usage: pentad topo [--node WHAT] [--json]\n"
    "Shows one node's GPUs, their link domains, and the NICs and CPUs nearest to each.\n";

static const struct pt_option option_table[] = {
    {"--node", "WHAT",
     "a preset, or a capture: hwloc XML, NCCL topology XML or the output of `nvidia-smi topo -m` "
     "(default: this machine)",
     AT(node)},
    {"--json", NULL, "write JSON", AT(json)},
};

int pt_command_topo(int argc, char **argv, struct pt_error *error)
{
    char names[256], presets[sizeof names + 16];
    snprintf(presets, sizeof presets, "Presets: %s\n", pt_node_presets(names, sizeof names));
    const struct pt_syntax syntax = {usage, presets, option_table, PT_COUNT(option_table),
                                     .takes_operands = true};
    struct topo_options options = {0};
    struct pt_parsed parsed;
    if (pt_parse_options(&syntax, argc, argv, &options, &parsed, error))
        return -1;
    if (parsed.operand_count)
        return pt_refuse(error, "topo takes no argument '%s'; write --node %s", *parsed.operands,
                         *parsed.operands);

    struct pt_node node;
    if (pt_node_read(options.node, &node, error))
        return -1;
    int status = 0;
    if (options.json)
        status = pt_json_print(stdout, node_json(&node), JSON_INDENT(2), error);
    else
        print_node(stdout, &node);
    pt_node_free(&node);
    return status;
}
