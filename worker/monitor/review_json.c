/* Straight to the file, since a tree of values would take an allocation for each rank. */
#include "worker/monitor/review_json.h"

#include <math.h>
#include <string.h>

#include "common/text.h"

static void put_text(FILE *file, const char *before, const char *text)
{
    fputs(before, file);
    pt_put_json_string(file, text);
}

static void put_setting(FILE *file, const struct pt_setting *setting)
{
    char layout[PT_SPEC_TEXT_SIZE];
    int world = setting->spec->world;
    fprintf(file, ", \"job\": {\"world\": %d", world);
    put_text(file, ", \"layout\": ", pt_spec_format(setting->spec, layout));
    put_text(file, ", \"backend\": ", setting->backend);
    put_text(file, ", \"attention\": ", pt_attention_path_name(setting->attention));
    put_text(file, ", \"device\": ", setting->device.name);
    fprintf(file,
            ", \"tokens_per_step\": %lld, \"flops_per_token\": %lld, \"peak_flops\": %.6g, "
            "\"peak_source\": \"%s\", \"nodes\": [",
            (long long)setting->tokens_per_step, (long long)setting->flops_per_token, setting->peak,
            setting->peak_is_measured ? "measured" : "table");
    for (int first = 0, end = 0; first < world; first = end) {
        while (end < world && !strcmp(setting->cards[end].node, setting->cards[first].node))
            end++;
        put_text(file, first ? ", {\"name\": " : "{\"name\": ", setting->cards[first].node);
        fprintf(file, ", \"ranks\": %d}", end - first);
    }
    fputs("]}", file);
}

static void put_percents(FILE *file, const char *name, const float *parts, const float *wholes,
                         int count)
{
    fprintf(file, ", \"%s\": [", name);
    for (int i = 0; i < count; i++)
        fprintf(file, "%s%ld", i ? "," : "",
                wholes[i] > 0 ? lroundf(100 * parts[i] / wholes[i]) : 0);
    fputc(']', file);
}

static void put_heat(FILE *file, const struct pt_heat *heat)
{
    int world = heat->peers->world;
    fprintf(file, ", \"ranks\": {\"steps\": %d", heat->steps);
    put_percents(file, "compute", heat->compute, heat->total, world);
    put_percents(file, "data", heat->data, heat->total, world);
    put_percents(file, "versus_peers", heat->compute, heat->usual, world);
    fputc('}', file);
}

static void put_diagnosis(FILE *file, const struct pt_diagnosis *diagnosis)
{
    put_text(file, ", \"diagnosis\": {\"cause\": ", pt_cause_name(diagnosis->cause));
    if (diagnosis->rank >= 0)
        fprintf(file, ", \"rank\": %d", diagnosis->rank);
    if (diagnosis->dimension >= 0)
        put_text(file, ", \"dimension\": ", pt_dimension_name(diagnosis->dimension));
    fprintf(file, ", \"lost\": %.3g", diagnosis->lost);
    if (diagnosis->is_news)
        put_text(file, ", \"text\": ", diagnosis->text.message);
    fputc('}', file);
}

void pt_review_write(FILE *file, const struct pt_review *review, double tokens_per_second,
                     bool first)
{
    const struct pt_figures *figures = &review->figures;
    const struct pt_setting *setting = review->setting;
    fprintf(file, ", \"seconds\": %.5g", pt_figures_total(figures));
    for (enum pt_account i = 0; i < PT_ACCOUNT_COUNT; i++)
        fprintf(file, "%s\"%s\": %.4g", i ? ", " : ", \"time\": {", pt_account_name(i),
                figures->seconds[i]);
    fprintf(file,
            "}, \"mfu\": %.4g, \"memory_gib\": {\"planned\": %.4g, \"host\": %.4g, \"free\": %.4g}",
            tokens_per_second * (double)setting->flops_per_token / setting->peak,
            setting->planned_gib, figures->host_gib, figures->free_gib);
    if (figures->load.rounds > 0)
        fprintf(file, ", \"expert_load\": {\"expert\": %.4g, \"rank\": %.4g, \"rounds\": %.4g}",
                figures->load.expert, figures->load.rank, figures->load.rounds);
    if (first)
        put_setting(file, setting);
    if (review->heat)
        put_heat(file, review->heat);
    if (review->diagnosis.cause)
        put_diagnosis(file, &review->diagnosis);
}
