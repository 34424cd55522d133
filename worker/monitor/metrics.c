#include "worker/monitor/metrics.h"

#include <math.h>
#include <stdlib.h>

#include "worker/monitor/review_json.h"

enum { FORMAT = 1 };

/* JSON has no word for infinity or NaN. */
static void put_number(FILE *file, const char *name, double value)
{
    if (isfinite(value))
        fprintf(file, ", \"%s\": %.9g", name, value);
    else
        fprintf(file, ", \"%s\": null", name);
}

static void put_line(FILE *file, const struct pt_metrics_file *metrics,
                     const struct pt_step_record *record, const struct pt_review *review)
{
    const struct pt_step_result *result = &record->result;
    fprintf(file, PT_METRICS_LINE_START "%d, \"step\": %lld", FORMAT, (long long)result->step);
    put_number(file, "loss", result->loss);
    if (record->has_experts)
        put_number(file, "balance_loss", result->balance_loss);
    if (record->evaluated)
        put_number(file, "eval_loss", record->eval_loss);
    put_number(file, "grad_norm", result->gradient_norm);
    put_number(file, "lr", result->rate);
    fprintf(file, ", \"tokens_per_second\": %.6g%s", record->tokens_per_second,
            result->skipped ? ", \"skipped\": true" : "");
    for (enum pt_dimension i = 0; i < PT_DIMENSION_COUNT; i++)
        fprintf(file, "%s\"%s\": %lld", i ? ", " : ", \"bytes_sent\": {", pt_dimension_name(i),
                (long long)result->sent[i]);
    fputc('}', file);
    pt_review_write(file, review, record->tokens_per_second, !metrics->started);
    fprintf(file, PT_METRICS_LINE_END, metrics->run);
}

void pt_metrics_write(struct pt_metrics_file *file, const struct pt_step_record *record,
                      const struct pt_review *review)
{
    char *line = NULL;
    size_t size = 0;
    FILE *text = file->path ? open_memstream(&line, &size) : NULL;
    if (!text)
        return;
    put_line(text, file, record, review);
    if (!fclose(text))
        pt_metrics_file_append(file, line, size);
    free(line);
}
