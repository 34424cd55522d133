/* The CPU time and memory that pt_place_model() takes on fragmented allocations. */
#include <stdio.h>
#include <sys/resource.h>

#include "common/arithmetic.h"
#include "tests/bench/cpu-time.h"
#include "tests/topology/placement/cases.h"

enum { ALLOCATIONS = 5 };

/* In rising order of memory, since the peak is the process's. */
static const struct {
    const char *name;
    struct case_shape shape;
} cases[] = {
    {"32 on whole nodes", {WHOLE_NODES, 4, 4, 2, "tp=4,cp=2,pp=2,ep=8"}},
    {"128 on whole nodes", {WHOLE_NODES, 16, 16, 5, "tp=4,cp=2,pp=4,ep=16"}},
    {"2,048 on whole nodes", {WHOLE_NODES, 256, 256, 24, "tp=8,cp=2,pp=8,ep=16"}},
    {"2,048 in racks", {RACK_NODES, 512, 512, 18, "tp=4,cp=2,pp=8,ep=32"}},
    {"2,048 on partial nodes", {PARTIAL_NODES, 328, 328, 24, "tp=8,cp=2,pp=8,ep=16,world=2048"}},
    {"131,072 on whole nodes", {WHOLE_NODES, 16384, 16384, 32, "tp=8,cp=4,pp=16,ep=64"}},
    {"131,072 in racks", {RACK_NODES, 32768, 32768, 18, "tp=4,cp=4,pp=16,ep=64"}},
    {"131,072 on partial nodes",
     {PARTIAL_NODES, 19900, 19900, 32, "tp=8,cp=4,pp=16,ep=64,world=131072"}},
};

/* Of several allocations; negative on failure. */
static double slowest(const struct case_shape *shape, struct pt_error *error)
{
    double most = 0;
    uint64_t seed = 1;
    for (int i = 0; i < ALLOCATIONS && most >= 0; i++) {
        struct test_case job;
        struct pt_placement placement;
        case_draw(&seed, shape, &job);
        double start = cpu_milliseconds();
        int status = pt_place_model(&job.spec, NULL, job.hosts, job.count, &placement, error);
        double spent = cpu_milliseconds() - start;
        most = status ? -1 : spent > most ? spent : most;
        if (!status)
            pt_placement_free(&placement);
        case_free(&job);
    }
    return most;
}

int main(void)
{
    puts("| GPUs | Layout | CPU time | Peak memory |\n|---|---|---|---|");
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_error error;
        struct rusage usage;
        double time = slowest(&cases[i].shape, &error);
        if (time < 0) {
            fprintf(stderr, "%s\n", error.message);
            return PT_FAILED;
        }
        getrusage(RUSAGE_SELF, &usage);
        printf("| %s | `%s` | %.2f ms | %ld MB |\n", cases[i].name, cases[i].shape.layout, time,
               usage.ru_maxrss * 1024 / 1000000);
    }
    return 0;
}
