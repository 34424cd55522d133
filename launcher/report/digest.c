/*
 * A run's series, heat map and diagnoses. Each takes the steps in rising order, in memory that does
 * not grow with their number, and then gives JSON.
 */
#include "launcher/report/digest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/report/metrics.h"

enum { FORMAT = 1, MAX_JOBS = 8, MAX_RESTARTS = 200, MAX_EPISODES = 50 };
enum { SERIES_POINTS = 600, HEAT_COLUMNS = 100, HEAT_ROWS = 128, HEAT_MEASURES = 3 };

/* The fields of one object stand together, and share the string that names it. */
static const char times[] = "time", memory[] = "memory_gib", experts[] = "expert_load";

static const struct metric {
    const char *object, *key;
    bool rate; /* its mean is harmonic, so that a slow step weighs as long as it took */
} fields[] = {
    {.key = "loss"},
    {.key = "eval_loss"},
    {.key = "initial_eval_loss"},
    {.key = "balance_loss"},
    {.key = "grad_norm"},
    {.key = "lr"},
    {.key = "skipped"},
    {.key = "seconds"},
    {.key = "tokens_seen"},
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

struct statistics {
    int64_t count;
    double steps, sum; /* sums of the steps' numbers, and of the values or a rate's reciprocals */
    double least, most, first, last;
};

/* Every number that a line may have, over runs of `stride` steps. */
struct series {
    int64_t first_step, stride;
    struct statistics whole[PT_COUNT(fields)], points[SERIES_POINTS][PT_COUNT(fields)];
};

static void observe(struct statistics *seen, int64_t step, double value, bool rate)
{
    if (seen->count++ == 0)
        seen->least = seen->most = seen->first = value;
    seen->steps += (double)step;
    seen->sum += rate ? 1 / value : value;
    seen->least = value < seen->least ? value : seen->least;
    seen->most = value > seen->most ? value : seen->most;
    seen->last = value;
}

static void add_to_series(struct series *series, const struct pt_step_line *line)
{
    struct statistics *point = series->points[(line->step - series->first_step) / series->stride];
    struct pt_skimmed inner;
    for (int i = 0; i < PT_COUNT(fields); i++) {
        const struct metric *field = &fields[i];
        if (field->object && field->object != fields[i - 1].object)
            pt_skim_object(pt_skim_find(&line->fields, field->object), &inner);
        double value =
            pt_skim_number(pt_skim_find(field->object ? &inner : &line->fields, field->key));
        /* The bounds keep every sum finite. */
        if (!(fabs(value) < 1e100) || (field->rate && value < 1e-100))
            continue;
        observe(&point[i], line->step, value, field->rate);
        observe(&series->whole[i], line->step, value, field->rate);
    }
}

static double mean(const struct statistics *seen, bool rate)
{
    return rate ? (double)seen->count / seen->sum : seen->sum / (double)seen->count;
}

static json_t *field_json(const struct series *series, int i)
{
    json_t *points = json_array();
    for (int at = 0; at < SERIES_POINTS; at++) {
        const struct statistics *point = &series->points[at][i];
        if (point->count == 0)
            continue;
        json_int_t step = (json_int_t)(point->steps / (double)point->count);
        points = pt_json_append(points,
                                json_pack(point->least < point->most ? "[Ifff]" : "[If]", step,
                                          mean(point, fields[i].rate), point->least, point->most));
    }
    const struct statistics *whole = &series->whole[i];
    return json_pack("{sI sf sf sf sf sf so}", "count", (json_int_t)whole->count, "first",
                     whole->first, "last", whole->last, "mean", mean(whole, fields[i].rate), "min",
                     whole->least, "max", whole->most, "points", points);
}

static json_t *series_json(const struct series *series)
{
    json_t *all = json_object();
    for (int i = 0; i < PT_COUNT(fields); i++) {
        const char *object = fields[i].object;
        char name[64];
        snprintf(name, sizeof name, "%s%s%s", object ? object : "", object ? "." : "",
                 fields[i].key);
        if (series->whole[i].count)
            all = pt_json_set(all, name, field_json(series, i));
    }
    return all;
}

/* The per-rank figures, as columns of the worst among neighbouring ranks. */
struct heat_map {
    int64_t stride; /* the steps that a column should cover */
    json_t *columns;
    int64_t first, last, steps; /* of the open column, which is empty if `steps` is 0 */
    int world;
    double *sums; /* [HEAT_MEASURES][world], weighted by steps */
};

/* For each, more is worse: the rank that computes longest is the one that the others wait for. */
static const char *const measures[HEAT_MEASURES] = {"versus_peers", "compute", "data"};

/* For each row in turn, its largest value and the rank that has it. */
static json_t *rows_json(const struct heat_map *heat, const double *sums, int height)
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

static void close_column(struct heat_map *heat)
{
    if (heat->steps == 0)
        return;
    int height = (int)pt_ceil_div(heat->world, HEAT_ROWS);
    json_t *column =
        json_pack("{sI sI si si}", "from", (json_int_t)heat->first, "to", (json_int_t)heat->last,
                  "world", heat->world, "ranks_per_row", height);
    for (int64_t i = 0; i < HEAT_MEASURES; i++)
        column =
            pt_json_set(column, measures[i], rows_json(heat, heat->sums + i * heat->world, height));
    heat->columns = pt_json_append(heat->columns, column);
    heat->steps = 0;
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

static int open_column(struct heat_map *heat, int64_t first, int world)
{
    free(heat->sums);
    heat->sums = calloc((size_t)world * HEAT_MEASURES, sizeof *heat->sums);
    heat->first = first;
    heat->world = world;
    return heat->sums ? 0 : -1;
}

static int add_to_heat_map(struct heat_map *heat, const struct pt_step_line *line,
                           struct pt_error *error)
{
    struct pt_skimmed ranks;
    pt_skim_object(pt_skim_find(&line->fields, "ranks"), &ranks);
    int world = length_of(pt_skim_find(&ranks, "compute"));
    /* Another job has other nodes, and so gets its own column, unless there are too many. */
    if (pt_skim_find(&line->fields, "job") || (world && world != heat->world)) {
        if (json_array_size(heat->columns) < HEAT_COLUMNS)
            close_column(heat);
        if (world && world != heat->world)
            heat->steps = 0;
    }
    if (world == 0)
        return 0;
    double covered = fmax(pt_skim_number(pt_skim_find(&ranks, "steps")), 1);
    int64_t steps = (int64_t)fmax(fmin(covered, (double)(line->step - heat->last)), 1);
    if (heat->steps == 0 && open_column(heat, line->step - steps + 1, world))
        return pt_out_of_memory(error);
    for (int64_t i = 0; i < HEAT_MEASURES; i++) {
        const struct pt_member *array = pt_skim_find(&ranks, measures[i]);
        if (length_of(array) == world)
            add_array(heat->sums + i * world, world, array, (double)steps);
    }
    heat->steps += steps;
    heat->last = line->step;
    if (heat->last - heat->first + 1 >= heat->stride)
        close_column(heat);
    return 0;
}

/* Runs of steps with the same diagnosis. Only the costliest are kept. */
struct episodes {
    int64_t seen;
    int count;
    struct episode {
        json_t *diagnosis; /* its first, with the first text */
        int64_t first, last, steps;
        double lost; /* the sum over its steps */
    } list[MAX_EPISODES + 1];
};

static bool same_cause(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"cause", "rank", "dimension"};
    for (int i = 0; i < PT_COUNT(keys); i++) {
        const json_t *x = json_object_get(a, keys[i]), *y = json_object_get(b, keys[i]);
        if ((x || y) && !json_equal(x, y))
            return false;
    }
    return true;
}

/* The list has one place to spare, for the episode that is still growing. */
static void drop_excess(struct episodes *episodes)
{
    if (episodes->count <= MAX_EPISODES)
        return;
    struct episode *list = episodes->list;
    int least = 0;
    for (int i = 1; i < episodes->count; i++)
        least = list[i].lost < list[least].lost ? i : least;
    json_decref(list[least].diagnosis);
    memmove(list + least, list + least + 1, (--episodes->count - least) * sizeof *list);
}

static void add_to_episodes(struct episodes *episodes, const struct pt_step_line *line)
{
    json_t *diagnosis = pt_skim_tree(pt_skim_find(&line->fields, "diagnosis"));
    if (!json_is_string(json_object_get(diagnosis, "cause"))) {
        json_decref(diagnosis);
        return;
    }
    struct episode *episode = episodes->count ? &episodes->list[episodes->count - 1] : NULL;
    if (!episode || episode->last != line->step - 1 || !same_cause(episode->diagnosis, diagnosis)) {
        drop_excess(episodes);
        episodes->seen++;
        episode = &episodes->list[episodes->count++];
        *episode = (struct episode){.diagnosis = json_incref(diagnosis), .first = line->step};
    }
    episode->last = line->step;
    episode->steps++;
    episode->lost += fmin(fmax(json_number_value(json_object_get(diagnosis, "lost")), 0), 1);
    json_object_update_missing(episode->diagnosis, diagnosis);
    json_decref(diagnosis);
}

/* Frees the episodes. */
static json_t *episodes_json(struct episodes *episodes)
{
    drop_excess(episodes);
    json_t *list = json_array();
    for (int i = 0; i < episodes->count; i++) {
        const struct episode *episode = &episodes->list[i];
        json_t *item =
            json_pack("{sI sI sf}", "from", (json_int_t)episode->first, "to",
                      (json_int_t)episode->last, "lost", episode->lost / (double)episode->steps);
        json_object_update_missing(item, episode->diagnosis);
        json_decref(episode->diagnosis);
        list = pt_json_append(list, item);
    }
    return list;
}

struct run_digest {
    struct pt_history history;
    struct series series;
    struct heat_map heat;
    struct episodes episodes;
    json_t *jobs; /* the latest */
    int64_t steps;
};

static int add_job(json_t *jobs, const struct pt_step_line *line, struct pt_error *error)
{
    json_t *job = pt_skim_tree(pt_skim_find(&line->fields, "job"));
    if (!job)
        return 0;
    if (json_array_size(jobs) == MAX_JOBS)
        json_array_remove(jobs, 0);
    if (json_array_append_new(jobs, job) ||
        json_object_set_new(job, "from", json_integer(line->step)))
        return pt_out_of_memory(error);
    return 0;
}

static int add_steps(struct run_digest *digest, struct pt_error *error)
{
    struct pt_history *history = &digest->history;
    int64_t span = history->last_step - history->first_step + 1;
    digest->series.first_step = history->first_step;
    digest->series.stride = pt_ceil_div(span, SERIES_POINTS);
    digest->heat.stride = pt_ceil_div(span, HEAT_COLUMNS);
    struct pt_step_line line;
    for (int found; (found = pt_history_next(history, &line, error)); digest->steps++) {
        if (found < 0 || add_job(digest->jobs, &line, error) ||
            add_to_heat_map(&digest->heat, &line, error))
            return -1;
        add_to_series(&digest->series, &line);
        add_to_episodes(&digest->episodes, &line);
    }
    return 0;
}

static json_t *restarts_json(const struct pt_history *history)
{
    json_t *list = json_array();
    for (int64_t i = pt_max(history->job_count - MAX_RESTARTS, 1); i < history->job_count; i++)
        list = pt_json_append(list, json_pack("{sI sI}", "step", (json_int_t)history->jobs[i].first,
                                              "after", (json_int_t)history->jobs[i - 1].last));
    return list;
}

static json_t *counts_json(const struct run_digest *digest)
{
    const struct pt_history *history = &digest->history;
    const struct {
        const char *key;
        int64_t value;
    } counts[] = {
        {"format", FORMAT},
        {"first_step", history->first_step},
        {"last_step", history->last_step},
        {"steps", digest->steps},
        {"steps_per_point", digest->series.stride},
        {"superseded_steps", history->records - digest->steps},
        {"unreadable_lines", history->unreadable},
        {"first_unreadable_line", history->first_unreadable},
        {"restart_count", history->job_count - 1},
        {"diagnosis_count", digest->episodes.seen},
    };
    json_t *report = json_object();
    for (int i = 0; i < PT_COUNT(counts); i++)
        report = pt_json_set(report, counts[i].key, json_integer(counts[i].value));
    return report;
}

int pt_digest_metrics(const char *path, json_t **report, struct pt_error *error)
{
    struct run_digest *digest = calloc(1, sizeof *digest);
    if (!digest)
        return pt_out_of_memory(error);
    digest->jobs = json_array();
    digest->heat.columns = json_array();
    int status = pt_history_open(&digest->history, path, error) ? -1 : add_steps(digest, error);

    /* Also after a failure, since this takes over what there is to free. */
    close_column(&digest->heat);
    json_t *parts = json_pack("{so so so so so so}", "file", pt_json_text(path), "jobs",
                              digest->jobs, "restarts", restarts_json(&digest->history),
                              "diagnoses", episodes_json(&digest->episodes), "series",
                              series_json(&digest->series), "ranks", digest->heat.columns);
    *report = pt_json_merge(counts_json(digest), parts);
    if (status)
        json_decref(*report);
    else if (!*report)
        status = pt_out_of_memory(error);
    free(digest->heat.sums);
    pt_history_close(&digest->history);
    free(digest);
    return status;
}

enum { LISTED_DIAGNOSES = 10, LINE_SIZE = 512 };

#define ROW(out, title, format, ...) pt_print_line((out), "%-14s " format, (title), __VA_ARGS__)

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void print_list(FILE *out, const char *title, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            ROW(out, i ? "" : title, "%s", json_string_value(json_array_get(list, i)));
}

static void print_inputs(FILE *out, const json_t *job)
{
    if (*string(job, "model"))
        ROW(out, "Model", "%s", string(job, "model"));
    print_list(out, "Data", json_object_get(job, "data"));
    print_list(out, "Held out", json_object_get(job, "eval_data"));
    const char *command = string(job, "command");
    if (*command)
        ROW(out, "Command", "%.*s%s", LINE_SIZE, command, strlen(command) > LINE_SIZE ? "..." : "");
}

static void print_run(FILE *out, const json_t *report)
{
    const json_t *jobs = json_object_get(report, "jobs");
    const json_t *job = json_array_get(jobs, json_array_size(jobs) - 1);
    double skipped = number(json_object_get(json_object_get(report, "series"), "skipped"), "count");
    char text[LINE_SIZE] = "";
    if (skipped > 0)
        pt_append(text, sizeof text, ", %.0f of them skipped", skipped);
    print_inputs(out, job);
    ROW(out, "Steps", "%.0f to %.0f%s", number(report, "first_step"), number(report, "last_step"),
        text);
    const json_t *seen = json_object_get(json_object_get(report, "series"), "tokens_seen");
    if (seen)
        ROW(out, "Tokens seen", "%.0f", number(seen, "last"));
    if (job)
        ROW(out, "Ranks", "%.0f of %s: %s", number(job, "world"), string(job, "device"),
            string(job, "layout"));
    if (number(report, "restart_count") > 0)
        ROW(out, "Restarts", "%.0f, which went back on %.0f steps", number(report, "restart_count"),
            number(report, "superseded_steps"));
}

static void print_curves(FILE *out, const json_t *series)
{
    const json_t *field;
    if ((field = json_object_get(series, "loss")))
        ROW(out, "Loss", "%.4f, from %.4f; lowest %.4f", number(field, "last"),
            number(field, "first"), number(field, "min"));
    char from[LINE_SIZE] = "";
    if ((field = json_object_get(series, "initial_eval_loss")))
        pt_append(from, sizeof from, ", from %.4f", number(field, "last"));
    if ((field = json_object_get(series, "eval_loss")))
        ROW(out, "Held-out loss", "%.4f%s; lowest %.4f", number(field, "last"), from,
            number(field, "min"));
    if ((field = json_object_get(series, "grad_norm")))
        ROW(out, "Gradient norm", "%.3g; highest %.3g", number(field, "last"),
            number(field, "max"));
    if ((field = json_object_get(series, "tokens_per_second")))
        ROW(out, "Throughput", "%.0f tokens/s; best step %.0f", number(field, "mean"),
            number(field, "max"));
    if ((field = json_object_get(series, "mfu")))
        ROW(out, "MFU", "%.1f%%; best step %.1f%%", 100 * number(field, "mean"),
            100 * number(field, "max"));
    if ((field = json_object_get(series, "memory_gib.planned")))
        ROW(out, "Memory", "%.3g GiB planned, %.3g GiB on the host", number(field, "max"),
            number(json_object_get(series, "memory_gib.host"), "max"));
    if ((field = json_object_get(series, "expert_load.expert")))
        ROW(out, "Expert load", "%.2f times an even share on the busiest", number(field, "mean"));
}

static void print_split(FILE *out, json_t *series)
{
    static const char prefix[] = "time.";
    double seconds = number(json_object_get(series, "seconds"), "mean");
    if (seconds <= 0)
        return;
    char text[LINE_SIZE] = "";
    const char *name;
    json_t *field;
    json_object_foreach(series, name, field)
    {
        double percent = 100 * number(field, "mean") / seconds;
        if (!strncmp(name, prefix, strlen(prefix)) && percent >= 0.05)
            pt_append(text, sizeof text, "%s%s %.1f%%", *text ? ", " : ": ", name + strlen(prefix),
                      percent);
    }
    ROW(out, "A step", "%.3g s%s", seconds, text);
}

static void print_diagnoses(FILE *out, const json_t *report)
{
    const json_t *list = json_object_get(report, "diagnoses");
    size_t count = json_array_size(list), shown = 0;
    for (size_t i = count > LISTED_DIAGNOSES ? count - LISTED_DIAGNOSES : 0; i < count; i++) {
        const json_t *item = json_array_get(list, i);
        ROW(out, shown++ ? "" : "Diagnoses", "steps %.0f to %.0f lost %.0f%%: %s",
            number(item, "from"), number(item, "to"), 100 * number(item, "lost"),
            string(item, *string(item, "text") ? "text" : "cause"));
    }
    if (number(report, "diagnosis_count") > (double)shown)
        ROW(out, "", "and %.0f more; see --html",
            number(report, "diagnosis_count") - (double)shown);
}

void pt_digest_print(FILE *out, const json_t *report)
{
    print_run(out, report);
    print_curves(out, json_object_get(report, "series"));
    print_split(out, json_object_get(report, "series"));
    print_diagnoses(out, report);
}
