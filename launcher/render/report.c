/* The text report: a headline, the link that each dimension uses, and the map. */
#include "launcher/render/report.h"

#include <string.h>

#include "common/table.h"
#include "common/text.h"
#include "launcher/render/parts.h"

const struct pt_report_dimension pt_dimensions[PT_DIMENSION_COUNT] = {
    {"tp", "tensor", PT_GRID_TP}, {"ep", "expert", PT_GRID_EP},   {"cp", "context", PT_GRID_CP},
    {"dp", "data", PT_GRID_DP},   {"pp", "pipeline", PT_GRID_PP},
};

const char *const pt_level_keys[PT_LEVEL_COUNT] = {
    [PT_LEVEL_DOMAIN] = "domain", [PT_LEVEL_NODE] = "node",   [PT_LEVEL_RAIL] = "rail",
    [PT_LEVEL_LEAF] = "leaf",     [PT_LEVEL_SPINE] = "spine",
};

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

/* The model of all GPUs in use: "" if there are none, and NULL if they differ or are unknown. */
static const char *common_model(const struct pt_placement *placement)
{
    const char *common = "";
    for (int i = 0; i < placement->spec.world; i++) {
        const struct pt_placed_rank *rank = &placement->ranks[i];
        if (rank->gpu < 0)
            continue;
        const char *model = placement->hosts[rank->host].node->gpus[rank->gpu].model;
        if (!*model || (*common && strcmp(model, common) != 0))
            return NULL;
        common = model;
    }
    return common;
}

static void print_headline(FILE *out, const struct pt_placement *placement)
{
    char spec[PT_SPEC_TEXT_SIZE];
    const char *model = common_model(placement);
    int world = placement->spec.world, nodes = placement->host_count;
    char devices[PT_LABEL_SIZE + 3] = "";
    if (model)
        pt_append(devices, sizeof devices, " (%s)", *model ? model : "no GPUs");
    pt_print_line(out, "Placement of %d rank%s on %d node%s%s", world, plural(world), nodes,
                  plural(nodes), devices);
    fprintf(out, "Layout %s\n\n", pt_spec_format(&placement->spec, spec));
}

static const char *link_name(const struct pt_placement *placement,
                             const struct pt_crossing *crossing)
{
    static const char *const names[PT_LINK_COUNT] = {
        [PT_LINK_RACK] = "NVLink in a rack",    [PT_LINK_MEMORY] = "shared memory",
        [PT_LINK_NODE] = "node, links unknown", [PT_LINK_PCIE] = "PCIe",
        [PT_LINK_LEAF] = "leaf switch",         [PT_LINK_SPINE] = "between leaves",
        [PT_LINK_CORE] = "between spines",      [PT_LINK_NETWORK] = "unknown network",
    };
    if (crossing->slowest != PT_LINK_GPU)
        return names[crossing->slowest];
    const struct pt_placed_rank *rank = &placement->ranks[crossing->example[PT_LINK_GPU]];
    return pt_vendor_link_name(placement->hosts[rank->host].node->gpus[rank->gpu].vendor);
}

static void add_crossing(struct pt_table *table, const struct pt_placement *placement,
                         const struct pt_crossing *crossing)
{
    pt_table_cell(table, "%s", link_name(placement, crossing));
    pt_table_cell(table, "%d of %d", crossing->by_link[crossing->slowest], crossing->groups);
}

static int print_dimensions(FILE *out, const struct pt_placement *placement,
                            const struct pt_placement *slurm, struct pt_error *error)
{
    struct pt_table table = {0};
    pt_table_row(&table, "dimension|slowest link|groups|in Slurm's order|groups");
    for (int i = 0; i < PT_DIMENSION_COUNT; i++) {
        struct pt_crossing ours, theirs;
        if (pt_crossing_measure(placement, pt_dimensions[i].group, &ours, error) ||
            pt_crossing_measure(slurm, pt_dimensions[i].group, &theirs, error))
            return -1;
        if (ours.size == 1)
            continue;
        pt_table_cell(&table, "%s=%d", pt_dimensions[i].key, ours.size);
        add_crossing(&table, placement, &ours);
        add_crossing(&table, slurm, &theirs);
        pt_table_end_row(&table);
    }
    if (table.row > 1) {
        pt_table_print(&table, out);
        fputc('\n', out);
    }
    return 0;
}

static void add_shares(struct pt_table *table, const char *name, const struct pt_levels *levels,
                       const struct pt_levels *other)
{
    pt_table_cell(table, "%s", name);
    for (int level = 0; level < PT_LEVEL_COUNT; level++) {
        if (levels->leaving[level] || other->leaving[level])
            pt_table_cell(table, "%.3g%%",
                          100 * (double)levels->leaving[level] / (double)levels->total);
        else
            pt_table_cell(table, "%s", "");
    }
    pt_table_end_row(table);
}

static int print_levels(FILE *out, const struct pt_placement *placement,
                        const struct pt_placement *slurm, struct pt_error *error)
{
    struct pt_levels ours, theirs;
    if (pt_levels_measure(placement, &ours, error) || pt_levels_measure(slurm, &theirs, error))
        return -1;
    if (!ours.leaving[PT_LEVEL_NODE] && !theirs.leaving[PT_LEVEL_DOMAIN])
        return 0;
    struct pt_table table = {0};
    pt_table_cell(&table, "%s leaving a",
                  placement->weights.from_model ? "model's traffic" : "typical traffic");
    for (int level = 0; level < PT_LEVEL_COUNT; level++)
        pt_table_cell(&table, "%s", pt_level_keys[level]);
    pt_table_end_row(&table);
    add_shares(&table, "as placed", &ours, &theirs);
    add_shares(&table, "in Slurm's order", &theirs, &ours);
    pt_table_print(&table, out);
    fputc('\n', out);
    return 0;
}

struct pt_bill pt_report_bill(const struct pt_report *report)
{
    const struct pt_forecast *forecast = report->forecast;
    const struct pt_budget *budget = report->budget;
    if (!budget)
        return (struct pt_bill){0};
    return pt_bill_of(&forecast->layout, budget->tokens,
                      pt_budget_mean_price(budget, &forecast->planner, budget->price));
}

int pt_report_text(FILE *out, const struct pt_report *report, struct pt_error *error)
{
    const struct pt_placement *placement = report->placement;
    struct pt_placement slurm;
    if (pt_place_as_slurm(placement, &slurm, error))
        return -1;
    print_headline(out, placement);
    pt_report_kinds(out, placement);
    bool failed = print_dimensions(out, placement, &slurm, error) ||
                  print_levels(out, placement, &slurm, error) ||
                  pt_report_map(out, placement, error);
    pt_placement_free(&slurm);
    if (failed)
        return -1;
    if (report->forecast)
        pt_report_forecast(out, report);
    for (int i = 0; i < placement->notes.count; i++)
        fprintf(out, "%sNote: %s\n", i ? "" : "\n", placement->notes.messages[i]);
    return pt_report_finish(out, error);
}
