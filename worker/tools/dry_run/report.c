#include "worker/tools/dry_run/report.h"

#include <jansson.h>

#include "common/arithmetic.h"

enum { FORMAT = 1 };

static double gib(int64_t bytes)
{
    return (double)bytes / (1 << 30);
}

static double idle_seconds(const struct pt_rehearsal *rehearsal,
                           const struct pt_stage_summary *stage)
{
    /* The two are summed in different orders, so their last bits may differ. */
    double idle = rehearsal->end.ideal - stage->busy;
    return idle > 1e-9 * stage->busy ? idle : 0;
}

static double idle_fraction(const struct pt_rehearsal *rehearsal,
                            const struct pt_stage_summary *stage)
{
    return stage->busy > 0 ? idle_seconds(rehearsal, stage) / rehearsal->end.ideal : 0;
}

/* The spec, with the sizes that came from options or defaults. */
static const char *layout_of(const struct pt_rehearsal *rehearsal, char text[PT_SPEC_TEXT_SIZE])
{
    struct pt_spec spec = rehearsal->job.spec;
    spec.seq = rehearsal->workload.seq;
    spec.batch = rehearsal->workload.batch;
    spec.mbs = rehearsal->workload.mbs;
    spec.zero = rehearsal->workload.zero;
    spec.recompute = rehearsal->workload.recompute;
    spec.dtype = rehearsal->workload.dtype;
    return pt_spec_format(&spec, text);
}

static void print_verdict(const struct pt_rehearsal *rehearsal, FILE *out)
{
    char layout[PT_SPEC_TEXT_SIZE];
    int world = rehearsal->recording.world;
    fprintf(out, "One step of %s on %d rank%s, as the %s backend would run it:\n%s\n\n",
            pt_family_name(rehearsal->workload.model.family), world, world > 1 ? "s" : "",
            rehearsal->backend, layout_of(rehearsal, layout));
    if (world > 1)
        fprintf(out, "All %lld collective calls, in %zu groups, match and cannot deadlock.\n",
                (long long)rehearsal->calls, rehearsal->recording.groups.count);
    else
        fputs("One rank makes no collective calls.\n", out);
    if (rehearsal->workload.model.experts)
        fputs("Tokens are taken to be routed evenly among the experts.\n", out);
}

/* Both tables of bytes use the unit that suits the largest stage. */
struct unit {
    const char *name;
    double per_gib;
};

static struct unit unit_of(const struct pt_rehearsal *rehearsal)
{
    for (int i = 0; i < rehearsal->workload.degrees.pp; i++)
        if (gib(rehearsal->stages[i].peak_bytes) >= 1)
            return (struct unit){"GiB", 1};
    return (struct unit){"MiB", 1024};
}

static void print_bytes(int stage, const int64_t *bytes, int count, struct unit unit, FILE *out)
{
    fprintf(out, "%5d", stage);
    for (int i = 0; i < count; i++)
        fprintf(out, " %11.2f", gib(bytes[i]) * unit.per_gib);
    fputc('\n', out);
}

static void print_memory(const struct pt_rehearsal *rehearsal, struct unit unit, FILE *out)
{
    fprintf(out, "\nDevice memory of each stage's largest rank, in %s\n", unit.name);
    fputs("stage   allocated     weights   gradients   optimizer activations      + NCCL\n", out);
    for (int i = 0; i < rehearsal->workload.degrees.pp; i++) {
        const struct pt_stage_summary *stage = &rehearsal->stages[i];
        const int64_t bytes[] = {stage->peak_bytes,       stage->plan.weights,
                                 stage->plan.gradients,   stage->plan.optimizer,
                                 stage->plan.activations, stage->communicator_bytes};
        print_bytes(i, bytes, PT_COUNT(bytes), unit, out);
    }
}

static void print_traffic(const struct pt_rehearsal *rehearsal, struct unit unit, FILE *out)
{
    fprintf(out, "\nThe most that a rank sends in the step, in %s\nstage", unit.name);
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        fprintf(out, " %11s", pt_dimension_name(i));
    fputc('\n', out);
    for (int i = 0; i < rehearsal->workload.degrees.pp; i++)
        print_bytes(i, rehearsal->stages[i].sent, PT_DIMENSION_COUNT, unit, out);
}

static void print_times(const struct pt_rehearsal *rehearsal, FILE *out)
{
    const struct pt_rates *rates = &rehearsal->rates;
    fprintf(out,
            "\nModelled time in ms: one micro-batch of %d, and the step's idle time with free "
            "transfers\nstage %11s %11s %11s %11s %11s\n",
            rehearsal->micro_batches, "F", "B", "W", "idle", "bubble");
    for (int i = 0; i < rehearsal->workload.degrees.pp; i++) {
        const struct pt_stage_summary *stage = &rehearsal->stages[i];
        fprintf(out, "%5d", i);
        for (int phase = PT_PHASE_F; phase < PT_PHASE_COUNT; phase++)
            fprintf(out, " %11.3f", 1e3 * stage->passes[phase]);
        fprintf(out, " %11.3f %10.1f%%\n", 1e3 * idle_seconds(rehearsal, stage),
                100 * idle_fraction(rehearsal, stage));
    }
    fprintf(out,
            "\nWith transfers and the optimizer, the step takes %.4g s. Times are a model, not a "
            "measurement:\n%g TFLOP/s, memory at %g TB/s, links at %g GB/s within %d ranks and %g "
            "GB/s beyond, %g us a call.\n",
            rehearsal->end.nominal, rates->flops / 1e12, rates->memory / 1e12, rates->near / 1e9,
            rates->node, rates->far / 1e9, rates->latency * 1e6);
}

void pt_rehearsal_print(const struct pt_rehearsal *rehearsal, FILE *out)
{
    print_verdict(rehearsal, out);
    print_memory(rehearsal, unit_of(rehearsal), out);
    if (rehearsal->recording.world > 1)
        print_traffic(rehearsal, unit_of(rehearsal), out);
    print_times(rehearsal, out);
}

static json_t *memory_json(const struct pt_stage_summary *stage)
{
    return json_pack("{sI sI sI sI sI sI}", "allocated", (json_int_t)stage->peak_bytes, "weights",
                     (json_int_t)stage->plan.weights, "gradients",
                     (json_int_t)stage->plan.gradients, "optimizer",
                     (json_int_t)stage->plan.optimizer, "activations",
                     (json_int_t)stage->plan.activations, "communicators",
                     (json_int_t)stage->communicator_bytes);
}

/* Jansson's setters take NULL, and then fail. So one test serves for all that may run out. */
static json_t *unless(int failed, json_t *value)
{
    if (failed)
        json_decref(value);
    return failed ? NULL : value;
}

static json_t *sent_json(const struct pt_stage_summary *stage)
{
    json_t *sent = json_object();
    int failed = 0;
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        failed |= json_object_set_new(sent, pt_dimension_name(i), json_integer(stage->sent[i]));
    return unless(failed, sent);
}

static json_t *stages_json(const struct pt_rehearsal *rehearsal)
{
    json_t *stages = json_array();
    int failed = 0;
    for (int i = 0; i < rehearsal->workload.degrees.pp; i++) {
        const struct pt_stage_summary *stage = &rehearsal->stages[i];
        json_t *seconds =
            json_pack("{sf sf sf sf}", "forward", stage->passes[PT_PHASE_F], "backward",
                      stage->passes[PT_PHASE_B], "backward_weights", stage->passes[PT_PHASE_W],
                      "idle", idle_seconds(rehearsal, stage));
        failed |= json_array_append_new(
            stages, json_pack("{si si so so sI so sf}", "stage", i, "rank", stage->rank,
                              "memory_bytes", memory_json(stage), "sent_bytes", sent_json(stage),
                              "host_synchronizations", (json_int_t)stage->synchronizations,
                              "seconds", seconds, "bubble", idle_fraction(rehearsal, stage)));
    }
    return unless(failed, stages);
}

static json_t *rates_json(const struct pt_rates *rates)
{
    return json_pack("{sf sf sf sf si sf}", "flops_per_second", rates->flops,
                     "memory_bytes_per_second", rates->memory, "node_bytes_per_second", rates->near,
                     "network_bytes_per_second", rates->far, "ranks_per_node", rates->node,
                     "latency_seconds", rates->latency);
}

int pt_rehearsal_print_json(const struct pt_rehearsal *rehearsal, FILE *out, struct pt_error *error)
{
    char layout[PT_SPEC_TEXT_SIZE];
    const struct pt_recording *recording = &rehearsal->recording;
    int64_t peak = 0;
    for (int i = 0; i < rehearsal->workload.degrees.pp; i++)
        peak = pt_max(peak, rehearsal->stages[i].peak_bytes);
    json_t *report = json_pack(
        "{si si ss ss ss? si sI sI sI sI so sf so}", "format", FORMAT, "world", recording->world,
        "layout", layout_of(rehearsal, layout), "backend", rehearsal->backend, "routing",
        rehearsal->workload.model.experts ? "balanced" : NULL, "micro_batches",
        rehearsal->micro_batches, "groups", (json_int_t)recording->groups.count, "calls",
        (json_int_t)rehearsal->calls, "distinct_ranks", (json_int_t)recording->lists.count,
        "peak_memory_bytes", (json_int_t)peak, "time_model", rates_json(&rehearsal->rates),
        "step_seconds", rehearsal->end.nominal, "stages", stages_json(rehearsal));
    if (!report)
        return pt_out_of_memory(error);
    json_dumpf(report, out, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    fputc('\n', out);
    json_decref(report);
    return 0;
}
