/* What each dimension does with its groups, as transfers that can be timed and checked. */
#ifndef PENTAD_WORKER_TOOLS_LINKS_TRANSFERS_H
#define PENTAD_WORKER_TOOLS_LINKS_TRANSFERS_H

#include "worker/parallel/mesh.h"

/* What a place that nothing was sent to still holds. No rank sends this. */
#define PT_LINK_UNTOUCHED (-1.0F)

/* One rank's side of a transfer. The tensors are fp32 rows, of one part or of one per member. */
struct pt_link_call {
    const struct pt_group *group;
    int64_t part; /* elements */
    struct pt_tensor sent, received;
    struct pt_message *messages; /* room for two per member */
};

struct pt_link_transfer {
    const char *name;
    bool sends_to_each, receives_from_each;
    struct pt_event (*start)(const struct pt_link_call *call);
    float (*expected)(const struct pt_link_call *call, int64_t at); /* in `received` */
};

struct pt_link_test {
    enum pt_dimension dimension;
    const struct pt_link_transfer *transfer;
};

enum { PT_LINK_TESTS = 8 };
extern const struct pt_link_test pt_link_tests[PT_LINK_TESTS];

/* What a member has in `sent`: a small integer, so that sums are exact in any order. */
float pt_link_term(int member, int64_t at);

/* The parts in the larger of the two tensors, which nccl-tests calls the size. */
static inline int pt_link_parts(const struct pt_link_transfer *transfer, int members)
{
    return transfer->sends_to_each || transfer->receives_from_each ? members : 1;
}

#endif
