/* Uses what a launch-side parser has accepted, so that a broken invariant shows. */
#ifndef PENTAD_TESTS_FUZZ_PLACING_H
#define PENTAD_TESTS_FUZZ_PLACING_H

#include "topology/placement/placement.h"

/* Requires that the host's record decodes, and encodes to the same bytes again. */
void fuzz_check_exchange(const struct pt_host *host);

/* Requires that each task has one rank, and only a GPU and a NIC that its host has. */
void fuzz_check_placement(const struct pt_placement *placement);

/* Places the layout and checks the result, or else the refusal. */
void fuzz_place(const struct pt_spec *spec, const struct pt_host *hosts, int count);

/* Likewise for one of a few small layouts; any number picks one. */
void fuzz_place_some(size_t choice, const struct pt_host *hosts, int count);

/*
 * Whether a hostlist in the input may make hundreds of names. Those take a thousand times as long
 * as other inputs and reach no more code, so they are left to tests/launcher/limits.bats.
 */
bool fuzz_lists_many(const uint8_t *data, size_t size);

/* Four linked GPUs. */
const struct pt_node *fuzz_plain_node(void);

#endif
