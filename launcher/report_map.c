/* The map: a row per node, or in a large job per run of nodes that are alike. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/report_parts.h"
#include "launcher/report_table.h"

enum {
    MAX_ROWS = 32,
    TAIL_ROWS = 4,       /* those after the gap in a map that is cut */
    MAX_NAMES_WIDTH = 32 /* of a row's hostlist */
};

/* The hosts of one row, by group rank. */
struct row {
    int first, count;
};

static const struct pt_host *host_at(const struct pt_placement *placement, int position)
{
    return &placement->hosts[placement->order[position]];
}

static int first_rank_at(const struct pt_placement *placement, int position)
{
    if (position == placement->host_count)
        return placement->spec.world;
    return placement->placed[placement->order[position]].first_rank;
}

/* Writes "[0 2] [1 3]": the GPU of each of the host's ranks, with linked neighbours in brackets. */
static const char *format_gpus(const struct pt_placement *placement, int position, char *text,
                               size_t size)
{
    const struct pt_host *host = host_at(placement, position);
    const struct pt_placed_rank *tasks = &placement->ranks[first_rank_at(placement, position)];
    text[0] = '\0';
    for (int first = 0, end; host->gpus && first < host->tasks; first = end) {
        int domain = host->node->gpus[tasks[first].gpu].domain;
        end = first + 1;
        while (domain != PT_UNKNOWN_DOMAIN && end < host->tasks &&
               host->node->gpus[tasks[end].gpu].domain == domain)
            end++;
        bool linked = end - first > 1;
        pt_append(text, size, "%s%s", first ? " " : "", linked ? "[" : "");
        for (int task = first; task < end; task++)
            pt_append(text, size, "%s%d", task > first ? " " : "", tasks[task].gpu);
        pt_append(text, size, "%s", linked ? "]" : "");
    }
    return text;
}

static int stage_at(const struct pt_placement *placement, int position)
{
    return pt_grid_coordinates(&placement->spec, first_rank_at(placement, position)).pp;
}

static bool alike(const struct pt_placement *placement, int a, int b)
{
    char left[2 * PT_CELL_SIZE], right[2 * PT_CELL_SIZE];
    return pt_path_equal(&host_at(placement, a)->path, &host_at(placement, b)->path) &&
           stage_at(placement, a) == stage_at(placement, b) &&
           !strcmp(format_gpus(placement, a, left, sizeof left),
                   format_gpus(placement, b, right, sizeof right));
}

static struct row row_from(const struct pt_placement *placement, int first)
{
    struct row row = {first, 1};
    while (placement->host_count > MAX_ROWS && first + row.count < placement->host_count &&
           alike(placement, first, first + row.count))
        row.count++;
    return row;
}

/* The lowest two levels, each shown only where it differs from that of the row above. */
static void add_switches(struct pt_table *table, const struct pt_path *path,
                         const struct pt_path *above)
{
    int shared = pt_path_shared(path, above);
    for (int level = path->depth - 2; level < path->depth; level++) {
        if (level >= 0)
            pt_table_cell(table, "%s", level < shared ? "" : path->switches[level]);
        else /* a blank would read as "the same" */
            pt_table_cell(table, "%s", above->depth > path->depth ? "-" : "");
    }
}

static int add_names(struct pt_table *table, const struct pt_placement *placement, struct row row,
                     struct pt_error *error)
{
    int count = row.count;
    const char **names = calloc(count, sizeof *names);
    for (int i = 0; names && i < count; i++)
        names[i] = host_at(placement, row.first + i)->name;
    char *list = names ? pt_hostlist_compress(names, count) : NULL;
    int status = list ? 0 : pt_out_of_memory(error);
    if (list && (count == 1 || strlen(list) <= MAX_NAMES_WIDTH))
        pt_table_cell(table, "%s", list);
    else if (list)
        pt_table_cell(table, "%s and %d more", names[0], count - 1);
    free(list);
    free(names);
    return status;
}

static void add_range(struct pt_table *table, int low, int high)
{
    if (low == high)
        pt_table_cell(table, "%d", low);
    else
        pt_table_cell(table, "%d-%d", low, high);
}

/* The least and greatest pipeline stage, or data-parallel replica, of the ranks in [first, end). */
static void add_coordinates(struct pt_table *table, const struct pt_spec *spec, enum pt_axis axis,
                            int first, int end)
{
    int64_t low = spec->world, high = 0;
    for (int rank = first; rank < end; rank++) {
        struct pt_degrees at = pt_grid_coordinates(spec, rank);
        low = pt_min(low, axis == PT_AXIS_PP ? at.pp : at.dp);
        high = pt_max(high, axis == PT_AXIS_PP ? at.pp : at.dp);
    }
    if ((axis == PT_AXIS_PP ? spec->degrees.pp : spec->degrees.dp) == 1)
        pt_table_cell(table, "%s", "");
    else
        add_range(table, (int)low, (int)high);
}

static int add_row(struct pt_table *table, const struct pt_placement *placement, struct row row,
                   bool after_gap, struct pt_error *error)
{
    static const struct pt_path nowhere;
    char gpus[2 * PT_CELL_SIZE];
    int first = first_rank_at(placement, row.first),
        end = first_rank_at(placement, row.first + row.count);
    add_switches(table, &host_at(placement, row.first)->path,
                 row.first && !after_gap ? &host_at(placement, row.first - 1)->path : &nowhere);
    if (add_names(table, placement, row, error))
        return -1;
    add_range(table, first, end - 1);
    add_coordinates(table, &placement->spec, PT_AXIS_PP, first, end);
    add_coordinates(table, &placement->spec, PT_AXIS_DP, first, end);
    pt_table_cell(table, "%s", format_gpus(placement, row.first, gpus, sizeof gpus));
    pt_table_end_row(table);
    return 0;
}

int pt_report_map(FILE *out, const struct pt_placement *placement, struct pt_error *error)
{
    int rows = 0, hidden = 0;
    for (int next = 0; next < placement->host_count; next += row_from(placement, next).count)
        rows++;

    struct pt_table table = {0};
    pt_table_row(&table, "spine|leaf|node|ranks|stage|replica|GPUs by rank, [linked]");
    for (int i = 0, next = 0; i < rows; i++) {
        struct row row = row_from(placement, next);
        next += row.count;
        if (i >= MAX_ROWS - TAIL_ROWS && i < rows - TAIL_ROWS) {
            hidden += row.count;
            continue;
        }
        bool after_gap = hidden && i == rows - TAIL_ROWS;
        if (after_gap)
            pt_table_row(&table, "||...");
        if (add_row(&table, placement, row, after_gap, error))
            return -1;
    }
    pt_table_print(&table, out);
    if (hidden)
        fprintf(out, "\nNot shown: %d of the nodes. The JSON report lists every rank.\n", hidden);
    return 0;
}
