#include "topology/placement/order/straddle.h"

#include <stdlib.h>

int pt_straddle_start(const struct pt_problem *problem, struct pt_straddle *straddle,
                      struct pt_error *error)
{
    bool racks = false;
    for (int host = 0; host < problem->host_count; host++)
        racks |= problem->sites[host].rack != PT_NO_RACK;

    *straddle = (struct pt_straddle){.unit_size = problem->unit_size};
    for (int i = 0; i < problem->flows->count && racks; i++) {
        const struct pt_groups *groups = &problem->flows->groups[i];
        if (groups->kind != PT_GRID_TP && groups->kind != PT_GRID_EP && groups->kind != PT_GRID_ETP)
            continue;
        int *cuts = calloc(problem->placement->spec.world / groups->size, sizeof *cuts);
        if (!cuts)
            return pt_out_of_memory(error);
        straddle->kinds[straddle->kind_count] = groups;
        straddle->cuts[straddle->kind_count++] = cuts;
    }
    return 0;
}

void pt_straddle_free(struct pt_straddle *straddle)
{
    for (int i = 0; i < straddle->kind_count; i++)
        free(straddle->cuts[i]);
}

void pt_straddle_move(struct pt_straddle *straddle, const struct pt_seat *seats, int unit, int rack)
{
    int size = straddle->unit_size;
    for (int i = 0; i < straddle->kind_count; i++) {
        const struct pt_groups *groups = straddle->kinds[i];
        for (int rank = unit * size; rank < (unit + 1) * size; rank++) {
            int place = groups->place[rank], own = place % groups->size;
            int *cuts = &straddle->cuts[i][place / groups->size], before = *cuts;
            for (int step = own ? -1 : 1; step <= 1 && own + step < groups->size; step += 2) {
                int peer = groups->members[place + step] / size;
                if (peer != unit)
                    *cuts += (seats[peer].rack != rack) - (seats[peer].rack != seats[unit].rack);
            }
            straddle->weight +=
                (int64_t)((*cuts > 0) - (before > 0)) * groups->size * groups->weight;
        }
    }
}
