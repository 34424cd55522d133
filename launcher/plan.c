#include "launcher/plan.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/model/model.h"
#include "common/text.h"
#include "launcher/options.h"
#include "launcher/plan_nodes.h"
#include "launcher/report.h"

struct plan {
    struct pt_plan_request request;
    const char *layout, *model, *html;
    bool json, help;
};

static int print_usage(void)
{
    char presets[256];
    printf("Usage: pentad plan --layout SPEC --nodes WHO:WHAT... [OPTION]...\n"
           "Shows where a layout's ranks would go. Needs no Slurm and no GPU.\n"
           "\n"
           "  --layout SPEC       such as tp=8,pp=4; `--layout help` prints the grammar\n"
           "  --nodes WHO:WHAT    WHO is a count or a hostlist, WHAT a preset or a capture\n"
           "                      file: 32:dgx-h100, 'n[1-4]:node.xml'. May be repeated\n"
           "  --fabric FILE       topology.conf, topology.yaml[:NAME] or ibnetdiscover's\n"
           "                      output. A count then means its first nodes\n"
           "  --model PATH        a config.json or its folder: checks the degrees, and weighs\n"
           "                      each dimension by its bytes\n"
           "  --tasks-per-node N  default: one per GPU, or one on a node without any\n"
           "  --json              write JSON\n"
           "  --html FILE         also save the placement as a web page\n"
           "\n"
           "Presets: %s\n",
           pt_node_presets(presets, sizeof presets));
    return 0;
}

static int take_option(struct plan *plan, int code, struct pt_error *error)
{
    struct pt_plan_request *request = &plan->request;
    int64_t tasks;
    switch (code) {
    case 'L':
        plan->layout = optarg;
        break;
    case 'N':
        request->groups[request->group_count++] = optarg;
        break;
    case 'F':
        request->fabric = optarg;
        break;
    case 'M':
        plan->model = optarg;
        break;
    case 'T':
        if (!pt_parse_integer(optarg, 1, PT_MAX_CPUS, &tasks))
            return pt_refuse(error, "--tasks-per-node %s is no count; use 1 to %d", optarg,
                             PT_MAX_CPUS);
        request->tasks_per_node = (int)tasks;
        break;
    case 'H':
        plan->html = optarg;
        break;
    case 'J':
        plan->json = true;
        break;
    default:
        plan->help = true;
    }
    return 0;
}

static int read_options(int argc, char **argv, struct plan *plan, struct pt_error *error)
{
    static const struct option options[] = {
        {"layout", required_argument, NULL, 'L'},
        {"nodes", required_argument, NULL, 'N'},
        {"fabric", required_argument, NULL, 'F'},
        {"model", required_argument, NULL, 'M'},
        {"tasks-per-node", required_argument, NULL, 'T'},
        {"json", no_argument, NULL, 'J'},
        {"html", required_argument, NULL, 'H'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int code;
    while ((code = pt_next_option(argc, argv, "h", options, error)) > 0) {
        if (take_option(plan, code, error))
            return -1;
        while (code == 'N' && optind < argc && argv[optind][0] != '-')
            plan->request.groups[plan->request.group_count++] = argv[optind++];
    }
    if (code == 0 && optind < argc)
        return pt_refuse(error, "plan takes no argument '%s'; see `pentad plan --help`",
                         argv[optind]);
    return code;
}

static int report(const struct plan *plan, const struct pt_placement *placement,
                  struct pt_error *error)
{
    if (plan->html && pt_report_save(plan->html, pt_report_html, placement, error))
        return -1;
    if (plan->json)
        return pt_report_json(stdout, placement, error);
    if (pt_report_text(stdout, placement, error))
        return -1;
    for (int i = 0; i < placement->warnings.count; i++)
        fprintf(stderr, "pentad: warning: %s\n", placement->warnings.messages[i]);
    return 0;
}

/* The ranks of a per-node layout are its GPUs. */
static int check_per_node(const struct pt_plan_nodes *nodes, struct pt_error *error)
{
    for (int i = 0; i < nodes->host_count; i++) {
        const struct pt_host *host = &nodes->hosts[i];
        if (!host->gpus)
            return pt_refuse(
                error, "per-node starts a rank for each GPU, but %s has none; leave per-node out",
                host->name);
        if (host->tasks != host->node->gpu_count)
            return pt_refuse(
                error,
                "per-node starts a rank for each of the %d GPUs of %s; leave --tasks-per-node out",
                host->node->gpu_count, host->name);
    }
    return 0;
}

static int place(const struct plan *plan, const struct pt_spec *spec,
                 const struct pt_plan_nodes *nodes, struct pt_error *error)
{
    struct pt_model model;
    struct pt_model_sizes sizes;
    if (plan->model) {
        if (pt_model_read(plan->model, &model, error))
            return -1;
        sizes = pt_model_sizes_of(&model);
    }
    struct pt_placement placement;
    if ((spec->per_node && check_per_node(nodes, error)) ||
        pt_place_model(spec, plan->model ? &sizes : NULL, nodes->hosts, nodes->host_count,
                       &placement, error))
        return -1;
    if (nodes->assumed_racks)
        pt_warn(&placement.notes,
                "no blocks are given, so the nodes are taken to fill %d rack%s in order",
                nodes->assumed_racks, nodes->assumed_racks == 1 ? "" : "s");
    int status = plan->model && pt_model_check_degrees(&model, &placement.spec.degrees, error)
                     ? -1
                     : report(plan, &placement, error);
    pt_placement_free(&placement);
    return status;
}

static int run(const struct plan *plan, struct pt_error *error)
{
    if (plan->help)
        return print_usage();
    if (plan->layout && !strcasecmp(plan->layout, "help")) {
        fputs(pt_spec_help(), stdout);
        return 0;
    }
    if (!plan->layout || !plan->request.group_count)
        return pt_refuse(error,
                         "plan needs %s; try `pentad plan --layout tp=8,pp=2 --nodes 4:dgx-h100`",
                         plan->layout ? "--nodes" : "--layout");

    struct pt_spec spec;
    if (pt_spec_parse(plan->layout, &spec, error))
        return -1;
    struct pt_plan_nodes nodes;
    int status =
        pt_plan_nodes_read(&plan->request, &nodes, error) ? -1 : place(plan, &spec, &nodes, error);
    if (!status && nodes.fabric && *pt_fabric_note(nodes.fabric))
        fprintf(stderr, "pentad: note: %s: %s\n", plan->request.fabric,
                pt_fabric_note(nodes.fabric));
    pt_plan_nodes_free(&nodes);
    return status;
}

int pt_command_plan(int argc, char **argv, struct pt_error *error)
{
    struct plan plan = {.request.groups = calloc(argc, sizeof *plan.request.groups)};
    if (!plan.request.groups)
        return pt_out_of_memory(error);
    int status = read_options(argc, argv, &plan, error) ? -1 : run(&plan, error);
    free(plan.request.groups);
    return status;
}
