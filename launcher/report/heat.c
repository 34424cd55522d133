#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "launcher/render/json_values.h"
#include "launcher/report/parts.h"

/* For each, more is worse: the rank that computes longest is the one that the others wait for. */
static const char *const measures[PT_HEAT_MEASURES] = {"versus_peers", "compute", "data"};

/* For each row in turn, its largest value and the rank that has it. */
static json_t *rows_json(const struct pt_heat_chart *heat, const double *sums, int height)
{
    json_t *rows = json_array();
    for (int first = 0; first < heat->world; first += height) {
        int worst = first;
        for (int rank = first; rank < pt_min(first + height, heat->world); rank++)
            worst = sums[rank] > sums[worst] ? rank : worst;
        rows = pt_json_append(rows, json_integer(llround(sums[worst] / (double)heat->steps)));
        rows = pt_json_append(rows, json_integer(worst));
    }
    return rows;
}

static int close_column(struct pt_heat_chart *heat)
{
    if (heat->steps == 0)
        return 0;
    int height = (int)pt_ceil_div(heat->world, PT_HEAT_ROWS);
    json_t *column =
        json_pack("{sI sI si si}", "from", (json_int_t)heat->first, "to", (json_int_t)heat->last,
                  "world", heat->world, "ranks_per_row", height);
    int status = 0;
    for (int64_t i = 0; i < PT_HEAT_MEASURES; i++)
        status |= json_object_set_new(column, measures[i],
                                      rows_json(heat, heat->sums + i * heat->world, height));
    heat->steps = 0;
    if (!heat->columns)
        heat->columns = json_array();
    return json_array_append_new(heat->columns, column) | status;
}

static int length_of(const struct pt_member *array)
{
    if (!array || *array->value != '[')
        return 0;
    int commas = 0;
    for (size_t i = 0; i < array->value_size; i++)
        commas += array->value[i] == ',';
    return commas + (strcspn(array->value, "0123456789") < array->value_size);
}

/* What is not a number counts as 0. */
static void add_array(double *sums, int count, const struct pt_member *array, double weight)
{
    const char *at = array->value;
    for (int rank = 0; rank < count && at; rank++) {
        char *end;
        long percent = strtol(at + 1, &end, 10);
        sums[rank] += weight * (double)pt_min(pt_max(percent, 0), 1000000);
        at = strchr(end, ',');
    }
}

static int open_column(struct pt_heat_chart *heat, int64_t first, int world)
{
    free(heat->sums);
    heat->sums = calloc((size_t)world * PT_HEAT_MEASURES, sizeof *heat->sums);
    heat->first = first;
    heat->world = world;
    return heat->sums ? 0 : -1;
}

int pt_heat_chart_add(struct pt_heat_chart *heat, const struct pt_step_line *line,
                      struct pt_error *error)
{
    struct pt_members ranks;
    pt_skim_object(pt_skim_find(&line->fields, "ranks"), &ranks);
    int world = length_of(pt_skim_find(&ranks, "compute"));
    /* Another job has other nodes, and so gets its own column, unless there are too many. */
    if (pt_skim_find(&line->fields, "job") || (world && world != heat->world)) {
        if (json_array_size(heat->columns) < PT_HEAT_COLUMNS && close_column(heat))
            return pt_out_of_memory(error);
        if (world && world != heat->world)
            heat->steps = 0;
    }
    if (world == 0)
        return 0;
    double covered = fmax(pt_skim_number(pt_skim_find(&ranks, "steps")), 1);
    int64_t steps = (int64_t)fmax(fmin(covered, (double)(line->step - heat->last)), 1);
    if (heat->steps == 0 && open_column(heat, line->step - steps + 1, world))
        return pt_out_of_memory(error);
    for (int64_t i = 0; i < PT_HEAT_MEASURES; i++) {
        const struct pt_member *array = pt_skim_find(&ranks, measures[i]);
        if (length_of(array) == world)
            add_array(heat->sums + i * world, world, array, (double)steps);
    }
    heat->steps += steps;
    heat->last = line->step;
    if (heat->last - heat->first + 1 >= heat->stride && close_column(heat))
        return pt_out_of_memory(error);
    return 0;
}

json_t *pt_heat_chart_finish(struct pt_heat_chart *heat)
{
    int status = close_column(heat);
    free(heat->sums);
    if (!status)
        return heat->columns ? heat->columns : json_array();
    json_decref(heat->columns);
    return NULL;
}
