#include "worker/tools/benchmark/report.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

enum { FORMAT = 1 };

static json_t *shape_json(const struct pt_call *call)
{
    json_t *shape = json_object();
    for (int d = 0; d < pt_dimensions_of(call); d++)
        json_object_set_new(shape, call->operation->dimensions[d], json_integer(call->shape[d]));
    return shape;
}

/* JSON has no word for infinity. */
static json_t *finite_json(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *check_json(const struct pt_preflight_entry *entry)
{
    static const char *const verdicts[] = {[PT_LIBRARY_USED] = "used",
                                           [PT_LIBRARY_UNSUPPORTED] = "unsupported",
                                           [PT_LIBRARY_WRONG] = "wrong"};
    const struct pt_library_choice *choice = &entry->choice;
    json_t *candidates = json_array();
    for (int i = 0; i < choice->candidate_count; i++) {
        const struct pt_library_candidate *one = &choice->candidates[i];
        json_array_append_new(candidates,
                              json_pack("{si si si sI so sb}", "algorithm", one->algorithm, "tile",
                                        one->tile, "splits", one->splits, "workspace_bytes",
                                        (json_int_t)one->workspace, "seconds",
                                        finite_json(one->seconds), "chosen", i == choice->chosen));
    }
    return json_pack("{ss ss? so ss ss so sI so}", "name", entry->call.operation->name, "variant",
                     entry->call.variant, "shape", shape_json(&entry->call), "verdict",
                     verdicts[choice->verdict], "reason", choice->reason, "error",
                     finite_json(choice->error), "workspace_bytes", (json_int_t)choice->workspace,
                     "candidates", candidates);
}

static json_t *libraries_json(const struct pt_preflight *preflight)
{
    const struct pt_library_info *info = &preflight->libraries;
    json_t *checks = json_array();
    for (int i = 0; i < preflight->count; i++)
        json_array_append_new(checks, check_json(&preflight->entries[i]));
    return json_pack("{ss ss so? sf so}", "matmul", info->matmul, "attention", info->attention,
                     "cudnn_device", info->device ? json_loads(info->device, 0, NULL) : NULL,
                     "seconds", preflight->seconds, "checks", checks);
}

static json_t *operation_json(const struct pt_measurements *measured,
                              const struct pt_profile_entry *entry)
{
    const struct pt_call *call = &entry->call;
    struct pt_rates rates = pt_rates_of(measured, pt_part_of(entry));
    return json_pack("{ss ss? so sI sI sI sf sf sf sf ss sf}", "name", call->operation->name,
                     "variant", call->variant, "shape", shape_json(call), "calls",
                     (json_int_t)entry->calls, "flops", (json_int_t)call->flops, "bytes",
                     (json_int_t)call->bytes, "seconds", entry->seconds, "share", rates.share,
                     "flops_per_second", rates.flops, "bytes_per_second", rates.bandwidth, "bound",
                     rates.bound, "of_ceiling", rates.of_ceiling);
}

static json_t *job_json(const struct pt_workload *job, struct pt_throughput step)
{
    const struct pt_degrees *degrees = &job->degrees;
    return json_pack("{ss sI sI ss si si si ss s{si si si si si}}", "family",
                     pt_family_name(job->model.family), "parameters", (json_int_t)step.parameters,
                     "active_parameters", (json_int_t)step.active_parameters, "dtype",
                     pt_dtype_name(job->dtype), "seq", job->seq, "batch", job->batch, "mbs",
                     job->mbs, "recompute", pt_recompute_name(job->recompute), "layout", "dp",
                     degrees->dp, "tp", degrees->tp, "pp", degrees->pp, "cp", degrees->cp, "ep",
                     degrees->ep);
}

static json_t *ceilings_json(const struct pt_measurements *measured)
{
    const struct pt_ceilings *ceilings = &measured->ceilings;
    return json_pack("{sf sf sf sI sI}", "flops_per_second", ceilings->flops,
                     "job_flops_per_second", measured->job_ceiling, "bytes_per_second",
                     ceilings->bandwidth, "product_side", (json_int_t)ceilings->product_side,
                     "copy_bytes", (json_int_t)ceilings->copy_bytes);
}

static json_t *step_json(const struct pt_measurements *measured, struct pt_throughput step)
{
    return json_pack("{sI sf sf sf sI sf sI sf sf sf}", "count", (json_int_t)measured->steps,
                     "seconds", measured->seconds, "fastest", measured->fastest, "slowest",
                     measured->slowest, "tokens", (json_int_t)step.tokens, "tokens_per_second",
                     step.tokens_per_second, "flops_per_token", (json_int_t)step.flops_per_token,
                     "flops_per_second_per_rank", step.flops_per_rank, "mfu", step.mfu, "last_loss",
                     measured->loss);
}

static json_t *memory_json(const struct pt_footprint *memory)
{
    return json_pack("{sI sI sI}", "planned_bytes", (json_int_t)memory->planned, "peak_bytes",
                     (json_int_t)memory->device, "host_peak_bytes", (json_int_t)memory->host);
}

int pt_benchmark_print_json(FILE *file, const struct pt_measurements *measured,
                            struct pt_error *error)
{
    struct pt_throughput step = pt_throughput_of(measured);
    json_t *operations = json_array();
    int failed = 0;
    for (int i = 0; i < measured->profile.count; i++)
        failed |= json_array_append_new(operations,
                                        operation_json(measured, &measured->profile.entries[i]));
    json_t *report = json_pack(
        "{si ss ss ss si so so so so so so}", "format", FORMAT, "backend", measured->backend,
        "device", measured->device.name, "attention", pt_attention_path_name(measured->attention),
        "ranks", measured->ranks, "job", job_json(&measured->job, step), "ceilings",
        ceilings_json(measured), "operations", operations, "step", step_json(measured, step),
        "memory", memory_json(&measured->memory), "libraries", libraries_json(measured->preflight));
    char *text = failed ? NULL : json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(report);
    if (!text)
        return pt_out_of_memory(error);
    fprintf(file, "%s\n", text);
    free(text);
    return 0;
}
