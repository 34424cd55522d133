#include "launcher/topo/node.h"

#include <string.h>

#include "common/arithmetic.h"
#include "common/table.h"
#include "common/text.h"
#include "launcher/render/report.h"

int pt_report_cores(const struct pt_node *node)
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
    int cores = pt_report_cores(node);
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
    pt_table_cell(table, "%d", index);
    pt_table_cell(table, "%s", or_unknown(gpu->pci));
    pt_table_cell(table, "%s%s", *gpu->model ? gpu->model : pt_vendor_name(gpu->vendor), parts);
    if (gpu->domain == PT_UNKNOWN_DOMAIN)
        pt_table_cell(table, "unknown");
    else
        pt_table_cell(table, "%d", gpu->domain);
    pt_table_cell(table, "%s", or_unknown(pt_cpuset_format(&gpu->cpus, text, sizeof text)));
    pt_table_cell(table, "%s", format_nics(node, gpu->nics, text, sizeof text));
    pt_table_end_row(table);
}

int pt_report_node_text(FILE *out, const struct pt_node *node, struct pt_error *error)
{
    char text[PT_MAX_NICS * PT_LABEL_SIZE];
    uint64_t spare_nics = pt_first_bits(node->nic_count), dead_nics = 0;
    struct pt_table table = {0};
    pt_table_row(&table, "GPU|PCI|model|domain|nearest CPUs|nearest NICs");
    for (int i = 0; i < node->gpu_count; i++) {
        add_gpu_row(node, i, &table);
        spare_nics &= ~node->gpus[i].nics;
    }
    for (int i = 0; i < node->nic_count; i++)
        dead_nics |= node->nics[i].port == PT_PORT_DOWN ? pt_bit(i) : 0;
    spare_nics &= ~dead_nics;

    print_headline(out, node);
    if (node->gpu_count) {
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
    return pt_report_finish(out, error);
}
