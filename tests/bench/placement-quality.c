/* Usage: placement-quality [SEED [TRIALS]]. Prints the tables of docs/performance.md. */
#include <stdio.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "tests/topology/placement/cases.h"

enum { MOST_ORDERS = 100000 };

static const char *const nodes[] = {
    [WHOLE_NODES] = "whole", [PARTIAL_NODES] = "partial", [RACK_NODES] = "in racks"};

static void compare_with_baselines(uint64_t seed, int cases)
{
    static const struct case_shape sizes[] = {{.fewest = 4, .most = 16, .leaf = 5},
                                              {.fewest = 17, .most = 64, .leaf = 12},
                                              {.fewest = 65, .most = 256, .leaf = 18}};
    puts("| Nodes | Above a baseline | Mean saving on name order | On leaf-sorted order |");
    puts("|---|---|---|---|");
    for (int kind = 0; kind < PT_COUNT(nodes); kind++) {
        for (int i = 0; i < PT_COUNT(sizes); i++) {
            struct case_shape shape = sizes[i];
            shape.nodes = kind;
            struct totals totals = run_cases(seed, &shape, cases, 0);
            printf("| %d to %d, %s | %d of %d | %.0f%% | %.0f%% |\n", shape.fewest, shape.most,
                   nodes[kind], totals.above_a_baseline, cases, 100 * totals.gain_on_names / cases,
                   100 * totals.gain_on_leaves / cases);
        }
    }
}

static void compare_with_optimum(uint64_t seed, int cases)
{
    puts("| Nodes | Least cross-switch traffic | Worst excess | Least cost | Worst excess |");
    puts("|---|---|---|---|---|");
    for (int kind = 0; kind < PT_COUNT(nodes); kind++) {
        struct case_shape shape = {.nodes = kind, .fewest = 4, .most = 14, .leaf = 5};
        struct totals totals = run_cases(seed, &shape, cases, MOST_ORDERS);
        printf("| %d to %d, %s | %d of %d | %.1f%% | %d of %d | %.1f%% |\n", shape.fewest,
               shape.most, nodes[kind], totals.switches.optimal, cases, 100 * totals.switches.worst,
               totals.total.optimal, cases, 100 * totals.total.worst);
    }
}

int main(int argc, char **argv)
{
    int64_t seed = 1, cases = 300;
    if (argc > 3 || (argc > 1 && !pt_parse_integer(argv[1], 0, INT64_MAX, &seed)) ||
        (argc > 2 && !pt_parse_integer(argv[2], 1, INT32_MAX, &cases))) {
        fputs("Usage: placement-quality [SEED [TRIALS]]\n", stderr);
        return PT_BAD_INPUT;
    }
    compare_with_baselines(seed, (int)cases);
    putchar('\n');
    compare_with_optimum(seed, (int)cases);
    return 0;
}
