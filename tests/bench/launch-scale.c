/*
 * What a launch costs one node, in bytes received and in CPU time, for generated records. Fails if
 * 256 like nodes take 100 KB, or if ten times as many cost over ten times as much.
 */
#include <math.h>
#include <stdio.h>

#include "tests/bench/cpu-time.h"
#include "tests/launcher/launch/steps.h"

enum { NODES = 256, GROWTH = 10, MOST_BYTES = 100000, RUNS = 9 };

struct cost {
    size_t tcp, pmix;
    double milliseconds; /* the least of the runs */
};

static int measure(int nodes, int kinds, struct cost *cost, struct pt_error *error)
{
    struct generated_step step = {.nodes = nodes, .kinds = kinds};
    size_t bytes[3];
    int status = generate_step(&step, error);
    cost->milliseconds = INFINITY;
    for (int run = 0; !status && run < RUNS; run++) {
        double start = cpu_milliseconds();
        status = receive_step(&step, bytes, error) < 0 ? -1 : 0;
        cost->milliseconds = fmin(cost->milliseconds, cpu_milliseconds() - start);
    }
    if (!status) {
        cost->tcp = bytes_over_tcp(&step, bytes);
        cost->pmix = bytes_through_pmix(&step);
        printf("| %d | %d | %d | %.1f KB | %.1f KB | %.1f ms |\n", step.tasks, nodes, kinds,
               (double)cost->tcp / 1e3, (double)cost->pmix / 1e3, cost->milliseconds);
    }
    free_generated_step(&step);
    return status;
}

int main(void)
{
    struct pt_error error;
    struct cost usual, tenfold, unlike;
    puts("| Ranks | Nodes | Kinds of node | Over TCP | Through PMIx | CPU time |\n"
         "|---|---|---|---|---|---|");
    if (measure(NODES, 1, &usual, &error) || measure(GROWTH * NODES, 1, &tenfold, &error) ||
        measure(NODES, 4, &unlike, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return PT_FAILED;
    }
    bool met = usual.tcp < MOST_BYTES && usual.pmix < MOST_BYTES &&
               tenfold.tcp <= GROWTH * usual.tcp && tenfold.pmix <= GROWTH * usual.pmix &&
               tenfold.milliseconds <= GROWTH * usual.milliseconds;
    if (!met)
        fputs("missed a bound\n", stderr);
    return met ? 0 : PT_FAILED;
}
