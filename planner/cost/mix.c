#include "planner/cost/mix.h"

#include <string.h>

#include "common/arithmetic.h"

/* The next replica that may be unlike `replica`: one in which some kind begins, or the one after.
 */
static int next_change(const struct pt_gpu_kinds *kinds, const struct pt_spec *spec, int rounds,
                       int replica)
{
    int next = spec->degrees.dp;
    for (int kind = 1, rank = 0; kind < kinds->count; kind++) {
        rank += kinds->kinds[kind - 1].ranks / rounds;
        int begins = pt_grid_coordinates(spec, rank).dp;
        if (begins >= replica)
            next = (int)pt_min(next, pt_max(begins, replica + 1));
    }
    return next;
}

void pt_mix_form_teams(struct pt_mix *mix, const struct pt_gpu_kinds *kinds,
                       const struct pt_spec *spec, struct pt_arrangement arrangement)
{
    int stages = (int)pt_min(spec->degrees.pp, PT_MOST_STAGES);
    int across = pt_grid_stride(spec, PT_AXIS_DP), along = pt_grid_stride(spec, PT_AXIS_PP);
    mix->team_count = 0;
    for (int replica = 0, next; replica < spec->degrees.dp; replica = next) {
        struct pt_team *team = &mix->teams[mix->team_count];
        next = next_change(kinds, spec, arrangement.rounds, replica);
        team->replicas = next - replica;
        for (int stage = 0; stage < stages; stage++)
            team->kinds[stage] = (uint8_t)pt_kind_of_rank(kinds, spec, arrangement,
                                                          replica * across + stage * along);
        if (replica && !memcmp(team->kinds, team[-1].kinds, (size_t)stages))
            team[-1].replicas += team->replicas;
        else
            mix->team_count++;
    }
}

struct pt_network pt_mix_network(const struct pt_wiring *wiring, const struct pt_spec *spec,
                                 const struct pt_network *whole)
{
    struct pt_network network = pt_network_assume(wiring, spec);
    for (int group = 0; group < PT_GRID_GROUPS; group++) {
        struct pt_reach *own = &network.groups[group];
        if (own->slowest >= PT_LINK_LEAF && whole->groups[group].slowest >= PT_LINK_LEAF)
            own->slowest = whole->groups[group].slowest;
        else if (group == PT_GRID_DP || group == PT_GRID_PP || group == PT_GRID_EDP)
            *own = whole->groups[group];
    }
    return network;
}
