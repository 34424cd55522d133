#include "topology/placement/order/packing.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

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
struct piece {
    int first, end, ranks;
};

struct pt_packer {
    const struct pt_problem *problem;
    int levels;
    int *tree;              /* the hosts, with those of each domain together */
    int (*domains)[LEVELS]; /* by index in the tree: the first index of its domain at each level */
    int *next, *taken;
    struct bundle *loose, *whole;
    struct piece *pieces;
    int loose_count, whole_count, block;
    int64_t work;
};

/* A rack hangs where its first host does, even if it is cabled to several switches. */
static int domain_name(const struct pt_problem *problem, int host, int level)
{
    int rack = problem->sites[host].rack;
    const struct pt_site *site = &problem->sites[rack == PT_NO_RACK ? host : rack];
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
static void find_domains(struct pt_packer *packer)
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

struct pt_packer *pt_packer_new(const struct pt_problem *problem)
{
    int count = problem->host_count;
    struct pt_packer *packer = malloc(sizeof *packer);
    if (!packer)
        return NULL;
    *packer = (struct pt_packer){
        .problem = problem,
        .tree = calloc(count, sizeof(int)),
        .domains = calloc(count, sizeof *packer->domains),
        .next = calloc(count, sizeof(int)),
        .taken = calloc(count, sizeof(int)),
        .loose = calloc(count, sizeof(struct bundle)),
        .whole = calloc(count, sizeof(struct bundle)),
        .pieces = calloc(count, sizeof(struct piece)),
    };
    if (!packer->tree || !packer->domains || !packer->next || !packer->taken || !packer->loose ||
        !packer->whole || !packer->pieces) {
        pt_packer_free(packer);
        return NULL;
    }
    find_domains(packer);
    return packer;
}

void pt_packer_free(struct pt_packer *packer)
{
    if (!packer)
        return;
    free(packer->tree);
    free(packer->domains);
    free(packer->next);
    free(packer->taken);
    free(packer->loose);
    free(packer->whole);
    free(packer->pieces);
    free(packer);
}

/* Joins the first `count` bundles in `taken`, which are left with no ranks. */
static void tie(struct pt_packer *packer, int count, int level)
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
static int choose_piece(struct pt_packer *packer, const struct piece *pieces, int count, int room)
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
static void fill_blocks(struct pt_packer *packer, int count, int level)
{
    struct piece *pieces = packer->pieces;
    for (int filled = 0, taken = 0; count;) {
        int chosen = choose_piece(packer, pieces, count, packer->block - filled);
        struct piece *piece = &pieces[chosen];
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

static int domain_of(const struct pt_packer *packer, int bundle, int level)
{
    return packer->domains[packer->loose[bundle].lowest][level];
}

/* Lists the pieces that the loose bundles [first, end) make: one for each domain below. */
static int find_pieces(struct pt_packer *packer, int first, int end, int level)
{
    int count = 0;
    for (int i = first; i < end; i++) {
        const struct bundle *bundle = &packer->loose[i];
        if (bundle->level < level)
            continue;
        if (i == first || bundle[0].level <= level || bundle[-1].level <= level ||
            domain_of(packer, i, level + 1) != domain_of(packer, i - 1, level + 1))
            packer->pieces[count++] = (struct piece){.first = i};
        packer->pieces[count - 1].end = i + 1;
        packer->pieces[count - 1].ranks += bundle->ranks % packer->block;
    }
    return count;
}

static void drop_tied(struct pt_packer *packer)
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

static void pack_blocks(struct pt_packer *packer)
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

int64_t pt_pack(struct pt_packer *packer, const int *blocks, int block_count, int *line)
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
