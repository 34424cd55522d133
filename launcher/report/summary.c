/* A run's report as text. */
#include <string.h>

#include "common/text.h"
#include "launcher/report/digest.h"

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

static void print_run(FILE *out, const json_t *report)
{
    const json_t *jobs = json_object_get(report, "jobs");
    const json_t *job = json_array_get(jobs, json_array_size(jobs) - 1);
    double skipped = number(json_object_get(json_object_get(report, "series"), "skipped"), "count");
    char text[LINE_SIZE] = "";
    if (skipped > 0)
        pt_append(text, sizeof text, ", %.0f of them skipped", skipped);
    ROW(out, "Steps", "%.0f to %.0f%s", number(report, "first_step"), number(report, "last_step"),
        text);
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
    if ((field = json_object_get(series, "eval_loss")))
        ROW(out, "Held-out loss", "%.4f; lowest %.4f", number(field, "last"), number(field, "min"));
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
