/* What a benchmark measured, and the figures that follow from it. */
#ifndef PENTAD_WORKER_TOOLS_BENCHMARK_FIGURES_H
#define PENTAD_WORKER_TOOLS_BENCHMARK_FIGURES_H

#include "worker/tools/benchmark/exercise.h"
#include "worker/tools/benchmark/profile.h"
#include "worker/tools/preflight/preflight.h"

/* In bytes. */
struct pt_footprint {
    int64_t planned;
    int64_t device; /* what training took of the device's memory; on a CPU, the same as `host` */
    int64_t host;   /* the largest resident set */
};

struct pt_measurements {
    struct pt_workload job;
    const char *backend;
    struct pt_device_info device;
    int ranks;

    /* Rank 0's. */
    enum pt_attention_path attention;
    const struct pt_preflight *preflight;
    struct pt_ceilings ceilings;
    struct pt_profile profile;
    int64_t steps;
    double seconds, fastest, slowest; /* of a step; the first is the median */
    double loss;                      /* of the last step, which is the profiled one */

    double job_ceiling;         /* FLOP/s, summed over the ranks */
    struct pt_footprint memory; /* each the largest of any rank */
};

/* Some of a step's calls, summed. */
struct pt_part {
    const char *name;
    int64_t calls;
    double seconds, flops, bytes;
};

struct pt_rates {
    double share; /* of the step */
    double flops, bandwidth;
    const char *bound; /* the ceiling that it comes nearer to: "product" or "copy" */
    double of_ceiling;
};

struct pt_throughput {
    int64_t parameters, active_parameters, flops_per_token, tokens;
    double tokens_per_second, flops_per_rank, mfu;
};

struct pt_part pt_part_of(const struct pt_profile_entry *entry);
/* Of one operation; of all, if it is NULL. */
struct pt_part pt_sum_of(const struct pt_profile *profile, const struct pt_operation *operation);
struct pt_rates pt_rates_of(const struct pt_measurements *measured, struct pt_part part);

/* A token counts for 6N + 6LdT FLOPs, whatever is recomputed. */
struct pt_throughput pt_throughput_of(const struct pt_measurements *measured);

/* How many entries of its shape mean something. */
int pt_dimensions_of(const struct pt_call *call);

#endif
