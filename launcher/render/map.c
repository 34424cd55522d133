/*
 * The map. A small job has a row per node. In a larger one, neighbours in rank order share a row,
 * no more of them than it takes to show the whole job in MAX_ROWS.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/table.h"
#include "common/text.h"
#include "launcher/render/report.h"
#include "topology/fabric/hostlist.h"

enum { MAX_ROWS = 32, MAX_NAMES_WIDTH = 24, GPUS_SIZE = 2 * PT_CELL_SIZE };

/* What parts a host from the one before it, from the least to the most. */
enum seam { NODE_SEAM, LEAF_SEAM, SPINE_SEAM, STAGE_SEAM, NO_SEAM };

enum column { SPINE, LEAF, RACK, NODE, NAMED_COLUMNS };

struct map {
    const struct pt_placement *placement;
    enum seam *seams;      /* [hosts] by group rank */
    struct pt_name *names; /* [hosts] scratch */
    enum seam soft, hard;  /* a row ends at its `span`th soft seam, or at its first hard one */
    int span;
    bool same_gpus;                          /* on all hosts */
    char above[NAMED_COLUMNS][PT_CELL_SIZE]; /* the names in the last row */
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

/* "" where the host has no such thing. */
static const char *name_at(const struct pt_placement *placement, int position, enum column column)
{
    const struct pt_host *host = host_at(placement, position);
    const struct pt_path *path = &host->path;
    if (column == NODE)
        return host->name;
    if (column == RACK) {
        bool racked = placement->placed[placement->order[position]].rack != PT_NO_RACK;
        return racked && strcmp(pt_rack_name(host), path->block) != 0 ? pt_rack_name(host) : "";
    }
    int level = path->depth - (column == LEAF ? 1 : 2);
    return level < 0 ? "" : path->switches[level];
}

static bool differs(const struct pt_placement *placement, int position, enum column column)
{
    return strcmp(name_at(placement, position - 1, column), name_at(placement, position, column)) !=
           0;
}

static int kind_at(const struct pt_placement *placement, int position)
{
    return placement->placed[placement->order[position]].type;
}

static bool same_gpus(const struct pt_placement *placement, int a, int b)
{
    char left[GPUS_SIZE], right[GPUS_SIZE];
    return !strcmp(format_gpus(placement, a, left, sizeof left),
                   format_gpus(placement, b, right, sizeof right));
}

static void find_seams(struct map *map)
{
    const struct pt_placement *placement = map->placement;
    map->same_gpus = true;
    for (int i = 1; i < placement->host_count; i++) {
        bool alike = same_gpus(placement, i - 1, i);
        map->same_gpus &= alike;
        if (stage_at(placement, i - 1) != stage_at(placement, i) ||
            kind_at(placement, i - 1) != kind_at(placement, i))
            map->seams[i] = STAGE_SEAM;
        else if (differs(placement, i, SPINE))
            map->seams[i] = SPINE_SEAM;
        else if (differs(placement, i, LEAF) || differs(placement, i, RACK) || !alike)
            map->seams[i] = LEAF_SEAM;
    }
}

static int row_end(const struct map *map, int first)
{
    int end = first + 1;
    for (int passed = 0; end < map->placement->host_count; end++) {
        passed += map->seams[end] >= map->soft;
        if (passed == map->span || map->seams[end] >= map->hard)
            break;
    }
    return end;
}

static bool fits(const struct map *map)
{
    int next = 0;
    for (int rows = 0; rows < MAX_ROWS && next < map->placement->host_count; rows++)
        next = row_end(map, next);
    return next == map->placement->host_count;
}

/* Puts more leaves in a row. Only if that cannot do, lets a row span spines, and then stages. */
static void choose_rows(struct map *map)
{
    int hosts = map->placement->host_count;
    map->soft = hosts <= MAX_ROWS ? NODE_SEAM : LEAF_SEAM;
    map->span = hosts;
    for (map->hard = SPINE_SEAM; map->hard < NO_SEAM && !fits(map);)
        map->hard++;
    for (map->span = 1; !fits(map);)
        map->span += 1 + map->span / 8;
}

/* Adds the distinct names of the hosts in [first, end) to `list`, sorted. */
static int list_names(const struct map *map, enum column column, int first, int end,
                      struct pt_hostlist *list, struct pt_error *error)
{
    for (int i = first; i < end; i++)
        map->names[i - first] = (struct pt_name){.name = name_at(map->placement, i, column)};
    pt_names_sort(map->names, end - first);
    const char *last = "";
    for (int i = 0; i < end - first; last = map->names[i++].name)
        if (*map->names[i].name && strcmp(map->names[i].name, last) != 0 &&
            pt_hostlist_add(list, map->names[i].name, error))
            return -1;
    return 0;
}

/* A hostlist if that is short, or else "first and N more". */
static int format_names(const struct pt_hostlist *list, char text[PT_CELL_SIZE],
                        struct pt_error *error)
{
    if (!list->count)
        return 0;
    char *whole = pt_hostlist_compress((const char *const *)list->names, list->count);
    if (!whole)
        return pt_out_of_memory(error);
    bool is_short = strlen(whole) <= MAX_NAMES_WIDTH;
    const char *name = is_short ? whole : list->names[0];
    int length = (int)strlen(name), half = MAX_NAMES_WIDTH / 2 - 1;
    if (length <= MAX_NAMES_WIDTH)
        pt_append(text, PT_CELL_SIZE, "%s", name);
    else /* long names, such as UUIDs, differ at one end or the other */
        pt_append(text, PT_CELL_SIZE, "%.*s..%s", half, name, name + length - half);
    if (!is_short && list->count > 1)
        pt_append(text, PT_CELL_SIZE, " and %d more", list->count - 1);
    free(whole);
    return 0;
}

/* A switch or rack is left blank where it is that of the row above. */
static int add_names(struct pt_table *table, struct map *map, enum column column, int first,
                     int end, struct pt_error *error)
{
    struct pt_hostlist list = {0};
    char text[PT_CELL_SIZE] = "", *above = map->above[column];
    int status =
        list_names(map, column, first, end, &list, error) ? -1 : format_names(&list, text, error);
    if (list.count <= 1 && column != NODE && !strcmp(text, above))
        table->column++;
    else
        pt_table_cell(table, "%s", *text ? text : "-");
    memcpy(above, text, sizeof text);
    pt_hostlist_free(&list);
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
        table->column++;
    else
        add_range(table, (int)low, (int)high);
}

/* By the letters of the table of GPU types. */
static void add_kinds(struct pt_table *table, const struct pt_placement *placement, int first,
                      int end)
{
    char letters[PT_MOST_GPU_TYPES + 1] = "";
    for (int i = first; i < end && placement->types.count > 1; i++)
        if (!strchr(letters, 'A' + kind_at(placement, i)))
            pt_append(letters, sizeof letters, "%c", 'A' + kind_at(placement, i));
    pt_table_cell(table, "%s", letters);
}

static void add_gpus(struct pt_table *table, const struct map *map, int first, int end)
{
    char gpus[GPUS_SIZE] = "";
    bool alike = true;
    if (map->soft != NODE_SEAM && map->same_gpus)
        return; /* said once, below the table */
    for (int i = first + 1; i < end && alike; i++)
        alike = same_gpus(map->placement, first, i);
    pt_table_cell(table, "%s",
                  alike ? format_gpus(map->placement, first, gpus, sizeof gpus) : "various");
}

static int add_row(struct pt_table *table, struct map *map, int first, int end,
                   struct pt_error *error)
{
    const struct pt_placement *placement = map->placement;
    int first_rank = first_rank_at(placement, first), end_rank = first_rank_at(placement, end);
    for (enum column column = SPINE; column < NAMED_COLUMNS; column++)
        if (add_names(table, map, column, first, end, error))
            return -1;
    add_kinds(table, placement, first, end);
    add_range(table, first_rank, end_rank - 1);
    add_coordinates(table, &placement->spec, PT_AXIS_PP, first_rank, end_rank);
    add_coordinates(table, &placement->spec, PT_AXIS_DP, first_rank, end_rank);
    add_gpus(table, map, first, end);
    pt_table_end_row(table);
    return 0;
}

static int print_map(FILE *out, struct map *map, struct pt_error *error)
{
    const struct pt_placement *placement = map->placement;
    struct pt_table table = {0};
    find_seams(map);
    choose_rows(map);
    pt_table_cell(&table, *host_at(placement, 0)->path.block ? "blocks|block" : "spine|leaf");
    pt_table_row(&table, "rack|node|type|ranks|stage|replica|GPUs by rank, [linked]");
    for (int first = 0; first < placement->host_count; first = row_end(map, first)) {
        if (add_row(&table, map, first, row_end(map, first), error)) {
            pt_table_free(&table);
            return -1;
        }
    }
    pt_table_print(&table, out);

    char gpus[GPUS_SIZE];
    if (map->soft != NODE_SEAM && map->same_gpus && *format_gpus(placement, 0, gpus, sizeof gpus))
        fprintf(out, "\n  GPUs by rank, [linked], on every node: %s\n", gpus);
    return 0;
}

int pt_print_map(FILE *out, const struct pt_placement *placement, struct pt_error *error)
{
    struct map map = {.placement = placement,
                      .seams = calloc(placement->host_count, sizeof *map.seams),
                      .names = calloc(placement->host_count, sizeof *map.names)};
    int status = map.seams && map.names ? print_map(out, &map, error) : pt_out_of_memory(error);
    free(map.seams);
    free(map.names);
    return status;
}
