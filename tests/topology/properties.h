/*
 * Properties: statements that hold for the input drawn from any seed. A failure prints its seed.
 * PENTAD_SEED sets the first seed, and PENTAD_CASES how many each property tries.
 */
#ifndef PENTAD_TESTS_TOPOLOGY_PROPERTIES_H
#define PENTAD_TESTS_TOPOLOGY_PROPERTIES_H

#include "tests/topology/helpers.h"

struct property {
    const char *name;
    /* Asserts the property. False if the input that it drew did not put it to the test. */
    bool (*check)(uint64_t *seed);
    int cases;
};

#define PROPERTY(function, count)                                                                  \
    {                                                                                              \
        .name = #function, .check = (function), .cases = (count)                                   \
    }

/* For main(). A property also fails if under a tenth of its cases tested it. */
int check_properties(const struct property *properties, int count);

/* Fails unless `error` is a refusal that gives a cause and a fix. */
void assert_refusal(const struct pt_error *error);

/* Puts 0 to count - 1 in a random order. */
void draw_permutation(uint64_t *seed, int *order, int count);

#endif
