#include "planner/calibrate/fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Errors beyond this count in proportion, not by their square, so that an odd run has little say.
 */
#define USUAL_ERROR 0.05
/* How far each constant is expected to lie from 1. One that the runs do not show stays there. */
static const double spreads[PT_CONSTANT_COUNT] = {0.25, 0.25, 0.5};

/* No transfer is faster than its wire. */
static const double highest[PT_CONSTANT_COUNT] = {PT_CONSTANT_RANGE, 1.1, PT_CONSTANT_RANGE};

/* In the logarithms of the constants. */
#define FIRST_STEP 0.4
enum { HALVINGS = 8 };

/* Three constants need no more. Of a longer table, every so many runs are taken. */
enum { MOST_SAMPLES = 256 };

struct sample {
    const struct pt_run *run;
    struct pt_software software;
};

/* The negative logarithm of how likely these constants are, given the runs. */
static double misfit(const struct sample *samples, int count, const double *logarithms)
{
    double total = 0, constants[PT_CONSTANT_COUNT];
    for (int c = 0; c < PT_CONSTANT_COUNT; c++) {
        constants[c] = exp(logarithms[c]);
        if (constants[c] < 1 / PT_CONSTANT_RANGE || constants[c] > highest[c])
            return INFINITY;
        total += pow(logarithms[c] / spreads[c], 2) / 2;
    }
    for (int i = 0; i < count; i += 1 + (count - 1) / MOST_SAMPLES) {
        struct pt_software software = samples[i].software;
        memcpy(software.constants, constants, sizeof constants);
        /* Or a wrong guess at one cluster's network would be charged to the stack on all others. */
        if (samples[i].run->setup.nics_assumed)
            software.constants[PT_NETWORK_SPEED] = 1;
        double predicted = pt_run_predict(&samples[i].run->setup, &software).step_seconds;
        total += hypot(1, log(predicted / samples[i].run->step_seconds) / USUAL_ERROR);
    }
    return total;
}

/* Moves to the best of the 26 neighbours on a grid, and refines the grid when none is better. */
static void descend(const struct sample *samples, int count, double *constants)
{
    double at[PT_CONSTANT_COUNT] = {0}, least = misfit(samples, count, at);
    for (int halvings = 0; halvings <= HALVINGS;) {
        double from[PT_CONSTANT_COUNT], before = least;
        memcpy(from, at, sizeof at);
        for (int move = 0; move < 27; move++) {
            double trial[PT_CONSTANT_COUNT];
            for (int c = 0, digits = move; c < PT_CONSTANT_COUNT; c++, digits /= 3)
                trial[c] = from[c] + (digits % 3 - 1) * ldexp(FIRST_STEP, -halvings);
            double value = misfit(samples, count, trial);
            if (value < least) {
                least = value;
                memcpy(at, trial, sizeof at);
            }
        }
        halvings += least == before;
    }
    /* As the file will hold them. */
    for (int c = 0; c < PT_CONSTANT_COUNT; c++)
        constants[c] = round(exp(at[c]) * 1000) / 1000;
}

static int by_stack(const void *a, const void *b)
{
    const struct sample *x = a, *y = b;
    int order = strcmp(x->software.name, y->software.name);
    return order ? order : (x->run > y->run) - (x->run < y->run);
}

int pt_calibration_fit(const struct pt_runs *runs, const char *without,
                       struct pt_calibration *calibration, struct pt_error *error)
{
    struct sample *samples = calloc(runs->count, sizeof *samples);
    if (!samples)
        return pt_out_of_memory(error);
    int count = 0, status = 0;
    calibration->count = 0;
    for (const struct pt_run *run = runs->runs; run < runs->runs + runs->count; run++)
        if (run->step_seconds > 0 && run->setup.spec.mbs && !run->setup.mixed &&
            !(without && !strcasecmp(run->source, without)))
            samples[count++] = (struct sample){run, pt_run_software(&run->setup, calibration)};
    qsort(samples, count, sizeof *samples, by_stack);

    for (int first = 0, end = 0; !status && first < count; first = end) {
        struct pt_software stack = samples[first].software;
        while (end < count && !strcmp(samples[end].software.name, stack.name))
            end++;
        stack.runs = end - first;
        if (stack.runs < PT_FEWEST_RUNS)
            continue;
        descend(samples + first, stack.runs, stack.constants);
        status = pt_calibration_put(calibration, &stack, error);
    }
    free(samples);
    return status;
}
