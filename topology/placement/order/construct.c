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
#include "topology/placement/order/search.h"

enum {
    LEVELS = PT_MAX_LEVELS + 2, /* the whole job, the switches, and racks */
    CHOICES = 32,               /* pieces looked at for the best fit */
};

/* Hosts that stay together. Here a host is its index in the tree. */
struct bundle {
    int head, tail; /* of a list through `next` */
    int lowest;     /* its host that comes first in the tree */
    int ranks;
    int level; /* the deepest at which it lies in one domain */
};

/* The loose bundles [first, end) of one domain, and what they have beyond whole blocks. */
struct loose_piece {
    int first, end, ranks;
};

/* Lines hosts up so that blocks of ranks fall inside racks and switches. */
struct packer {
    const struct pt_problem *problem;
    int levels;
    int *tree;              /* the hosts, with those of each domain together */
    int (*domains)[LEVELS]; /* by index in the tree: the first index of its domain at each level */
    int *next, *taken;
    struct bundle *loose, *whole;
    struct loose_piece *pieces;
    int loose_count, whole_count, block;
    int64_t work;
};

/* A rack hangs where its first host does, even if it is cabled to several switches. */
static int domain_name(const struct pt_problem *problem, int host, int level)
{
    int rack = problem->sites[host].rack;
    const struct pt_host_site *site = &problem->sites[rack == PT_NO_RACK ? host : rack];
    if (level >= PT_MAX_LEVELS)
        return rack;
    return level < site->depth ? site->switches[level] : problem->host_count + site->leaf;
}

static int compare_domains(const struct pt_problem *problem, int a, int b)
{
    for (int level = 0; level <= PT_MAX_LEVELS; level++) {
        int order = domain_name(problem, a, level) - domain_name(problem, b, level);
        if (order)
            return order;
    }
    return problem->sites[a].leaf - problem->sites[b].leaf;
}

/* Levels that divide nothing are left out. */
static void find_domains(struct packer *packer)
{
    const struct pt_problem *problem = packer->problem;
    pt_sort_hosts(problem, packer->tree, compare_domains);
    packer->levels = 1;
    for (int level = 0; level <= PT_MAX_LEVELS; level++) {
        bool divides = false;
        for (int i = 1, at = packer->levels; i < problem->host_count; i++) {
            bool siblings = packer->domains[i][at - 1] != i;
            bool same = domain_name(problem, packer->tree[i], level) ==
                        domain_name(problem, packer->tree[i - 1], level);
            packer->domains[i][at] = siblings && same ? packer->domains[i - 1][at] : i;
            divides |= siblings && !same;
        }
        packer->levels += divides;
    }
}

/* False if memory ran out. Free the packer even so. */
static bool start_packer(struct packer *packer, const struct pt_problem *problem)
{
    int count = problem->host_count;
    *packer = (struct packer){
        .problem = problem,
        .tree = calloc(count, sizeof(int)),
        .domains = calloc(count, sizeof *packer->domains),
        .next = calloc(count, sizeof(int)),
        .taken = calloc(count, sizeof(int)),
        .loose = calloc(count, sizeof(struct bundle)),
        .whole = calloc(count, sizeof(struct bundle)),
        .pieces = calloc(count, sizeof(struct loose_piece)),
    };
    return packer->tree && packer->domains && packer->next && packer->taken && packer->loose &&
           packer->whole && packer->pieces;
}

static void free_packer(struct packer *packer)
{
    free(packer->tree);
    free(packer->domains);
    free(packer->next);
    free(packer->taken);
    free(packer->loose);
    free(packer->whole);
    free(packer->pieces);
}

/* Joins the first `count` bundles in `taken`, which are left with no ranks. */
static void tie(struct packer *packer, int count, int level)
{
    struct bundle *joined = &packer->whole[packer->whole_count++];
    for (int i = 0; i < count; i++) {
        struct bundle *part = &packer->loose[packer->taken[i]];
        if (i == 0) {
            *joined = *part;
        } else {
            packer->next[joined->tail] = part->head;
            joined->tail = part->tail;
            joined->lowest = (int)pt_min(joined->lowest, part->lowest);
            joined->ranks += part->ranks;
            joined->level = level;
        }
        part->ranks = 0;
    }
}

/* The largest piece that fits in `room`; failing that, the smallest, which will be split. */
static int choose_piece(struct packer *packer, const struct loose_piece *pieces, int count,
                        int room)
{
    int best = 0;
    for (int i = 1; i < count && i < CHOICES && pieces[best].ranks != room; i++) {
        int ranks = pieces[i].ranks, held = pieces[best].ranks;
        if (held > room ? ranks < held : ranks > held && ranks <= room)
            best = i;
        packer->work++;
    }
    return best;
}

/* Makes whole blocks out of `count` pieces. What does not come out even stays loose. */
static void fill_blocks(struct packer *packer, int count, int level)
{
    struct loose_piece *pieces = packer->pieces;
    for (int filled = 0, taken = 0; count;) {
        int chosen = choose_piece(packer, pieces, count, packer->block - filled);
        struct loose_piece *piece = &pieces[chosen];
        do {
            int ranks = packer->loose[piece->first].ranks % packer->block;
            packer->taken[taken++] = piece->first++;
            piece->ranks -= ranks;
            filled = (filled + ranks) % packer->block;
        } while (filled && piece->first < piece->end);
        if (piece->first == piece->end) {
            memmove(pieces + 1, pieces, chosen * sizeof *pieces);
            pieces++;
            count--;
        }
        if (!filled) {
            tie(packer, taken, level);
            taken = 0;
        }
    }
}

static int domain_of(const struct packer *packer, int bundle, int level)
{
    return packer->domains[packer->loose[bundle].lowest][level];
}

/* Lists the pieces that the loose bundles [first, end) make: one for each domain below. */
static int find_pieces(struct packer *packer, int first, int end, int level)
{
    int count = 0;
    for (int i = first; i < end; i++) {
        const struct bundle *bundle = &packer->loose[i];
        if (bundle->level < level)
            continue;
        if (i == first || bundle[0].level <= level || bundle[-1].level <= level ||
            domain_of(packer, i, level + 1) != domain_of(packer, i - 1, level + 1))
            packer->pieces[count++] = (struct loose_piece){.first = i};
        packer->pieces[count - 1].end = i + 1;
        packer->pieces[count - 1].ranks += bundle->ranks % packer->block;
    }
    return count;
}

static void drop_tied(struct packer *packer)
{
    int kept = 0;
    for (int i = 0; i < packer->loose_count; i++)
        if (packer->loose[i].ranks)
            packer->loose[kept++] = packer->loose[i];
    packer->work += INT64_C(4) * packer->loose_count;
    packer->loose_count = kept;
}

static int compare_bundles(const void *a, const void *b)
{
    return ((const struct bundle *)a)->lowest - ((const struct bundle *)b)->lowest;
}

static void pack_blocks(struct packer *packer)
{
    packer->whole_count = 0;
    for (int i = 0; i < packer->loose_count; i++) {
        packer->taken[0] = i;
        if (packer->loose[i].ranks % packer->block == 0)
            tie(packer, 1, 0);
    }
    drop_tied(packer);
    for (int level = packer->levels - 1; level >= 0; level--) {
        for (int first = 0, end = 0; first < packer->loose_count; first = end) {
            while (end < packer->loose_count &&
                   domain_of(packer, end, level) == domain_of(packer, first, level))
                end++;
            fill_blocks(packer, find_pieces(packer, first, end, level), level);
        }
        drop_tied(packer);
    }
    qsort(packer->whole, packer->whole_count, sizeof *packer->whole, compare_bundles);
    packer->work += INT64_C(10) * packer->whole_count;

    /* What is left would shift every block after it, so it goes last. */
    for (int i = 0; i < packer->loose_count; i++)
        packer->taken[i] = i;
    if (packer->loose_count) {
        tie(packer, packer->loose_count, 0);
        packer->whole[packer->whole_count - 1].level = 0;
    }
    memcpy(packer->loose, packer->whole, packer->whole_count * sizeof *packer->loose);
    packer->loose_count = packer->whole_count;
}

/*
 * Writes all the hosts to `line`. For each size in `blocks` (in ranks, smallest first), every rack
 * and then every switch makes as many whole blocks as it can, and hands its leftovers to the switch
 * above. Returns the work done, in the units of a search.
 */
static int64_t pack(struct packer *packer, const int *blocks, int block_count, int *line)
{
    const struct pt_problem *problem = packer->problem;
    packer->work = packer->loose_count = problem->host_count;
    for (int i = 0; i < problem->host_count; i++)
        packer->loose[i] =
            (struct bundle){.head = i,
                            .tail = i,
                            .lowest = i,
                            .ranks = problem->sites[packer->tree[i]].units * problem->unit_size,
                            .level = packer->levels - 1};
    for (int i = 0; i < block_count; i++) {
        packer->block = blocks[i];
        pack_blocks(packer);
    }
    for (int i = 0; i < packer->loose_count; i++) {
        for (int host = packer->loose[i].head;; host = packer->next[host]) {
            *line++ = packer->tree[host];
            if (host == packer->loose[i].tail)
                break;
        }
    }
    return packer->work;
}

enum { WIDEST_BAND = 8, MOST_BLOCKS = PT_GROUP_KINDS + 1 };

/* The slots, after some dimensions have joined them. */
struct tiling {
    int *tile;        /* by slot: the first slot of its tile */
    int *line;        /* the slots, with each tile's together */
    int count, ranks; /* of tiles; in the first */
};

struct order_builder {
    struct pt_order_search *search;
    const struct pt_problem *problem;
    struct packer packer;
    int64_t limit;
    int *slot_of;           /* by unit */
    int *first_rank, *size; /* by slot, in ranks */
    int *by_size;           /* by a host's units: where its like begin in `queue` */
    int *hosts, *queue, *band, *order, *scratch;
    struct tiling tilings[PT_GROUP_KINDS + 1];
};

static bool spent(const struct order_builder *builder)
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
static void offer_rank_orders(struct order_builder *builder)
{
    int spans[MOST_BLOCKS], count = list_spans(builder->problem, spans);
    for (int first = 0; first < count; first++) {
        for (int end = count; end > first && (!first || !spent(builder)); end--) {
            builder->search->work +=
                pack(&builder->packer, spans + first, end - first, builder->order);
            pt_search_offer(builder->search, builder->order);
        }
    }
}

/* The slots take the sizes of the best order so far. Each is a tile of its own. */
static void cut_slots(struct order_builder *builder)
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
static void offer_match(struct order_builder *builder, const int *line, const int *blocks,
                        int count)
{
    const struct pt_problem *problem = builder->problem;
    builder->search->work += pack(&builder->packer, blocks, count, builder->hosts);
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
static int tile_end(const struct order_builder *builder, const int *line, const int *tile, int at)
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
static void weave_bands(struct order_builder *builder, const struct tiling *tiling, int width)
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
static void offer_tiling(struct order_builder *builder, int depth)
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
static uint64_t join_tiles(struct order_builder *builder, const struct tiling *from,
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
static void explore(struct order_builder *builder, int depth)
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
static int *allocate(struct order_builder *builder)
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

int pt_search_construct(struct pt_order_search *search, int64_t limit, struct pt_error *error)
{
    struct order_builder builder = {.search = search, .problem = search->problem, .limit = limit};
    int *memory = allocate(&builder);
    int status =
        start_packer(&builder.packer, search->problem) && memory ? 0 : pt_out_of_memory(error);
    if (!status) {
        find_domains(&builder.packer);
        offer_rank_orders(&builder);
        cut_slots(&builder);
        explore(&builder, 0);
    }
    free(memory);
    free_packer(&builder.packer);
    return status;
}
