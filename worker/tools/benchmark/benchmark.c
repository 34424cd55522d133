/*
 * Whole steps run first and the roofline last, so that nothing but training is in the peak memory,
 * and no measurement shares the device with another's buffers.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/table.h"
#include "common/text.h"
#include "model/tensors.h"
#include "worker/monitor/roofline.h"
#include "worker/parallel/agreement.h"
#include "worker/tools/benchmark/profile.h"
#include "worker/tools/tools.h"
#include "worker/train/console.h"

enum { DEFAULT_STEPS = 3, WARM_UP_STEPS = 1, MOST_MBS = 1024 };
enum { FORMAT = 1, MOST_SHAPES = 50 };

/* In bytes. */
struct peak_memory {
    int64_t planned;
    int64_t device; /* what training took of the device's memory; on a CPU, the same as `host` */
    int64_t host;   /* the largest resident set */
};

struct benchmark {
    struct pt_workload job;
    enum pt_recipe recipe; /* that ran */
    const char *backend;
    struct pt_device_info device;
    int ranks;

    /* Rank 0's. */
    enum pt_attention_path attention;
    const struct pt_preflight *preflight;
    struct pt_roofline roofline;
    struct pt_profile profile;
    int64_t steps;
    double seconds, fastest, slowest; /* of a step; the first is the median */
    double loss;                      /* of the last step, which is the profiled one */

    double job_peak;           /* FLOP/s, summed over the ranks */
    struct peak_memory memory; /* each the largest of any rank */
    int64_t parameters, active_parameters, flops_per_token, tokens;
    double tokens_per_second, flops_per_rank, mfu;
};

static const char *dtype_of(const struct benchmark *measured)
{
    return pt_precision_label(measured->job.dtype, measured->recipe);
}

/* The cpu backend works in the process's own memory, and is done when a call returns. */
static bool on_host(const struct pt_engine *engine)
{
    return !strcmp(engine->name, "cpu");
}

static int time_steps(struct pt_trainer *trainer, struct benchmark *measured,
                      struct pt_error *error)
{
    double *seconds = calloc(WARM_UP_STEPS + measured->steps, sizeof *seconds);
    if (!seconds)
        return pt_out_of_memory(error);
    int status = 0;
    for (int64_t i = 0; i < WARM_UP_STEPS + measured->steps && !status; i++) {
        struct pt_step_result result;
        double start = pt_now();
        status = pt_trainer_step(trainer, i + 1, &result, error);
        seconds[i] = pt_now() - start;
    }
    double *timed = seconds + WARM_UP_STEPS;
    measured->seconds = pt_median(timed, measured->steps);
    measured->fastest = timed[0];
    measured->slowest = timed[measured->steps - 1];
    free(seconds);
    return status;
}

/* A step frees nothing, so what is taken after it is the peak. */
static struct peak_memory peak_memory(const struct pt_trainer *trainer, int64_t free_before)
{
    const struct pt_engine *engine = trainer->engine;
    struct rusage usage;
    struct pt_device_info device = pt_engine_describe(engine);
    getrusage(RUSAGE_SELF, &usage);
    int64_t resident = (int64_t)usage.ru_maxrss * 1024;
    return (struct peak_memory){
        .planned = trainer->memory.total,
        .device = on_host(engine) ? resident : free_before - device.free_bytes,
        .host = resident,
    };
}

static int train(struct pt_trainer *trainer, struct benchmark *measured, struct pt_error *error)
{
    struct pt_step_result last;
    trainer->steps = WARM_UP_STEPS + measured->steps + 1;
    if (pt_trainer_start(trainer, error) || time_steps(trainer, measured, error))
        return -1;
    measured->memory = peak_memory(trainer, measured->device.free_bytes);
    if (pt_profile_step(&measured->profile, trainer, trainer->steps, !on_host(trainer->engine),
                        &last, error))
        return -1;
    measured->loss = last.loss;
    pt_trainer_close(trainer);
    return 0;
}

/* Adds the other ranks' peak FLOP/s and memory to rank 0's. */
static int gather(const struct pt_job *job, struct benchmark *measured, struct pt_error *error)
{
    struct {
        double flops;
        struct peak_memory memory;
    } share = {measured->roofline.narrow_flops, measured->memory};
    if (job->rank != 0)
        return pt_store_put(job->store, pt_numbered_key("benchmark", job->rank).text, &share,
                            sizeof share, error);

    struct peak_memory *most = &measured->memory;
    measured->job_peak = share.flops;
    for (int rank = 1; rank < measured->ranks; rank++) {
        if (pt_store_get(job->store, pt_numbered_key("benchmark", rank).text, &share, sizeof share,
                         error))
            return -1;
        measured->job_peak += share.flops;
        most->planned = pt_max(most->planned, share.memory.planned);
        most->device = pt_max(most->device, share.memory.device);
        most->host = pt_max(most->host, share.memory.host);
    }
    return 0;
}

/* Whether a lone rank's plan leaves a tenth of the device for the check and the profile. */
static bool fits(struct pt_workload job, int mbs, int64_t free_bytes)
{
    struct pt_shard shard;
    struct pt_parameters parameters = {0};
    struct pt_schedule schedule = {0};
    struct pt_memory_plan plan = {.total = INT64_MAX};
    struct pt_error ignored;
    job.mbs = mbs;
    if (!pt_shard_init(&shard, &job, &(struct pt_degrees){0}, &ignored) &&
        !pt_parameters_describe(&parameters, &shard, &ignored) &&
        !pt_schedule_build(&schedule, &shard.pipeline, 0, &ignored))
        pt_memory_plan(&plan, &shard, &parameters, &schedule);
    pt_schedule_free(&schedule);
    pt_parameters_free(&parameters);
    return plan.total <= free_bytes - free_bytes / 10;
}

/* On one GPU, unless it is given, mbs is the largest that divides the batch and fits. */
static int fill_device(struct pt_options *options, struct pt_trainer *trainer,
                       struct pt_error *error)
{
    const struct pt_job *job = trainer->job;
    const struct pt_engine *engine = trainer->engine;
    struct pt_workload workload;
    if (options->mbs || job->spec.mbs || job->spec.world > 1 || on_host(engine))
        return 0;
    if (pt_trainer_resolve(trainer, &workload, error))
        return -1;
    struct pt_device_info device = pt_engine_describe(engine);
    for (int mbs = 1; mbs <= pt_min(workload.batch, MOST_MBS); mbs++)
        if (workload.batch % mbs == 0 && fits(workload, mbs, device.free_bytes))
            options->mbs = mbs;
    return 0;
}

/* Some of a step's calls, summed, and their rates. */
struct call_sum {
    const char *name;
    int64_t calls;
    double seconds, flops, bytes;
    double at_peak; /* the seconds that those FLOPs would take, each in its own type */
    double share;   /* of the step */
    double flop_rate, bandwidth;
    bool compute_bound; /* it comes nearer to the matmul's peak than to the copy's */
    double of_peak;
};

static struct call_sum add_calls(struct call_sum sum, const struct pt_profile_entry *entry,
                                 const struct benchmark *measured)
{
    double calls = (double)entry->calls;
    sum.name = entry->call.operation->name;
    sum.calls += entry->calls;
    sum.seconds += calls * entry->seconds;
    sum.flops += calls * (double)entry->call.flops;
    sum.at_peak +=
        calls * (double)entry->call.flops /
        (entry->call.recipe ? measured->roofline.narrow_flops : measured->roofline.flops);
    sum.bytes += calls * (double)entry->call.bytes;

    sum.share = sum.seconds / measured->seconds;
    sum.flop_rate = sum.flops / sum.seconds;
    sum.bandwidth = sum.bytes / sum.seconds;
    double of_compute = sum.at_peak / sum.seconds;
    double of_memory = sum.bandwidth / measured->roofline.bandwidth;
    sum.compute_bound = of_compute > of_memory;
    sum.of_peak = fmax(of_compute, of_memory);
    return sum;
}

static void find_throughput(struct benchmark *measured)
{
    const struct pt_workload *job = &measured->job;
    struct pt_counts counts = pt_model_counts(&job->model, job->seq);
    measured->parameters = (int64_t)counts.parameters;
    measured->active_parameters = (int64_t)counts.active;
    measured->flops_per_token = (int64_t)counts.flops;
    measured->tokens = (int64_t)job->batch * job->seq;
    measured->tokens_per_second = (double)measured->tokens / measured->seconds;
    double flops = measured->tokens_per_second * (double)measured->flops_per_token;
    measured->flops_per_rank = flops / measured->ranks;
    measured->mfu = flops / measured->job_peak;
}

static struct pt_table start_table(const char *title)
{
    struct pt_table table = {.flush_left = true, .uncut = true};
    putchar('\n');
    pt_table_cell(&table, "%s, on rank 0", title);
    pt_table_row(&table, ">calls|>us/call|>step|>GB/s|>TFLOP/s|>of peak|bound");
    return table;
}

static void add_row(struct pt_table *table, const char *label, struct call_sum sum)
{
    pt_table_cell(table, "%s|%lld|%.1f|%.1f%%|%.1f", label, (long long)sum.calls,
                  1e6 * sum.seconds / (double)sum.calls, 100 * sum.share, sum.bandwidth / 1e9);
    pt_table_cell(table, sum.flops > 0 ? "%.3f" : "-", sum.flop_rate / 1e12);
    pt_table_row(table, "%.0f%%|%s", 100 * sum.of_peak, sum.compute_bound ? "matmul" : "copy");
}

static void print_shapes(const struct benchmark *measured)
{
    const struct pt_profile *profile = &measured->profile;
    struct pt_table table = start_table("By shape");
    for (int i = 0; i < pt_min(profile->count, MOST_SHAPES); i++) {
        const struct pt_call *call = &profile->entries[i].call;
        char label[160] = "";
        pt_append(label, sizeof label, "%s%s%s", call->operation->name, call->variant ? " " : "",
                  call->variant ? call->variant : "");
        for (int d = 0; d < PT_CALL_DIMENSIONS && call->operation->dimensions[d]; d++)
            pt_append(label, sizeof label, "%c%lld", d ? 'x' : ' ', (long long)call->shape[d]);
        add_row(&table, label, add_calls((struct call_sum){0}, &profile->entries[i], measured));
    }
    pt_table_print(&table, stdout);
    if (profile->count > MOST_SHAPES)
        printf("and %d smaller ones, which --json lists\n", profile->count - MOST_SHAPES);
}

static int longest_first(const void *a, const void *b)
{
    const struct call_sum *left = a, *right = b;
    return (left->seconds < right->seconds) - (left->seconds > right->seconds);
}

static void print_operations(const struct benchmark *measured)
{
    struct call_sum sums[sizeof(struct pt_compute_api) / sizeof(void (*)(void))] = {0}, all = {0};
    int count = 0;
    for (int i = 0; i < measured->profile.count; i++) {
        const struct pt_profile_entry *entry = &measured->profile.entries[i];
        int at = 0;
        while (at < count && sums[at].name != entry->call.operation->name)
            at++;
        count += at == count;
        sums[at] = add_calls(sums[at], entry, measured);
        all = add_calls(all, entry, measured);
    }
    qsort(sums, count, sizeof *sums, longest_first);

    struct pt_table table = start_table("By operation");
    for (int i = 0; i < count; i++)
        add_row(&table, sums[i].name, sums[i]);
    add_row(&table, "all operations", all);
    pt_table_cell(&table, "the rest: transfers, waiting and the host");
    table.column += 2;
    pt_table_cell(&table, "%.1f%%", 100 * (1 - all.share));
    pt_table_end_row(&table);
    pt_table_print(&table, stdout);
}

static void print_text(const struct benchmark *measured)
{
    const double gib = 1 << 30;
    const struct pt_workload *job = &measured->job;
    const struct pt_roofline *roofline = &measured->roofline;
    bool by_cudnn = measured->attention & PT_ATTENTION_CUDNN;
    printf("device    %s (%s) in %s; dp=%d tp=%d pp=%d cp=%d ep=%d\n", measured->backend,
           measured->device.name, dtype_of(measured), job->degrees.dp, job->degrees.tp,
           job->degrees.pp, job->degrees.cp, job->degrees.ep);
    printf("model     %s with %lld parameters, %lld active; seq=%d batch=%d mbs=%d recompute=%s\n",
           pt_model_type(&job->model), (long long)measured->parameters,
           (long long)measured->active_parameters, job->seq, job->batch, job->mbs,
           pt_recompute_text(job->recompute, job->full_layers).text);
    if (measured->preflight->count)
        printf("libraries %s; attention: %s%s%s; checked in %.1f s\n",
               measured->preflight->libraries.matmul, pt_attention_path_name(measured->attention),
               by_cudnn ? ", with " : "", by_cudnn ? measured->preflight->libraries.attention : "",
               measured->preflight->seconds);
    printf("roofline  %.3f TFLOP/s in a matmul of side %lld; %.1f GB/s in a copy of %.4g MiB\n",
           roofline->flops / 1e12, (long long)roofline->matmul_side, roofline->bandwidth / 1e9,
           (double)roofline->copy_bytes / (1 << 20));
    if (measured->recipe)
        printf("          %.3f TFLOP/s in %s\n", roofline->narrow_flops / 1e12, dtype_of(measured));
    print_shapes(measured);
    print_operations(measured);
    printf("\nstep      %.4g s, the median of %lld from %.4g to %.4g\n", measured->seconds,
           (long long)measured->steps, measured->fastest, measured->slowest);
    printf("speed     %.0f tokens/s\n", measured->tokens_per_second);
    printf("MFU       %.1f%% of the %s matmul's peak; %.4g TFLOP/s on each rank\n",
           100 * measured->mfu, dtype_of(measured), measured->flops_per_rank / 1e12);
    printf("memory    %.2f GiB at its peak, %.2f planned; %.2f resident on the host\n",
           (double)measured->memory.device / gib, (double)measured->memory.planned / gib,
           (double)measured->memory.host / gib);
}

static json_t *shape_json(const struct pt_call *call)
{
    json_t *shape = json_object();
    for (int d = 0; d < PT_CALL_DIMENSIONS && call->operation->dimensions[d]; d++)
        shape = pt_json_set(shape, call->operation->dimensions[d], json_integer(call->shape[d]));
    return shape;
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
        candidates = pt_json_append(
            candidates,
            json_pack("{si si si sI so sb}", "algorithm", one->algorithm, "tile", one->tile,
                      "splits", one->splits, "workspace_bytes", (json_int_t)one->workspace,
                      "seconds", pt_json_number(one->seconds), "chosen", i == choice->chosen));
    }
    return json_pack("{ss ss? so ss ss so sI so}", "name", entry->call.operation->name, "variant",
                     entry->call.variant, "shape", shape_json(&entry->call), "verdict",
                     verdicts[choice->verdict], "reason", choice->reason, "error",
                     pt_json_number(choice->error), "workspace_bytes",
                     (json_int_t)choice->workspace, "candidates", candidates);
}

static json_t *libraries_json(const struct pt_preflight *preflight)
{
    const struct pt_library_info *info = &preflight->libraries;
    json_t *checks = json_array();
    for (int i = 0; i < preflight->count; i++)
        checks = pt_json_append(checks, check_json(&preflight->entries[i]));
    return json_pack("{ss ss ss so? sf so}", "matmul", info->matmul, "grouped_matmul",
                     info->grouped_matmul, "attention", info->attention, "cudnn_device",
                     info->device ? json_loads(info->device, 0, NULL) : NULL, "seconds",
                     preflight->seconds, "checks", checks);
}

static json_t *operation_json(const struct benchmark *measured,
                              const struct pt_profile_entry *entry)
{
    const struct pt_call *call = &entry->call;
    struct call_sum sum = add_calls((struct call_sum){0}, entry, measured);
    return json_pack("{ss ss? so sI sI sI sf sf sf sf ss sf}", "name", call->operation->name,
                     "variant", call->variant, "shape", shape_json(call), "calls",
                     (json_int_t)entry->calls, "flops", (json_int_t)call->flops, "bytes",
                     (json_int_t)call->bytes, "seconds", entry->seconds, "share", sum.share,
                     "flops_per_second", sum.flop_rate, "bytes_per_second", sum.bandwidth, "bound",
                     sum.compute_bound ? "product" : "copy", "of_ceiling", sum.of_peak);
}

static json_t *job_json(const struct benchmark *measured)
{
    const struct pt_workload *job = &measured->job;
    const struct pt_degrees *degrees = &job->degrees;
    return json_pack("{ss sI sI ss si si si ss s{si si si si si}}", "family",
                     pt_model_type(&job->model), "parameters", (json_int_t)measured->parameters,
                     "active_parameters", (json_int_t)measured->active_parameters, "dtype",
                     dtype_of(measured), "seq", job->seq, "batch", job->batch, "mbs", job->mbs,
                     "recompute", pt_recompute_text(job->recompute, job->full_layers).text,
                     "layout", "dp", degrees->dp, "tp", degrees->tp, "pp", degrees->pp, "cp",
                     degrees->cp, "ep", degrees->ep);
}

static json_t *roofline_json(const struct benchmark *measured)
{
    const struct pt_roofline *roofline = &measured->roofline;
    return json_pack("{sf sf ss sf sf sI sI}", "flops_per_second", roofline->flops,
                     "dtype_flops_per_second", roofline->narrow_flops, "dtype", dtype_of(measured),
                     "job_flops_per_second", measured->job_peak, "bytes_per_second",
                     roofline->bandwidth, "product_side", (json_int_t)roofline->matmul_side,
                     "copy_bytes", (json_int_t)roofline->copy_bytes);
}

static json_t *step_json(const struct benchmark *measured)
{
    return json_pack("{sI sf sf sf sI sf sI sf sf sf}", "count", (json_int_t)measured->steps,
                     "seconds", measured->seconds, "fastest", measured->fastest, "slowest",
                     measured->slowest, "tokens", (json_int_t)measured->tokens, "tokens_per_second",
                     measured->tokens_per_second, "flops_per_token",
                     (json_int_t)measured->flops_per_token, "flops_per_second_per_rank",
                     measured->flops_per_rank, "mfu", measured->mfu, "last_loss", measured->loss);
}

static json_t *memory_json(const struct peak_memory *memory)
{
    return json_pack("{sI sI sI}", "planned_bytes", (json_int_t)memory->planned, "peak_bytes",
                     (json_int_t)memory->device, "host_peak_bytes", (json_int_t)memory->host);
}

static int print_json(FILE *file, const struct benchmark *measured, struct pt_error *error)
{
    json_t *operations = json_array();
    for (int i = 0; i < measured->profile.count; i++)
        operations =
            pt_json_append(operations, operation_json(measured, &measured->profile.entries[i]));
    json_t *report = json_pack(
        "{si ss ss ss si so so so so so so}", "format", FORMAT, "backend", measured->backend,
        "device", measured->device.name, "attention", pt_attention_path_name(measured->attention),
        "ranks", measured->ranks, "job", job_json(measured), "ceilings", roofline_json(measured),
        "operations", operations, "step", step_json(measured), "memory",
        memory_json(&measured->memory), "libraries", libraries_json(measured->preflight));
    return pt_json_print(file, report, JSON_INDENT(2) | JSON_REAL_PRECISION(9), error);
}

static int write_failed(const char *place, struct pt_error *error)
{
    return pt_fail(error, "cannot write the results%s: %s; send them elsewhere", place,
                   strerror(errno));
}

static int save_results(const struct benchmark *measured, const char *path, struct pt_error *error)
{
    FILE *file = fopen(path, "wxe");
    if (!file)
        return write_failed(" to --results", error);
    int status = print_json(file, measured, error);
    return ferror(file) | fclose(file) ? write_failed(" to --results", error) : status;
}

static int report(struct benchmark *measured, const struct pt_options *options,
                  struct pt_error *error)
{
    find_throughput(measured);
    if (!options->json)
        print_text(measured);
    else if (print_json(stdout, measured, error))
        return -1;
    if (fflush(stdout) || ferror(stdout))
        return write_failed("", error);
    return options->results ? save_results(measured, options->results, error) : 0;
}

int pt_benchmark(const struct pt_options *given, const struct pt_job *job, struct pt_engine *engine,
                 struct pt_error *error)
{
    if (job->rank == 0 && given->results && pt_path_exists(given->results))
        return pt_refuse(error, "--results %s exists already; name a new file", given->results);
    struct pt_options options = *given;
    struct pt_trainer trainer = {.options = &options, .job = job, .engine = engine};
    struct pt_preflight preflight = {0};
    bool failed = fill_device(&options, &trainer, error) || pt_trainer_plan(&trainer, error) ||
                  pt_preflight_run(&preflight, &trainer, pt_console_tell, error) ||
                  pt_store_barrier(job->store, error);
    struct benchmark measured = {
        .job = trainer.shard.job,
        .recipe = trainer.shard.recipe,
        .backend = engine->name,
        .ranks = job->spec.world,
        .attention = trainer.attention,
        .preflight = &preflight,
        .steps = options.steps ? options.steps : DEFAULT_STEPS,
        .device = pt_engine_describe(engine),
    };
    pt_make_plain(measured.device.name);

    /* All ranks measure their peaks at once, since they share power and memory in a step too. */
    failed = failed || train(&trainer, &measured, error) || pt_store_barrier(job->store, error) ||
             pt_roofline_measure(&measured.roofline, engine, measured.recipe, error) ||
             gather(job, &measured, error) ||
             (job->rank == 0 && report(&measured, &options, error));
    free(measured.profile.entries);
    free(preflight.entries);
    return failed ? -1 : 0;
}
