/* From a metrics file to its report. */
#include <stdlib.h>

#include "common/arithmetic.h"
#include "launcher/render/json_values.h"
#include "launcher/report/parts.h"

enum { FORMAT = 1, MAX_JOBS = 8, MAX_RESTARTS = 200 };

struct digest {
    struct pt_history history;
    struct pt_series *series;
    struct pt_heat_chart heat;
    struct pt_episodes episodes;
    json_t *jobs; /* the latest */
    int64_t steps, stride;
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

static int add_steps(struct digest *digest, struct pt_error *error)
{
    struct pt_history *history = &digest->history;
    int64_t span = history->last_step - history->first_step + 1;
    digest->stride = pt_ceil_div(span, PT_SERIES_POINTS);
    digest->heat.stride = pt_ceil_div(span, PT_HEAT_COLUMNS);
    digest->series = pt_series_new(history->first_step, digest->stride);
    if (!digest->series)
        return pt_out_of_memory(error);
    struct pt_step_line line;
    for (int found; (found = pt_history_next(history, &line, error)); digest->steps++) {
        if (found < 0 || add_job(digest->jobs, &line, error) ||
            pt_heat_chart_add(&digest->heat, &line, error))
            return -1;
        pt_series_add(digest->series, &line);
        pt_episodes_add(&digest->episodes, &line);
    }
    return 0;
}

static json_t *restarts_json(const struct pt_history *history)
{
    json_t *list = json_array();
    for (int64_t i = pt_max(history->leg_count - MAX_RESTARTS, 1); i < history->leg_count; i++)
        list = pt_json_append(list, json_pack("{sI sI}", "step", (json_int_t)history->legs[i].first,
                                              "after", (json_int_t)history->legs[i - 1].last));
    return list;
}

static json_t *counts_json(const struct digest *digest)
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
        {"steps_per_point", digest->stride},
        {"superseded_steps", history->records - digest->steps},
        {"unreadable_lines", history->unreadable},
        {"first_unreadable_line", history->first_unreadable},
        {"restart_count", history->leg_count - 1},
        {"diagnosis_count", digest->episodes.seen},
    };
    json_t *report = json_object();
    for (int i = 0; i < PT_COUNT(counts); i++) {
        if (json_object_set_new(report, counts[i].key, json_integer(counts[i].value))) {
            json_decref(report);
            return NULL;
        }
    }
    return report;
}

int pt_digest_metrics(const char *path, json_t **report, struct pt_error *error)
{
    struct digest digest = {.jobs = json_array()};
    int status = pt_history_open(&digest.history, path, error) ? -1 : add_steps(&digest, error);
    /* Also after a failure, since these free what they take. */
    json_t *parts = json_pack("{so so so so so so}", "file", pt_json_text(path), "jobs",
                              digest.jobs, "restarts", restarts_json(&digest.history), "diagnoses",
                              pt_episodes_finish(&digest.episodes), "series",
                              status ? json_null() : pt_series_json(digest.series), "ranks",
                              pt_heat_chart_finish(&digest.heat));
    *report = counts_json(&digest);
    if (json_object_update_new(*report, parts) && !status)
        status = pt_out_of_memory(error);
    if (status)
        json_decref(*report);
    free(digest.series);
    pt_history_close(&digest.history);
    return status;
}
