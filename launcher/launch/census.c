#include "launcher/launch/census.h"

#include <stdlib.h>
#include <string.h>

/* `firsts` has the first node of each kind so far. */
static void find_like(struct pt_census *census, int node, int *firsts)
{
    const char *digest = census->nodes[node].record.fields[PT_FIELD_DIGEST];
    int kind = 0;
    while (kind < census->kinds &&
           strcmp(census->nodes[firsts[kind]].record.fields[PT_FIELD_DIGEST], digest) != 0)
        kind++;
    if (kind == census->kinds)
        firsts[census->kinds++] = node;
    census->nodes[node].like = firsts[kind];
}

/* Both of these are leaders, so their records must be there. */
static bool has_record(const struct pt_blob *all, int task, const struct pt_summary *own)
{
    return all[task].size || task == 0 || task == own->leader;
}

int pt_census_read(const struct pt_blob *all, int tasks, const struct pt_summary *own,
                   struct pt_census *census, struct pt_error *error)
{
    size_t count = 1; /* one to spare */
    for (int task = 0; task < tasks; task++)
        count += has_record(all, task, own);
    *census = (struct pt_census){.nodes = calloc(count, sizeof *census->nodes), .summary = own};
    int *firsts = calloc(count, sizeof *firsts);
    int result = census->nodes && firsts ? 0 : pt_out_of_memory(error);
    for (int task = 0; !result && task < tasks; task++) {
        if (!has_record(all, task, own))
            continue;
        if (task == own->leader)
            census->own = census->count;
        census->nodes[census->count].leader = task;
        result = pt_record_read(all[task], task, &census->nodes[census->count].record, error);
        if (!result)
            find_like(census, census->count++, firsts);
    }
    free(firsts);
    return result;
}

static bool owes(const struct pt_census *census, int node)
{
    return node > 0 && census->nodes[node].like == node;
}

const struct pt_record *pt_census_owed(const struct pt_census *census)
{
    return owes(census, census->own) ? &census->summary->description : NULL;
}

int pt_census_complete(struct pt_census *census, const struct pt_blob *all, struct pt_error *error)
{
    const char *layout = census->nodes[0].record.fields[PT_FIELD_LAYOUT];
    for (int i = 0; i < census->count; i++) {
        struct pt_census_node *node = &census->nodes[i];
        struct pt_record description;
        if (!owes(census, i))
            continue;
        if (pt_record_read(all[node->leader], node->leader, &description, error) ||
            pt_compare_layouts(node->leader, description.fields[PT_FIELD_LAYOUT], 0, layout, error))
            return -1;
        node->record.hardware = description.hardware;
    }
    return 0;
}

void pt_census_free(struct pt_census *census)
{
    free(census->nodes);
}
