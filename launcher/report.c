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
        [PT_LINK_MEMORY] = "shared memory",
        [PT_LINK_NODE] = "inside a node, links unknown",
        [PT_LINK_PCIE] = "PCIe",
        [PT_LINK_LEAF] = "leaf switch",
        [PT_LINK_SPINE] = "between leaf switches",
        [PT_LINK_CORE] = "between spine switches",
        [PT_LINK_NETWORK] = "network, switches unknown",
    };
    if (crossing->slowest != PT_LINK_GPU)
        return names[crossing->slowest];
    const struct pt_placed_rank *rank = &placement->ranks[crossing->example[PT_LINK_GPU]];
    return pt_vendor_link_name(placement->hosts[rank->host].node->gpus[rank->gpu].vendor);
}

static int print_dimensions(FILE *out, const struct pt_placement *placement, struct pt_error *error)
{
    struct pt_table table = {0};
    pt_table_row(&table, "dimension|degree|slowest link|groups that cross it");
    for (int i = 0; i < PT_DIMENSION_COUNT; i++) {
        struct pt_crossing crossing;
        if (pt_crossing_measure(placement, pt_dimensions[i].group, &crossing, error))
            return -1;
        if (crossing.size == 1)
            continue;
        pt_table_cell(&table, "%s", pt_dimensions[i].name);
        pt_table_cell(&table, "%s=%d", pt_dimensions[i].key, crossing.size);
        pt_table_cell(&table, "%s", link_name(placement, &crossing));
        pt_table_cell(&table, "%d of %d", crossing.by_link[crossing.slowest], crossing.groups);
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
    print_headline(out, placement);
    if (print_dimensions(out, placement, error) || pt_report_map(out, placement, error))
        return -1;
    return pt_report_finish(out, error);
}
