/* The text report: a headline, the link that each dimension uses, and the map. */
#include "launcher/report.h"

#include <errno.h>
#include <string.h>

#include "launcher/report_parts.h"
#include "launcher/report_table.h"

const struct pt_dimension pt_dimensions[PT_DIMENSION_COUNT] = {
    {"tp", "tensor", PT_GRID_TP}, {"ep", "expert", PT_GRID_EP},   {"cp", "context", PT_GRID_CP},
    {"dp", "data", PT_GRID_DP},   {"pp", "pipeline", PT_GRID_PP},
};

static const char *plural(int count, const char *ending)
{
    return count == 1 ? "" : ending;
}

/* The model of all the GPUs in use: "" if there are none, and NULL if they differ or are unknown.
 */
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
    fprintf(out, "Placement of %d rank%s on %d node%s", world, plural(world, "s"), nodes,
            plural(nodes, "s"));
    if (model)
        fprintf(out, " (%s)", *model ? model : "no GPUs");
    fprintf(out, "\nLayout %s\n\n", pt_spec_format(&placement->spec, spec));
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

int pt_report_finish(FILE *out, struct pt_error *error)
{
    if (fflush(out) || ferror(out))
        return pt_fail(error, "cannot write the report: %s", strerror(errno));
    return 0;
}

int pt_report_text(FILE *out, const struct pt_placement *placement, struct pt_error *error)
{
    struct pt_placement slurm;
    if (pt_place_as_slurm(placement, &slurm, error))
        return -1;
    print_headline(out, placement);
    int status = print_dimensions(out, placement, &slurm, error);
    pt_placement_free(&slurm);
    return status || pt_report_map(out, placement, error) ? -1 : pt_report_finish(out, error);
}
