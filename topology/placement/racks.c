/* Which hosts NVLink joins to each other. */
#include <stdlib.h>
#include <string.h>

#include "topology/placement/steps.h"

struct member {
    const char *rack;
    int host;
};

const char *pt_rack_name(const struct pt_host *host)
{
    if (!host->gpus)
        return "";
    return *host->node->clique || !host->node->rack_nodes ? host->node->clique : host->path.block;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = strcmp(a->rack, b->rack);
    return order ? order : a->host - b->host;
}

int pt_find_racks(struct pt_placement *placement, struct pt_error *error)
{
    int count = placement->host_count;
    struct member *members = calloc(count, sizeof *members);
    if (!members)
        return pt_out_of_memory(error);
    for (int i = 0; i < count; i++)
        members[i] = (struct member){pt_rack_name(&placement->hosts[i]), i};
    qsort(members, count, sizeof *members, compare_members);

    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && !strcmp(members[end].rack, members[first].rack))
            end++;
        /* An ordinary NVSwitch node can have a clique too, all to itself. */
        int senior = members[first].host;
        bool rack =
            *members[first].rack && (end - first > 1 || placement->hosts[senior].node->rack_nodes);
        for (int i = first; i < end; i++)
            placement->placed[members[i].host].rack = rack ? senior : PT_NO_RACK;
    }
    free(members);
    return 0;
}
