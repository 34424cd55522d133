#include "launcher/topo.h"

#include <getopt.h>
#include <jansson.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/options.h"
#include "launcher/report_parts.h"
#include "launcher/report_table.h"
#include "topology/node/node.h"

enum { CPU_LIST_SIZE = 5 * PT_MAX_CPUS };

static int count_cores(const struct pt_node *node)
{
    int64_t cores = 0;
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        cores = pt_max(cores, node->cores[cpu] + 1);
    return (int)cores;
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

static void print_links(const struct pt_node *node)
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
        printf(", links unknown");
    else if (domains == known)
        printf(", not linked");
    else
        printf(" in %d %s domain%s%s", domains, pt_vendor_link_name(vendor),
               domains == 1 ? "" : "s", node->switched ? " (NVSwitch)" : "");
}

static void print_headline(const struct pt_node *node)
{
    int cores = count_cores(node);
    printf("%d GPU%s", node->gpu_count, node->gpu_count == 1 ? "" : "s");
    if (node->gpu_count > 1)
        print_links(node);
    printf("; %d RDMA NIC%s; ", node->nic_count, node->nic_count == 1 ? "" : "s");
    if (cores)
        printf("%d core%s\n", cores, cores == 1 ? "" : "s");
    else
        printf("cores unknown\n");
}

static void print_text(const struct pt_node *node)
{
    char text[PT_MAX_NICS * PT_LABEL_SIZE];
    uint64_t spare_nics = pt_first_bits(node->nic_count);
    struct pt_table table = {0};
    pt_table_row(&table, "GPU|PCI|model|domain|nearest CPUs|nearest NICs");
    for (int i = 0; i < node->gpu_count; i++) {
        const struct pt_gpu *gpu = &node->gpus[i];
        pt_table_cell(&table, "%d", i);
        pt_table_cell(&table, "%s", gpu->pci);
        pt_table_cell(&table, "%s", *gpu->model ? gpu->model : pt_vendor_name(gpu->vendor));
        if (gpu->domain == PT_UNKNOWN_DOMAIN)
            pt_table_cell(&table, "unknown");
        else
            pt_table_cell(&table, "%d", gpu->domain);
        pt_table_cell(&table, "%s", pt_cpuset_format(&gpu->cpus, text, sizeof text));
        pt_table_cell(&table, "%s", format_nics(node, gpu->nics, text, sizeof text));
        pt_table_end_row(&table);
        spare_nics &= ~gpu->nics;
    }

    print_headline(node);
    if (node->gpu_count) {
        putchar('\n');
        pt_table_print(&table, stdout);
    }
    if (spare_nics)
        printf("\nNICs nearest to no GPU: %s\n", format_nics(node, spare_nics, text, sizeof text));
}

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *gpu_json(const struct pt_node *node, int index)
{
    const struct pt_gpu *gpu = &node->gpus[index];
    char cpus[CPU_LIST_SIZE];
    json_t *nics = json_array();
    for (int nic = 0; nic < node->nic_count; nic++)
        if (gpu->nics & pt_bit(nic))
            nics = pt_json_append(nics, json_string(node->nics[nic].name));
    return json_pack(
        "{si ss ss ss? ss? so so ss?}", "index", index, "pci", gpu->pci, "vendor",
        pt_vendor_name(gpu->vendor), "model", or_null(gpu->model), "uuid", or_null(gpu->uuid),
        "domain", gpu->domain == PT_UNKNOWN_DOMAIN ? json_null() : json_integer(gpu->domain),
        "nics", nics, "cpus", or_null(pt_cpuset_format(&gpu->cpus, cpus, sizeof cpus)));
}

static int print_json(const struct pt_node *node, struct pt_error *error)
{
    json_t *gpus = json_array(), *nics = json_array();
    for (int i = 0; i < node->gpu_count; i++)
        gpus = pt_json_append(gpus, gpu_json(node, i));
    for (const struct pt_nic *nic = node->nics; nic < node->nics + node->nic_count; nic++)
        nics = pt_json_append(nics, json_pack("{ss ss}", "name", nic->name, "pci", nic->pci));
    int cores = count_cores(node);
    json_t *root =
        json_pack("{si so sb so so}", "format", 1, "gpus", gpus, "nvswitch", node->switched, "nics",
                  nics, "cores", cores ? json_integer(cores) : json_null());
    if (!root)
        return pt_out_of_memory(error);
    json_dumpf(root, stdout, JSON_INDENT(2));
    json_decref(root);
    putchar('\n');
    return pt_report_finish(stdout, error);
}

static int print_usage(void)
{
    char presets[256];
    printf("Usage: pentad topo [--node WHAT] [--json]\n"
           "Shows one node's GPUs, their link domains, and the NICs and CPUs nearest to each.\n"
           "\n"
           "  --node WHAT  an hwloc XML file, or a preset (default: this machine)\n"
           "  --json       write JSON\n"
           "\n"
           "Presets: %s\n",
           pt_node_presets(presets, sizeof presets));
    return 0;
}

int pt_command_topo(int argc, char **argv, struct pt_error *error)
{
    static const struct option options[] = {
        {"node", required_argument, NULL, 'N'},
        {"json", no_argument, NULL, 'J'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *what = NULL;
    bool json = false;
    for (int option; (option = pt_next_option(argc, argv, "h", options, error));) {
        if (option < 0)
            return -1;
        if (option == 'h')
            return print_usage();
        if (option == 'N')
            what = optarg;
        json |= option == 'J';
    }
    if (optind < argc)
        return pt_refuse(error, "topo takes no argument '%s'; write --node %s", argv[optind],
                         argv[optind]);

    struct pt_node node;
    if (pt_node_read(what, &node, error))
        return -1;
    int status = 0;
    if (json)
        status = print_json(&node, error);
    else
        print_text(&node);
    pt_node_free(&node);
    return status;
}
