#include "topology/node/links.h"

/* All the GPUs that `gpu` reaches, itself included. */
static uint64_t reach(const struct pt_links *links, int count, int gpu)
{
    uint64_t found = pt_bit(gpu), before = 0;
    while (found != before) {
        before = found;
        if (found & links->switched)
            found |= links->switched;
        for (int i = 0; i < count; i++)
            if (found & (pt_bit(i) | links->peers[i]))
                found |= pt_bit(i) | links->peers[i];
    }
    return found;
}

static uint64_t neighbours(const struct pt_links *links, int count, int gpu)
{
    uint64_t found = links->peers[gpu];
    for (int i = 0; i < count; i++)
        found |= links->peers[i] & pt_bit(gpu) ? pt_bit(i) : 0;
    return found & ~pt_bit(gpu);
}

void pt_links_apply(const struct pt_links *links, struct pt_node *node)
{
    int domains = 0;
    node->switched = links->switched != 0;
    for (int gpu = 0; gpu < node->gpu_count; gpu++) {
        uint64_t members = reach(links, node->gpu_count, gpu);
        int first = __builtin_ctzll(members);
        node->gpus[gpu].peers = neighbours(links, node->gpu_count, gpu);
        if (!(members & links->known))
            node->gpus[gpu].domain = PT_UNKNOWN_DOMAIN;
        else
            node->gpus[gpu].domain = first == gpu ? domains++ : node->gpus[first].domain;
    }
}
