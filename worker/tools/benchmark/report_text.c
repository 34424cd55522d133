#include "worker/tools/benchmark/report.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { MOST_SHAPES = 50, LABEL_WIDTH = 48 };

static void print_heading(const char *title)
{
    printf("\n%-*s %7s %10s %6s %8s %8s  %s\n", LABEL_WIDTH, title, "calls", "us/call", "step",
           "GB/s", "TFLOP/s", "of ceiling");
}

static void print_part(const struct pt_measurements *measured, const char *label,
                       struct pt_part part)
{
    struct pt_rates rates = pt_rates_of(measured, part);
    char flops[32] = "-";
    if (part.flops > 0)
        snprintf(flops, sizeof flops, "%.3f", rates.flops / 1e12);
    printf("%-*s %7lld %10.1f %5.1f%% %8.1f %8s %4.0f%% %s\n", LABEL_WIDTH, label,
           (long long)part.calls, 1e6 * part.seconds / (double)part.calls, 100 * rates.share,
           rates.bandwidth / 1e9, flops, 100 * rates.of_ceiling, rates.bound);
}

static void print_shapes(const struct pt_measurements *measured)
{
    const struct pt_profile *profile = &measured->profile;
    print_heading("By shape, on rank 0");
    for (int i = 0; i < pt_min(profile->count, MOST_SHAPES); i++) {
        const struct pt_call *call = &profile->entries[i].call;
        char label[160] = "";
        pt_append(label, sizeof label, "%s%s%s", call->operation->name, call->variant ? " " : "",
                  call->variant ? call->variant : "");
        for (int d = 0; d < pt_dimensions_of(call); d++)
            pt_append(label, sizeof label, "%c%lld", d ? 'x' : ' ', (long long)call->shape[d]);
        print_part(measured, label, pt_part_of(&profile->entries[i]));
    }
    if (profile->count > MOST_SHAPES)
        printf("and %d smaller ones, which --json lists\n", profile->count - MOST_SHAPES);
}

static int longest_first(const void *a, const void *b)
{
    const struct pt_part *left = a, *right = b;
    return (left->seconds < right->seconds) - (left->seconds > right->seconds);
}

static void print_operations(const struct pt_measurements *measured)
{
    const struct pt_profile *profile = &measured->profile;
    struct pt_part sums[sizeof(struct pt_compute_api) / sizeof(void (*)(void))];
    int count = 0;
    for (int i = 0; i < profile->count; i++) {
        const struct pt_operation *operation = profile->entries[i].call.operation;
        int seen = 0;
        while (seen < count && sums[seen].name != operation->name)
            seen++;
        if (seen == count)
            sums[count++] = pt_sum_of(profile, operation);
    }
    qsort(sums, count, sizeof *sums, longest_first);

    print_heading("By operation, on rank 0");
    for (int i = 0; i < count; i++)
        print_part(measured, sums[i].name, sums[i]);
    struct pt_part all = pt_sum_of(profile, NULL);
    print_part(measured, all.name, all);
    printf("%-*s %18s %5.1f%%\n", LABEL_WIDTH, "the rest: transfers, waiting and the host", "",
           100 * (1 - pt_rates_of(measured, all).share));
}

void pt_benchmark_print_text(const struct pt_measurements *measured)
{
    const double gib = 1 << 30;
    const struct pt_workload *job = &measured->job;
    const struct pt_ceilings *ceilings = &measured->ceilings;
    struct pt_throughput step = pt_throughput_of(measured);
    bool by_cudnn = measured->attention & PT_ATTENTION_CUDNN;
    printf("device    %s (%s) in %s; dp=%d tp=%d pp=%d cp=%d ep=%d\n", measured->backend,
           measured->device.name, pt_dtype_name(job->dtype), job->degrees.dp, job->degrees.tp,
           job->degrees.pp, job->degrees.cp, job->degrees.ep);
    printf("model     %s with %lld parameters, %lld active; seq=%d batch=%d mbs=%d recompute=%s\n",
           pt_family_name(job->model.family), (long long)step.parameters,
           (long long)step.active_parameters, job->seq, job->batch, job->mbs,
           pt_recompute_name(job->recompute));
    if (measured->preflight->count)
        printf("libraries %s; attention: %s%s%s; checked in %.1f s\n",
               measured->preflight->libraries.matmul, pt_attention_path_name(measured->attention),
               by_cudnn ? ", with " : "", by_cudnn ? measured->preflight->libraries.attention : "",
               measured->preflight->seconds);
    printf("ceilings  %.3f TFLOP/s in a product of side %lld; %.1f GB/s in a copy of %.4g MiB\n",
           ceilings->flops / 1e12, (long long)ceilings->product_side, ceilings->bandwidth / 1e9,
           (double)ceilings->copy_bytes / (1 << 20));
    print_shapes(measured);
    print_operations(measured);
    printf("\nstep      %.4g s, the median of %lld from %.4g to %.4g\n", measured->seconds,
           (long long)measured->steps, measured->fastest, measured->slowest);
    printf("speed     %.0f tokens/s\n", step.tokens_per_second);
    printf("MFU       %.1f%% of the product's ceiling; %.4g TFLOP/s on each rank\n", 100 * step.mfu,
           step.flops_per_rank / 1e12);
    printf("memory    %.2f GiB at its peak, %.2f planned; %.2f resident on the host\n",
           (double)measured->memory.device / gib, (double)measured->memory.planned / gib,
           (double)measured->memory.host / gib);
}
