/* The HTML report: a fixed page, whose script draws the JSON report that is embedded in it. */
#include <stdlib.h>

#include "launcher/render/page.h"
#include "launcher/render/parts.h"
#include "launcher/render/report.h"

/* The files in report_html/, which the build turns into strings. */
extern const unsigned char pt_page_html[], pt_forecast_js[];
extern const unsigned char pt_model_js[], pt_map_js[], pt_summary_js[], pt_page_js[];

/* What the GPUs' vendor calls their links. */
static const char *gpu_link_name(const struct pt_placement *placement)
{
    for (int i = 0; i < placement->spec.world; i++) {
        const struct pt_placed_rank *rank = &placement->ranks[i];
        if (rank->gpu >= 0)
            return pt_vendor_link_name(placement->hosts[rank->host].node->gpus[rank->gpu].vendor);
    }
    return "";
}

int pt_report_html(FILE *out, const struct pt_report *report, struct pt_error *error)
{
    char *json = NULL, attributes[64];
    size_t size;
    FILE *memory = open_memstream(&json, &size);
    if (!memory)
        return pt_out_of_memory(error);
    int status = pt_report_json(memory, report, error);
    if (fclose(memory) && !status)
        status = pt_out_of_memory(error);
    snprintf(attributes, sizeof attributes, " data-gpu-link=\"%s\"",
             gpu_link_name(report->placement));
    const struct pt_page page = {
        .html = pt_page_html,
        .scripts = {pt_model_js, pt_map_js, pt_summary_js, pt_forecast_js, pt_page_js},
        .attributes = attributes,
    };
    if (!status)
        pt_page_write(out, &page, json);
    free(json);
    return status ? status : pt_report_finish(out, error);
}
