/* Properties of the spec and of rank numbering. */
#include "tests/topology/properties.h"

#include <ctype.h>

#include "common/text.h"
#include "topology/layout/grid.h"

enum { MOST_VALUES = 6, MOST_RANKS = 4096 };

/* All but `off`, which stands alone. No value is a default that the canonical text leaves out. */
static const struct {
    const char *key, *values[MOST_VALUES];
} items[] = {
    {"dp=", {"1", "2", "3", "4", "8", "4194304"}},
    {"tp=", {"1", "2", "4", "6", "8", "65536"}},
    {"pp=", {"1", "2", "2", "3", "4", "65536"}},
    {"cp=", {"1", "1", "2", "2", "3", "4"}},
    {"ep=", {"1", "2", "2", "3", "4", "16"}},
    {"etp=", {"1", "1", "1", "2", "2", "4"}},
    {"world=", {"1", "16", "48", "96", "1152", "4194304"}},
    {"order=",
     {"tp-cp-pp-dp", "pp-dp-cp-tp", "cp-tp-dp-pp", "dp-tp-pp-cp", "tp-dp-cp-pp", "tp-pp"}},
    {"seq=", {"1", "96", "4096", "4098", "8192", "2147483647"}},
    {"batch=", {"1", "96", "512", "1152", "4608", "2147483647"}},
    {"mbs=", {"1", "1", "2", "3", "4", "2147483647"}},
    {"zero=", {"0", "1", "1", "2", "3", "4"}},
    {"dtype=", {"bf16", "bf16", "fp32", "fp32", "fp8", "fp4"}},
    {"schedule=", {"1f1b", "1f1b", "interleaved", "interleaved", "zero-bubble", "gpipe"}},
    {"vpp=", {"1", "1", "2", "2", "3", "1024"}},
    {"recompute=", {"none", "none", "selective", "full:3", "full", "some"}},
    {"shard=", {"1", "2", "3", "8", "4194304", "0"}},
    {"state=", {"full", "full", "full", "compact", "compact", "half"}},
    {"split=", {"auto", "auto", "10:14", "3:2:1", "5", "0:1"}},
    {"shares=", {"auto", "auto", "3:2", "2:1:3", "7", "1:"}},
    {"stack=", {"pentad", "megatron", "jax", "torchtitan", "deepspeed", "nemo"}},
    {"bind=", {"none", "none", "none", "none", "none", "sockets"}},
    {"timeout=", {"1", "60", "120", "300", "86400", "86401"}},
    {"auto", {0}},
    {"per-node", {0}},
    {"strict", {0}},
};

struct choice {
    int count;
    char items[PT_COUNT(items)][32];
    char text[PT_SPEC_TEXT_SIZE];
};

static struct choice draw_choice(uint64_t *seed)
{
    struct choice choice = {0};
    int rarity = 2 + draw(seed, 6);
    for (int i = 0; i < PT_COUNT(items); i++) {
        if (draw(seed, rarity))
            continue;
        const char *value = items[i].values[draw(seed, MOST_VALUES)];
        char *item = choice.items[choice.count++];
        pt_append(item, sizeof *choice.items, "%s%s", items[i].key, value ? value : "");
        pt_append(choice.text, sizeof choice.text, "%s%s", *choice.text ? "," : "", item);
    }
    return choice;
}

static bool parses(const char *text, struct pt_spec *spec)
{
    struct pt_error error = {0};
    if (!pt_spec_parse(text, spec, &error))
        return true;
    assert_refusal(&error);
    return false;
}

static void assert_same_spec(const struct pt_spec *a, const struct pt_spec *b)
{
#define SAME(field) assert_memory_equal(&a->field, &b->field, sizeof a->field)
    SAME(degrees), SAME(etp), SAME(world), SAME(order), SAME(seq), SAME(batch), SAME(mbs);
    SAME(zero), SAME(dtype), SAME(recipe), SAME(timeout), SAME(recompute), SAME(schedule),
        SAME(vpp);
    SAME(split.measured), SAME(split.runs), SAME(shares.measured), SAME(shares.runs);
    SAME(shard), SAME(compact), SAME(full_layers);
    SAME(stack), SAME(automatic), SAME(per_node), SAME(bind), SAME(strict), SAME(off);
#undef SAME
    for (enum pt_dimension i = 0; i < PT_DIMENSION_COUNT; i++)
        assert_int_equal(pt_spec_is_open(a, i), pt_spec_is_open(b, i));
}

static void assert_round_trip(const struct pt_spec *spec)
{
    char text[PT_SPEC_TEXT_SIZE];
    struct pt_spec again = spec_of(pt_spec_format(spec, text));
    assert_same_spec(&again, spec);
}

static bool the_canonical_text_keeps_every_item_and_parses_back(uint64_t *seed)
{
    struct choice choice = draw_choice(seed);
    struct pt_spec spec;
    if (!parses(choice.text, &spec))
        return false;
    char text[PT_SPEC_TEXT_SIZE], list[PT_SPEC_TEXT_SIZE + 2] = "";
    pt_append(list, sizeof list, ",%s,", pt_spec_format(&spec, text));
    for (int i = 0; i < choice.count; i++) {
        char item[sizeof *choice.items + 2] = "";
        pt_append(item, sizeof item, ",%s,", choice.items[i]);
        assert_contains(list, item);
    }
    assert_round_trip(&spec);
    return true;
}

static bool order_case_and_spaces_do_not_matter(uint64_t *seed)
{
    struct choice choice = draw_choice(seed);
    int order[PT_COUNT(items)];
    char untidy[PT_SPEC_TEXT_SIZE] = "";
    draw_permutation(seed, order, choice.count);
    for (int i = 0; i < choice.count; i++) {
        int before = draw(seed, 3), after = draw(seed, 3);
        pt_append(untidy, sizeof untidy, "%s%*s%s%*s", i ? "," : "", before, "",
                  choice.items[order[i]], after, "");
    }
    for (char *c = untidy; *c; c++)
        *c = (char)(draw(seed, 2) ? toupper(*c) : *c);
    struct pt_spec spec, other;
    bool valid = parses(choice.text, &spec);
    assert_int_equal(parses(untidy, &other), valid);
    if (valid)
        assert_same_spec(&other, &spec);
    return valid;
}

/* False if the spec or its world is refused. */
static bool draw_resolved(uint64_t *seed, struct pt_spec *spec)
{
    if (!parses(draw_choice(seed).text, spec) || spec->automatic)
        return false;
    const struct pt_spec before = *spec;
    const struct pt_degrees *by = &before.degrees;
    int64_t replicas = by->dp ? by->dp : by->ep * (1 + draw(seed, 12));
    int64_t world = draw(seed, 8) ? replicas * by->tp * by->cp * by->pp : 1 + draw(seed, 100);
    struct pt_error error = {0};
    if (pt_spec_resolve(spec, (int)pt_min(world, PT_MAX_WORLD), &error)) {
        assert_refusal(&error);
        assert_same_spec(spec, &before);
        return false;
    }
    assert_int_equal(spec->world, pt_min(world, PT_MAX_WORLD));
    return true;
}

static bool a_resolved_spec_factorises_its_world_and_parses_back(uint64_t *seed)
{
    struct pt_spec spec;
    if (!draw_resolved(seed, &spec))
        return false;
    const struct pt_degrees *by = &spec.degrees;
    assert_int_equal((int64_t)by->tp * by->cp * by->dp * by->pp, spec.world);
    assert_int_equal(spec.world / by->pp % (pt_spec_etp(&spec) * by->ep), 0);
    assert_round_trip(&spec);
    return true;
}

/* Counting through the coordinates, the fastest first, must count through the ranks. */
static bool ranks_and_coordinates_correspond_one_to_one(uint64_t *seed)
{
    struct pt_spec spec;
    if (!draw_resolved(seed, &spec) || spec.world > MOST_RANKS)
        return false;
    shuffle_order(seed, &spec);
    const struct pt_degrees *by = &spec.degrees;
    const int sizes[PT_AXIS_COUNT] = {by->tp, by->cp, by->dp, by->pp};
    int wanted[PT_AXIS_COUNT] = {0};
    for (int rank = 0; rank < spec.world; rank++) {
        struct pt_degrees at = pt_grid_coordinates(&spec, rank);
        const int found[PT_AXIS_COUNT] = {at.tp, at.cp, at.dp, at.pp};
        assert_memory_equal(found, wanted, sizeof wanted);
        assert_int_equal(pt_grid_rank(&spec, &at), rank);
        for (int i = 0; i < PT_AXIS_COUNT && ++wanted[spec.order[i]] == sizes[spec.order[i]]; i++)
            wanted[spec.order[i]] = 0;
    }
    return true;
}

/* Asserts that the groups are a partition, and gives each rank's place in its group. */
static void find_places(const struct pt_spec *spec, enum pt_grid_group group, int size, int *places)
{
    int members[MOST_RANKS], theirs[MOST_RANKS];
    memset(places, -1, spec->world * sizeof *places);
    for (int rank = 0; rank < spec->world; rank++) {
        if (places[rank] >= 0)
            continue;
        assert_int_equal(pt_grid_members(spec, rank, group, members), size);
        assert_int_equal(members[0], rank);
        for (int i = 0; i < size; i++) {
            assert_in_range(members[i], i ? members[i - 1] + 1 : 0, spec->world - 1);
            assert_int_equal(places[members[i]], -1);
            places[members[i]] = i;
            assert_int_equal(pt_grid_members(spec, members[i], group, theirs), size);
            assert_memory_equal(theirs, members, size * sizeof *members);
        }
    }
}

static bool groups_partition_the_ranks_in_both_factorisations(uint64_t *seed)
{
    struct pt_spec spec;
    if (!draw_resolved(seed, &spec) || spec.world > MOST_RANKS)
        return false;
    shuffle_order(seed, &spec);
    const struct pt_degrees *by = &spec.degrees;
    int etp = pt_spec_etp(&spec), stage = spec.world / by->pp;
    const int sizes[] = {[PT_GRID_TP] = by->tp,
                         [PT_GRID_CP] = by->cp,
                         [PT_GRID_DP] = by->dp,
                         [PT_GRID_PP] = by->pp,
                         [PT_GRID_EP] = by->ep,
                         [PT_GRID_ETP] = etp,
                         [PT_GRID_EDP] = stage / etp / by->ep};
    int places[PT_COUNT(sizes)][MOST_RANKS], counted[MOST_RANKS] = {0};
    for (int group = 0; group < PT_COUNT(sizes); group++)
        find_places(&spec, group, sizes[group], places[group]);
    for (int rank = 0; rank < spec.world; rank++) {
        struct pt_degrees at = pt_grid_coordinates(&spec, rank);
        const int coordinates[] = {at.tp, at.cp, at.dp, at.pp, at.ep};
        for (int group = PT_GRID_TP; group <= PT_GRID_EP; group++)
            assert_int_equal(places[group][rank], coordinates[group]);
        int slice = places[PT_GRID_ETP][rank], copy = places[PT_GRID_EDP][rank];
        assert_int_equal(slice + etp * (at.ep + by->ep * copy), counted[at.pp]++);
    }
    return true;
}

int main(void)
{
    static const struct property properties[] = {
        PROPERTY(the_canonical_text_keeps_every_item_and_parses_back, 20000),
        PROPERTY(order_case_and_spaces_do_not_matter, 20000),
        PROPERTY(a_resolved_spec_factorises_its_world_and_parses_back, 20000),
        PROPERTY(ranks_and_coordinates_correspond_one_to_one, 20000),
        PROPERTY(groups_partition_the_ranks_in_both_factorisations, 20000),
    };
    return check_properties(properties, PT_COUNT(properties));
}
