/* Which nodes of an allocation run the step, and which stand by. */
#ifndef PENTAD_LAUNCHER_SUPERVISE_SPARES_H
#define PENTAD_LAUNCHER_SUPERVISE_SPARES_H

#include "topology/placement/placement.h"

struct pt_spare_request {
    const struct pt_spec *spec;         /* not resolved */
    const struct pt_model_sizes *model; /* or NULL */
    const struct pt_host *hosts;        /* in Slurm's order */
    int host_count, spares;             /* fewer spares than hosts */
};

/*
 * Marks the hosts to leave out, so that the rest send the least out of their NVLink domains and
 * across switches; among equals, the last. If the layout fits no choice, it makes one even so, and
 * leaves it to the launch to say why.
 */
int pt_choose_spares(const struct pt_spare_request *request, bool *is_spare,
                     struct pt_error *error);

#endif
