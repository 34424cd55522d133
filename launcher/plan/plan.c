#include "launcher/plan/plan.h"

#include <stdlib.h>
#include <strings.h>

#include "common/text.h"
#include "launcher/plan/options.h"
#include "launcher/render/report.h"

struct plan {
    struct pt_plan_options options;
    struct pt_spec spec;
    struct pt_plan_nodes nodes;
    struct pt_placement placement;
    struct pt_device_kinds kinds;

    /* With a model. */
    struct pt_model model;
    struct pt_calibration calibration;
    struct pt_budget budget;
    struct pt_forecast forecast;
    struct pt_mixing mixing;
    struct pt_sweep sweeps[PT_SWEEP_COUNT];
};

static int read_nodes(struct plan *plan, struct pt_error *error)
{
    struct pt_device_kinds kinds;
    if (pt_plan_nodes_read(&plan->options.request, &plan->nodes, error) ||
        pt_device_kinds_read(plan->options.replay.devices, &kinds, error))
        return -1;
    plan->kinds = kinds;
    for (int i = 0; i < plan->nodes.kind_count; i++)
        pt_device_kinds_rate(&kinds, &plan->nodes.kinds[i]);
    return 0;
}

static int read_tables(struct plan *plan, struct pt_error *error)
{
    const struct pt_plan_options *options = &plan->options;
    if (pt_model_read(options->model, &plan->model, error) ||
        pt_calibration_read(options->replay.calibration, &plan->calibration, error))
        return -1;
    for (int i = 0; i < options->price_count; i++)
        if (pt_budget_read_prices(&plan->budget, options->prices[i], &plan->kinds, error))
            return -1;
    return options->tokens ? pt_budget_read_tokens(&plan->budget, options->tokens, error) : 0;
}

static void run_sweeps(struct plan *plan)
{
    const bool *asked = plan->options.sweeps;
    const struct pt_sweep_request request = {.forecast = &plan->forecast,
                                             .budget = &plan->budget,
                                             .kinds = &plan->kinds,
                                             .priced_only = !asked[PT_SWEEP_DEVICES]};
    /* To name another device's price is to ask how it compares. */
    const struct pt_planner *planner = &plan->forecast.planner;
    int own = 0;
    for (int kind = 0; kind < planner->kinds.count; kind++)
        own += pt_budget_price(&plan->budget, &planner->fleets[kind].device, 0) > 0;
    for (enum pt_sweep_kind kind = 0; kind < PT_SWEEP_COUNT; kind++)
        if (asked[kind] || (kind == PT_SWEEP_DEVICES && plan->budget.price_count > own))
            pt_sweep_run(&plan->sweeps[kind], kind, &request);
}

static int predict(struct plan *plan, struct pt_error *error)
{
    const struct pt_plan_options *options = &plan->options;
    const struct pt_planner_request request = {
        .spec = &plan->spec,
        .model = &plan->model,
        .hosts = plan->nodes.hosts,
        .host_count = plan->nodes.host_count,
        .kinds = &plan->kinds,
        .calibration = &plan->calibration,
        .device = options->device,
        /* A placement is of use without its device; a choice or a bill is not. */
        .must_know = plan->spec.automatic || options->tokens || options->price_count,
    };
    if (read_tables(plan, error) || pt_forecast_make(&plan->forecast, &request, error))
        return -1;
    if (plan->spec.automatic)
        plan->spec = plan->forecast.layout.spec;
    plan->spec.split = plan->forecast.layout.spec.split;
    plan->spec.shares = plan->forecast.layout.spec.shares;
    pt_mixing_judge(&plan->mixing, &plan->forecast);
    run_sweeps(plan);
    return 0;
}

static int place(struct plan *plan, struct pt_error *error)
{
    struct pt_placement *placement = &plan->placement;
    struct pt_model_sizes sizes;
    if (plan->options.model)
        sizes = pt_model_sizes_of(&plan->model);
    if (pt_plan_nodes_place(&plan->nodes, &plan->spec, plan->options.model ? &sizes : NULL,
                            placement, error))
        return -1;
    for (int i = 0; i < plan->forecast.notes.count; i++)
        pt_warn(&placement->notes, "%s", plan->forecast.notes.messages[i]);
    return 0;
}

static int print_script(const struct plan *plan, const struct pt_report *report,
                        struct pt_error *error)
{
    if (pt_report_sbatch(stdout, report, plan->options.model, error))
        return -1;
    for (int i = 0; i < plan->placement.notes.count; i++)
        fprintf(stderr, "pentad: note: %s\n", plan->placement.notes.messages[i]);
    if (!plan->forecast.layout.prediction.fits)
        fputs("pentad: warning: this layout is predicted not to fit; try --layout auto\n", stderr);
    return 0;
}

static int print(const struct plan *plan, struct pt_error *error)
{
    const struct pt_plan_options *options = &plan->options;
    const struct pt_report report = {.placement = &plan->placement,
                                     .forecast = options->model ? &plan->forecast : NULL,
                                     .mixing = plan->mixing.count ? &plan->mixing : NULL,
                                     .budget = &plan->budget,
                                     .sweeps = plan->sweeps};
    if (options->html && pt_report_save(options->html, pt_report_html, &report, error))
        return -1;
    if (options->replay.json)
        return pt_report_json(stdout, &report, error);
    if (options->sbatch ? print_script(plan, &report, error)
                        : pt_report_text(stdout, &report, error))
        return -1;
    for (int i = 0; i < plan->placement.warnings.count; i++)
        fprintf(stderr, "pentad: warning: %s\n", plan->placement.warnings.messages[i]);
    return 0;
}

static int run(struct plan *plan, struct pt_error *error)
{
    const struct pt_plan_options *options = &plan->options;
    if (options->help) {
        pt_plan_print_usage();
        return 0;
    }
    if (options->layout && !strcasecmp(options->layout, "help")) {
        fputs(pt_spec_help(), stdout);
        return 0;
    }
    if (options->replay.runs)
        return pt_replay_command(&options->replay, stdout, error);

    if (pt_spec_parse(options->layout, &plan->spec, error))
        return -1;
    if (plan->spec.automatic && !options->model)
        return pt_refuse(error, "auto needs a model to plan for; add --model config.json");
    if (read_nodes(plan, error) ||
        (plan->spec.per_node &&
         pt_plan_nodes_check_per_node(&plan->nodes, "--tasks-per-node", error)) ||
        (options->model && predict(plan, error)) || place(plan, error) || print(plan, error))
        return -1;
    if (plan->nodes.fabric && *pt_fabric_note(plan->nodes.fabric))
        pt_print_line(stderr, "pentad: note: %s: %s", options->request.fabric,
                      pt_fabric_note(plan->nodes.fabric));
    return 0;
}

int pt_command_plan(int argc, char **argv, struct pt_error *error)
{
    struct plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return pt_out_of_memory(error);
    int status = pt_plan_options_read(argc, argv, &plan->options, error) ? -1 : run(plan, error);
    pt_placement_free(&plan->placement);
    pt_device_kinds_free(&plan->kinds);
    pt_plan_nodes_free(&plan->nodes);
    free(plan->options.request.groups);
    free(plan);
    return status;
}
