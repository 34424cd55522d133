/*
 * Orders that are built, not found.
 *
 * A slot is a position in the order. One dimension's groups join slots into tiles, the next one's
 * join those into larger tiles, and so on. The slots are lined up tile by tile, the hosts are
 * packed into blocks of the tiles' sizes, and the two lines are matched. That is tried for each
 * order of the dimensions, heaviest first.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/placement/order/packing.h"
#include "topology/placement/order/search.h"

enum { WIDEST_BAND = 8, MOST_BLOCKS = PT_GROUP_KINDS + 1 };

/* The slots, after some dimensions have joined them. */
struct tiling {
    int *tile;        /* by slot: the first slot of its tile */
    int *line;        /* the slots, with each tile's together */
    int count, ranks; /* of tiles; in the first */
};

struct builder {
    struct pt_search *search;
    const struct pt_problem *problem;
    struct pt_packer *packer;
    int64_t limit;
    int *slot_of;           /* by unit */
    int *first_rank, *size; /* by slot, in ranks */
    int *by_size;           /* by a host's units: where its like begin in `queue` */
    int *hosts, *queue, *band, *order, *scratch;
    struct tiling tilings[PT_GROUP_KINDS + 1];
};

static bool spent(const struct builder *builder)
{
    return builder->search->work >= builder->limit;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The runs of ranks that hold whole groups, and a whole host's, which keep to their rails. */
static int list_spans(const struct pt_problem *problem, int spans[MOST_BLOCKS])
{
    int count = 0, kept = 0, fullest = 0;
    for (int i = 0; i < problem->host_count; i++)
        fullest = (int)pt_max(fullest, problem->placement->hosts[i].tasks);
    spans[count++] = fullest;
    for (int i = 0; i < problem->flows->count; i++)
        spans[count++] = pt_group_span(&problem->flows->groups[i]);
    qsort(spans, count, sizeof *spans, compare_ints);
    for (int i = 0; i < count; i++)
        if (spans[i] < problem->placement->spec.world && (!kept || spans[i] != spans[kept - 1]))
            spans[kept++] = spans[i];
    return kept;
}

/* Packs hosts straight into rank order. Only this decides where hosts of each size go. */
static void offer_rank_orders(struct builder *builder)
{
    int spans[MOST_BLOCKS], count = list_spans(builder->problem, spans);
    for (int first = 0; first < count; first++) {
        for (int end = count; end > first && (!first || !spent(builder)); end--) {
            builder->search->work +=
                pt_pack(builder->packer, spans + first, end - first, builder->order);
            pt_search_offer(builder->search, builder->order);
        }
    }
}

/* The slots take the sizes of the best order so far. Each is a tile of its own. */
static void cut_slots(struct builder *builder)
{
    const struct pt_problem *problem = builder->problem;
    struct tiling *tiling = builder->tilings;
    for (int slot = 0, unit = 0; slot < problem->host_count; slot++) {
        int units = problem->sites[builder->search->best[slot]].units;
        builder->first_rank[slot] = unit * problem->unit_size;
        builder->size[slot] = units * problem->unit_size;
        tiling->tile[slot] = tiling->line[slot] = slot;
        while (units--)
            builder->slot_of[unit++] = slot;
    }
    tiling->count = problem->host_count;
    tiling->ranks = builder->size[0];
}

/* Gives each slot in `line` the next packed host of its size. */
static void offer_match(struct builder *builder, const int *line, const int *blocks, int count)
{
    const struct pt_problem *problem = builder->problem;
    builder->search->work += pt_pack(builder->packer, blocks, count, builder->hosts);
    for (int i = problem->host_count - 1; i >= 0; i--) {
        int host = builder->hosts[i], *first = &builder->by_size[problem->sites[host].units];
        builder->queue[host] = *first;
        *first = host;
    }
    for (int i = 0; i < problem->host_count; i++) {
        int *first = &builder->by_size[builder->size[line[i]] / problem->unit_size];
        builder->order[line[i]] = *first;
        *first = builder->queue[*first];
    }
    builder->search->work += INT64_C(2) * problem->host_count;
    pt_search_offer(builder->search, builder->order);
}

/* Where the tile that begins at `at` in `line` ends. */
static int tile_end(const struct builder *builder, const int *line, const int *tile, int at)
{
    int end = at;
    while (end < builder->problem->host_count && tile[line[end]] == tile[line[at]])
        end++;
    return end;
}

/*
 * Lines up `width` tiles side by side, taking a smaller tile from each in turn. A switch then holds
 * a rectangle, which has less of an edge than a strip if the tiles are much larger than it is.
 */
static void weave_bands(struct builder *builder, const struct tiling *tiling, int width)
{
    const int *line = tiling->line, *small = tiling[-1].tile;
    for (int woven = 0; woven < builder->problem->host_count;) {
        int at[WIDEST_BAND], end[WIDEST_BAND], band_end = woven;
        for (int i = 0; i < width; i++) {
            at[i] = band_end;
            end[i] = band_end = tile_end(builder, line, tiling->tile, band_end);
        }
        for (int i = 0; woven < band_end; i = (i + 1) % width)
            for (int stop = at[i] < end[i] ? tile_end(builder, line, small, at[i]) : 0;
                 at[i] < stop;)
                builder->band[woven++] = line[at[i]++];
    }
}

/* `depth` dimensions have made the largest tiles short of the whole job. */
static void offer_tiling(struct builder *builder, int depth)
{
    const struct tiling *tiling = &builder->tilings[depth];
    int blocks[MOST_BLOCKS];
    for (int i = 0; i < depth; i++)
        blocks[i] = builder->tilings[i + 1].ranks;
    for (int count = depth; count >= 0 && count >= depth - 1 && !spent(builder); count--)
        offer_match(builder, tiling->line, blocks, count);
    for (int width = 2; depth && width <= pt_min(tiling->count, WIDEST_BAND) && !spent(builder);
         width += 1 + width / 4) {
        weave_bands(builder, tiling, width);
        blocks[depth - 1] = tiling[-1].ranks * width;
        offer_match(builder, builder->band, blocks, depth);
    }
}

static int find_root(int *parent, int slot)
{
    while (parent[slot] != slot)
        slot = parent[slot] = parent[parent[slot]];
    return slot;
}

/* Joins the tiles of `from` along `groups`. Returns a hash of the result. */
static uint64_t join_tiles(struct builder *builder, const struct tiling *from,
                           const struct pt_groups *groups, struct tiling *to)
{
    int count = builder->problem->host_count, *starts = builder->scratch;
    memcpy(to->tile, from->tile, count * sizeof *to->tile);
    for (int slot = 0; slot < count; slot++) {
        int leader = pt_group_of(groups, builder->first_rank[slot])[0];
        int a = find_root(to->tile, slot);
        int b = find_root(to->tile, builder->slot_of[leader / builder->problem->unit_size]);
        to->tile[pt_max(a, b)] = (int)pt_min(a, b);
    }

    uint64_t hash = 0;
    to->count = to->ranks = 0;
    memset(starts, 0, (count + 1) * sizeof *starts);
    for (int slot = 0; slot < count; slot++) {
        int tile = to->tile[slot] = find_root(to->tile, slot);
        starts[tile + 1]++;
        to->count += tile == slot;
        to->ranks += tile ? 0 : builder->size[slot];
        hash = pt_mix64(hash + tile);
    }
    for (int tile = 0; tile < count; tile++)
        starts[tile + 1] += starts[tile];
    for (int i = 0; i < count; i++)
        to->line[starts[to->tile[from->line[i]]]++] = from->line[i];
    builder->search->work += INT64_C(6) * count;
    return hash;
}

/* Tries each dimension as the next after the `depth` that are chosen. */
static void explore(struct builder *builder, int depth)
{
    const struct pt_flows *flows = builder->problem->flows;
    struct tiling *from = &builder->tilings[depth], *to = from + 1;
    uint64_t seen[PT_GROUP_KINDS];
    bool last = true;
    for (int i = 0; i < flows->count && depth < flows->count && !spent(builder); i++) {
        seen[i] = join_tiles(builder, from, &flows->groups[i], to);
        bool fresh = to->count < from->count;
        for (int earlier = 0; earlier < i; earlier++)
            fresh &= seen[earlier] != seen[i];
        if (fresh && to->count > 1)
            explore(builder, depth + 1);
        last &= to->count == from->count;
        if (fresh && to->count == 1)
            offer_tiling(builder, depth);
    }
    if (last)
        offer_tiling(builder, depth);
}

/* Lays the builder's arrays out in one allocation, which the caller frees. */
static int *allocate(struct builder *builder)
{
    int **by_slot[] = {&builder->first_rank, &builder->size,  &builder->hosts,  &builder->queue,
                       &builder->band,       &builder->order, &builder->scratch};
    size_t slots = builder->problem->host_count + 1, units = builder->problem->unit_count + 1;
    size_t arrays = PT_COUNT(by_slot) + 2 * PT_COUNT(builder->tilings);
    int *memory = calloc(arrays * slots + 2 * units, sizeof *memory), *next = memory;
    if (!memory)
        return NULL;
    for (int i = 0; i < PT_COUNT(by_slot); i++, next += slots)
        *by_slot[i] = next;
    for (int i = 0; i < PT_COUNT(builder->tilings); i++, next += 2 * slots)
        builder->tilings[i] = (struct tiling){.tile = next, .line = next + slots};
    builder->slot_of = next;
    builder->by_size = next + units;
    return memory;
}

int pt_search_construct(struct pt_search *search, int64_t limit, struct pt_error *error)
{
    struct builder builder = {.search = search,
                              .problem = search->problem,
                              .packer = pt_packer_new(search->problem),
                              .limit = limit};
    int *memory = allocate(&builder);
    int status = memory && builder.packer ? 0 : pt_out_of_memory(error);
    if (!status) {
        offer_rank_orders(&builder);
        cut_slots(&builder);
        explore(&builder, 0);
    }
    free(memory);
    pt_packer_free(builder.packer);
    return status;
}
