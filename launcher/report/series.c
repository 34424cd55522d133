#include <math.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "launcher/render/json_values.h"
#include "launcher/report/parts.h"

/* The fields of one object stand together, and share the string that names it. */
static const char times[] = "time", memory[] = "memory_gib", experts[] = "expert_load";

static const struct field {
    const char *object, *key;
    bool rate; /* its mean is harmonic, so that a slow step weighs as long as it took */
} fields[] = {
    {.key = "loss"},
    {.key = "eval_loss"},
    {.key = "balance_loss"},
    {.key = "grad_norm"},
    {.key = "lr"},
    {.key = "skipped"},
    {.key = "seconds"},
    {.key = "tokens_per_second", .rate = true},
    {.key = "mfu", .rate = true},
    {times, "compute", false},
    {times, "tp", false},
    {times, "ep", false},
    {times, "cp", false},
    {times, "dp", false},
    {times, "pp", false},
    {times, "bubble", false},
    {times, "sync", false},
    {times, "data", false},
    {times, "checkpoint", false},
    {times, "evaluation", false},
    {times, "other", false},
    {memory, "planned", false},
    {memory, "host", false},
    {memory, "free", false},
    {experts, "expert", false},
    {experts, "rank", false},
    {experts, "rounds", false},
};

struct tally {
    int64_t count;
    double steps, sum; /* sums of the steps' numbers, and of the values or a rate's reciprocals */
    double least, most, first, last;
};

struct pt_series {
    int64_t first_step, stride;
    struct tally whole[PT_COUNT(fields)], points[PT_SERIES_POINTS][PT_COUNT(fields)];
};

struct pt_series *pt_series_new(int64_t first_step, int64_t stride)
{
    struct pt_series *series = calloc(1, sizeof *series);
    if (series) {
        series->first_step = first_step;
        series->stride = stride;
    }
    return series;
}

static void count(struct tally *tally, int64_t step, double value, bool rate)
{
    if (tally->count++ == 0)
        tally->least = tally->most = tally->first = value;
    tally->steps += (double)step;
    tally->sum += rate ? 1 / value : value;
    tally->least = value < tally->least ? value : tally->least;
    tally->most = value > tally->most ? value : tally->most;
    tally->last = value;
}

void pt_series_add(struct pt_series *series, const struct pt_step_line *line)
{
    struct tally *point = series->points[(line->step - series->first_step) / series->stride];
    struct pt_members inner;
    for (int i = 0; i < PT_COUNT(fields); i++) {
        const struct field *field = &fields[i];
        if (field->object && field->object != fields[i - 1].object)
            pt_skim_object(pt_skim_find(&line->fields, field->object), &inner);
        double value =
            pt_skim_number(pt_skim_find(field->object ? &inner : &line->fields, field->key));
        /* The bounds keep every sum finite. */
        if (!(fabs(value) < 1e100) || (field->rate && value < 1e-100))
            continue;
        count(&point[i], line->step, value, field->rate);
        count(&series->whole[i], line->step, value, field->rate);
    }
}

static double mean(const struct tally *tally, bool rate)
{
    return rate ? (double)tally->count / tally->sum : tally->sum / (double)tally->count;
}

static json_t *field_json(const struct pt_series *series, int i)
{
    json_t *points = json_array();
    for (int at = 0; at < PT_SERIES_POINTS; at++) {
        const struct tally *point = &series->points[at][i];
        if (point->count == 0)
            continue;
        json_int_t step = (json_int_t)(point->steps / (double)point->count);
        points = pt_json_append(points,
                                json_pack(point->least < point->most ? "[Ifff]" : "[If]", step,
                                          mean(point, fields[i].rate), point->least, point->most));
    }
    const struct tally *whole = &series->whole[i];
    return json_pack("{sI sf sf sf sf sf so}", "count", (json_int_t)whole->count, "first",
                     whole->first, "last", whole->last, "mean", mean(whole, fields[i].rate), "min",
                     whole->least, "max", whole->most, "points", points);
}

json_t *pt_series_json(const struct pt_series *series)
{
    json_t *all = json_object();
    for (int i = 0; all && i < PT_COUNT(fields); i++) {
        const char *object = fields[i].object;
        char name[64];
        snprintf(name, sizeof name, "%s%s%s", object ? object : "", object ? "." : "",
                 fields[i].key);
        if (series->whole[i].count && json_object_set_new(all, name, field_json(series, i))) {
            json_decref(all);
            return NULL;
        }
    }
    return all;
}
