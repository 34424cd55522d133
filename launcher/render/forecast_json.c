/* The planner's part of the JSON report. */
#include "launcher/render/parts.h"
#include "topology/layout/stack_args.h"

json_t *pt_json_memory(const struct pt_footprint *memory)
{
    struct pt_memory_part parts[PT_MEMORY_PARTS];
    pt_memory_parts(memory, parts);
    json_t *object = json_object();
    for (int i = 0; i < PT_MEMORY_PARTS; i++)
        object = pt_json_merge(object, json_pack("{sf}", parts[i].name, parts[i].bytes / PT_GIB));
    return object;
}

static json_t *prediction_json(const struct pt_prediction *prediction)
{
    struct pt_time_part times[PT_TIME_PARTS];
    pt_time_parts(&prediction->time, times);
    json_t *seconds = json_object();
    for (int i = 0; i < PT_TIME_PARTS; i++)
        seconds = pt_json_merge(seconds, json_pack("{sf}", times[i].key, times[i].seconds));
    return json_pack("{sf sf sf sb sf sf so so}", "step_seconds", prediction->step_seconds,
                     "peak_memory_gib", prediction->peak_memory / PT_GIB, "headroom_gib",
                     prediction->headroom / PT_GIB, "fits", prediction->fits, "tokens_per_second",
                     prediction->tokens_per_second, "mfu", prediction->utilisation, "seconds",
                     seconds, "memory_gib", pt_json_memory(&prediction->memory));
}

static json_t *setting_json(const struct pt_forecast *forecast)
{
    const struct pt_planner *planner = &forecast->planner;
    json_t *bytes = json_object();
    for (enum pt_dimension i = 0; i < PT_DIMENSION_COUNT; i++)
        bytes = pt_json_merge(bytes, json_pack("{sI}", pt_dimension_name(i),
                                               (json_int_t)forecast->layout.prediction.bytes[i]));
    return json_pack("{so so sf sb ss ss si si sb so}", "bytes_per_step", bytes, "device",
                     pt_json_text(planner->name), "device_memory_gib",
                     forecast->layout.prediction.capacity / PT_GIB, "device_assumed",
                     planner->stand_in, "software", planner->software.name, "precision",
                     pt_precision_name(planner->precision), "seq", forecast->asked.seq, "batch",
                     forecast->asked.batch, "chosen", forecast->asked.automatic, "gpus_needed",
                     pt_json_count(forecast->gpus_needed));
}

json_t *pt_json_outcome(const struct pt_outcome *outcome)
{
    json_t *object =
        json_pack("{so* so}", "name", *outcome->name ? pt_json_text(outcome->name) : NULL, "remark",
                  pt_json_text(outcome->remark));
    if (!outcome->runs)
        return pt_json_merge(object, json_pack("{sb}", "fits", false));
    const struct pt_spec *spec = &outcome->layout.spec;
    char text[PT_SPEC_TEXT_SIZE], brief[PT_SPEC_TEXT_SIZE];
    pt_report_brief(spec, brief, sizeof brief);
    object = pt_json_merge(object, json_pack("{si so ss ss}", "world", spec->world, "layout",
                                             pt_json_degrees(&spec->degrees), "spec",
                                             pt_spec_format(spec, text), "brief", brief));
    return pt_json_merge(object, prediction_json(&outcome->layout.prediction));
}

static json_t *outcomes_json(const struct pt_outcome *outcomes, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = pt_json_append(list, pt_json_outcome(&outcomes[i]));
    return list;
}

static json_t *bill_json(const struct pt_bill *bill)
{
    return json_pack("{so so so so so so}", "steps", pt_json_count((json_int_t)bill->steps), "days",
                     pt_json_positive(bill->days), "gpu_hours", pt_json_positive(bill->gpu_hours),
                     "price", pt_json_positive(bill->price), "dollars",
                     pt_json_positive(bill->dollars), "dollars_per_billion_tokens",
                     pt_json_positive(bill->dollars_per_billion_tokens));
}

static json_t *cost_json(const struct pt_report *report)
{
    struct pt_bill bill = pt_report_bill(report);
    json_t *tokens =
        bill.steps > 0 ? json_integer((json_int_t)report->budget->tokens) : json_null();
    return pt_json_merge(json_pack("{so}", "tokens", tokens), bill_json(&bill));
}

static json_t *storage_json(const struct pt_forecast *forecast)
{
    struct pt_storage storage = pt_storage_of(&forecast->planner.model, &forecast->layout);
    return json_pack("{sf sf si sf sf}", "data_bytes_per_second", storage.data_rate,
                     "checkpoint_bytes", storage.checkpoint, "checkpoint_minutes",
                     PT_CHECKPOINT_MINUTES, "background_bytes_per_second", storage.background_rate,
                     "blocking_bytes_per_second", storage.blocking_rate);
}

static json_t *sweep_json(const struct pt_sweep *sweep, enum pt_sweep_kind kind)
{
    json_t *points = json_array();
    for (const struct pt_point *point = sweep->points; point < sweep->points + sweep->count;
         point++) {
        json_t *object = pt_json_merge(pt_json_outcome(&point->outcome), bill_json(&point->bill));
        points = pt_json_append(
            points, pt_json_merge(object, json_pack("{sb so}", "planned", point->planned, "worth",
                                                    pt_json_positive(point->worth))));
    }
    return json_pack("{ss so so}", "title", pt_sweep_title(kind), "verdict",
                     pt_json_text(sweep->verdict), "points", points);
}

json_t *pt_report_forecast_json(const struct pt_report *report)
{
    const struct pt_forecast *forecast = report->forecast;
    json_t *sweeps = json_object();
    for (enum pt_sweep_kind kind = 0; report->sweeps && kind < PT_SWEEP_COUNT; kind++)
        if (report->sweeps[kind].count)
            sweeps = pt_json_merge(sweeps, json_pack("{so}", pt_sweep_name(kind),
                                                     sweep_json(&report->sweeps[kind], kind)));
    char flags[PT_STACK_ARGS_SIZE];
    return json_pack(
        "{so ss? so so si so so so so}", "prediction",
        pt_json_merge(prediction_json(&forecast->layout.prediction), setting_json(forecast)),
        "stack_args",
        pt_stack_args(&report->placement->spec, forecast->planner.model.layers, flags), "best",
        outcomes_json(forecast->best, forecast->best_count), "obvious",
        outcomes_json(forecast->obvious, forecast->obvious_count), "layouts_scored",
        forecast->scored, "cost", cost_json(report), "storage", storage_json(forecast), "sweeps",
        sweeps, "mixing", report->mixing ? pt_report_mixing_json(report) : json_null());
}
