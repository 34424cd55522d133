#include "topology/fabric/switches.h"

#include <stdlib.h>

#include "common/arithmetic.h"

int pt_switches_add(struct pt_switches *switches, struct pt_switch *item, struct pt_error *error)
{
    int cables = switches->cables + item->hosts.count + item->lower.count;
    if (switches->count == PT_MAX_SWITCHES || cables > PT_MAX_CABLES)
        return pt_refuse(error, "the fabric is over the limit of %d switches or %d cables",
                         PT_MAX_SWITCHES, PT_MAX_CABLES);
    if (switches->count == switches->capacity) {
        int capacity = (int)pt_max(16, 2 * (int64_t)switches->capacity);
        struct pt_switch *items = realloc(switches->items, capacity * sizeof *items);
        if (!items)
            return pt_out_of_memory(error);
        switches->items = items;
        switches->capacity = capacity;
    }
    switches->items[switches->count++] = *item;
    switches->cables = cables;
    *item = (struct pt_switch){0};
    return 0;
}

void pt_switches_free(struct pt_switches *switches)
{
    for (int i = 0; i < switches->count; i++) {
        pt_hostlist_free(&switches->items[i].hosts);
        pt_hostlist_free(&switches->items[i].lower);
    }
    free(switches->items);
    *switches = (struct pt_switches){0};
}
