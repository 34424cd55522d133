/* What the files of libpentad share. */
#ifndef PENTAD_TOPOLOGY_API_INTERNAL_H
#define PENTAD_TOPOLOGY_API_INTERNAL_H

#include <locale.h>

#include "planner/cost/device.h"
#include "topology/placement/nodes.h"

/* All else is compiled hidden. exports.map then gives these their versions. */
#pragma GCC visibility push(default)
#include "topology/api/pentad.h"
#pragma GCC visibility pop

struct pentad_layout {
    struct pt_spec spec;
    char text[PT_SPEC_TEXT_SIZE];
};

struct pentad_cluster {
    struct pt_plan_nodes nodes; /* never finished, since more may be added */
    struct pt_device_kinds devices;
};

/*
 * One call that can fail. Our parsers are written for the C locale, which our own programs never
 * leave; in a caller's, 2.5 may be no number and I no capital i. So the thread uses C meanwhile.
 */
struct pt_call {
    locale_t ours, theirs;
    struct pt_error error;
};

int pt_call_begin(struct pt_call *call);

/* Follows pt_call_begin() whatever that returned. If the call `failed`, keeps its message. */
pentad_status pt_call_end(struct pt_call *call, bool failed);

void pt_layout_set(pentad_layout *layout, const struct pt_spec *spec);

#endif
