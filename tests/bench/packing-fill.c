/* How well conversations of mixed lengths fill their samples, and how long packing takes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "tests/bench/cpu-time.h"
#include "worker/data/packing.h"

enum { MOST = 5000000, POSITIONS = 32768 };

static const double least_fill = 0.97;

/* Lengths are log-normal, as those of published chat data nearly are. */
static const struct mix {
    const char *name;
    double median, sigma;
    int32_t count;
    int seq; /* 0 for the default */
} mixes[] = {
    {"short", 60, 0.5, 1000, 0},     {"alike", 700, 0.2, 10000, 0},
    {"chat", 400, 0.9, 10000, 0},    {"chat", 400, 0.9, 10000, 1024},
    {"chat", 400, 0.9, 10000, 8192}, {"reasoning", 5000, 0.8, 100000, 0},
    {"chat", 400, 0.9, MOST, 0},
};

static double uniform(uint64_t number)
{
    return ((double)(pt_mix64(number) >> 11) + 0.5) * 0x1p-53;
}

static int measure(const struct mix *mix, struct pt_conversation *conversations, double *fill,
                   struct pt_error *error)
{
    for (int64_t i = 0; i < mix->count; i++) {
        double normal = sqrt(-2 * log(uniform(2 * i))) * cos(2 * M_PI * uniform(2 * i + 1));
        conversations[i] =
            (struct pt_conversation){2 + (int32_t)(mix->median * exp(mix->sigma * normal)), 1};
    }
    int seq = mix->seq;
    struct pt_packing packing = {0};
    struct pt_packing_summary summary = {0};
    double start = cpu_milliseconds();
    bool failed =
        (!seq && pt_packing_choose_seq(conversations, mix->count, POSITIONS, &seq, error)) ||
        pt_packing_make(&packing, conversations, mix->count, seq, error);
    if (!failed) {
        pt_packing_summarize(&packing, &summary);
        *fill = (double)summary.tokens / ((double)packing.samples * seq);
        printf("%-10s %13d %6d %-9s %6.2f%% %6.2f%% %8.1f\n", mix->name, mix->count, seq,
               mix->seq ? "" : "(default)", 100 * *fill, 100 * (double)summary.cut / mix->count,
               cpu_milliseconds() - start);
    }
    pt_packing_free(&packing);
    return failed ? -1 : 0;
}

int main(void)
{
    static struct pt_conversation conversations[MOST];
    double worst = 1;
    printf("%-10s %13s %6s %17s %7s %8s\n", "lengths", "conversations", "seq", "fill", "cut",
           "CPU ms");
    for (int i = 0; i < PT_COUNT(mixes); i++) {
        struct pt_error error;
        double fill;
        if (measure(&mixes[i], conversations, &fill, &error)) {
            fprintf(stderr, "%s\n", error.message);
            return EXIT_FAILURE;
        }
        worst = fmin(worst, fill);
    }
    return worst >= least_fill ? EXIT_SUCCESS : EXIT_FAILURE;
}
