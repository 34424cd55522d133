/* How ranks learn each other's backends, and which layouts suit them. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/common/unit.h"
#include "worker/parallel/backend_map.h"
#include "worker/train/workload.h"

enum { MOST_RANKS = 20000, MOST_OTHER_KEYS = 16 };

/* All ranks take turns in this process, so a key that is not there yet fails instead of waiting. */
struct job {
    int world, operations;
    const char *(*name_of)(int rank);
    const char *last_version;
    struct pt_options options, last_options;
    struct entry {
        char key[32];
        void *value;
    } entries[MOST_OTHER_KEYS + MOST_RANKS];
    struct pt_error error;
};

static struct entry *find(struct job *job, const char *key)
{
    if (strstr(key, "/rank/"))
        return &job->entries[MOST_OTHER_KEYS + strtol(strrchr(key, '/') + 1, NULL, 10)];
    struct entry *entry = job->entries;
    while (entry->value && strcmp(entry->key, key) != 0)
        entry++;
    return entry;
}

static int put(void *store, const char *key, const void *value, size_t size, struct pt_error *error)
{
    struct entry *entry = find(store, key);
    ((struct job *)store)->operations++;
    assert_in_range(size, 1, 4096);
    snprintf(entry->key, sizeof entry->key, "%s", key);
    free(entry->value);
    entry->value = malloc(size);
    if (!entry->value)
        return pt_out_of_memory(error);
    memcpy(entry->value, value, size);
    return 0;
}

static int get(void *store, const char *key, void *value, size_t size, struct pt_error *error)
{
    const struct entry *entry = find(store, key);
    ((struct job *)store)->operations++;
    if (!entry->value)
        return pt_fail(error, "not yet");
    memcpy(value, entry->value, size);
    return 0;
}

static int meet(struct job *job, int rank, struct pt_backend_map *map)
{
    bool last = rank == job->world - 1;
    struct pt_backend backend = {.version = last && job->last_version ? job->last_version : "1.0",
                                 .compute_type = *job->name_of(rank) == 'g' ? PT_BF16 : PT_FP32};
    struct pt_rendezvous rendezvous = {rank, job->world, job, put, get};
    pt_backend_map_free(map);
    struct pt_shared_options shared =
        pt_workload_shared_options(last ? &job->last_options : &job->options);
    return pt_backend_map_exchange(map, job->name_of(rank), &backend, &shared, &rendezvous,
                                   &job->error);
}

/* Leaves what the last rank learns, and in `operations` what that took. */
static int meet_all(struct job *job, int world, const char *(*name_of)(int),
                    struct pt_backend_map *map)
{
    job->world = world;
    job->name_of = name_of;
    *map = (struct pt_backend_map){0};
    for (int rank = 1; rank < world; rank++)
        meet(job, rank, map);
    int status = meet(job, 0, map);
    job->operations = 0;
    if (status == 0)
        return meet(job, world - 1, map);
    pt_backend_map_free(map);
    return status;
}

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct job));
    return !*state;
}

static int tear_down(void **state)
{
    struct job *job = *state;
    for (int i = 0; i < MOST_OTHER_KEYS + MOST_RANKS; i++)
        free(job->entries[i].value);
    free(job);
    return 0;
}

static const char *all_alike(int rank)
{
    (void)rank;
    return "gpu";
}

/* A run that is too long for one number, and then too many runs for one page. */
static const char *long_then_alternate(int rank)
{
    return rank < 17000 || rank % 2 ? "gpu" : "cpu";
}

static const char *all_different(int rank)
{
    static char name[16];
    snprintf(name, sizeof name, "k%d", rank);
    return name;
}

static void one_kind_takes_two_operations_and_no_table(void **state)
{
    struct job *job = *state;
    struct pt_backend_map map;
    assert_int_equal(meet_all(job, 5000, all_alike, &map), 0);
    assert_int_equal(job->operations, 2);
    assert_null(map.by_rank);
    assert_int_equal(pt_backend_group_of(&map, 4999)->ranks, 5000);
    pt_backend_map_free(&map);
}

static void every_rank_learns_every_kind(void **state)
{
    struct job *job = *state;
    struct pt_backend_map map;
    assert_int_equal(meet_all(job, MOST_RANKS, long_then_alternate, &map), 0);
    assert_int_equal(job->operations, 4);
    for (int rank = 0; rank < MOST_RANKS; rank++)
        assert_string_equal(pt_backend_group_of(&map, rank)->name, long_then_alternate(rank));
    assert_int_equal(map.count, 2);
    assert_int_equal(map.of[0].type, PT_BF16);
    assert_int_equal(map.of[1].type, PT_FP32);
    assert_int_equal(map.of[1].first, 17000);
    assert_int_equal(map.of[1].ranks, 1500);
    pt_backend_map_free(&map);
}

static void expect_refusal(struct job *job, int world, const char *(*name_of)(int),
                           const char *message)
{
    struct pt_backend_map map;
    assert_int_equal(meet_all(job, world, name_of, &map), -1);
    assert_int_equal(job->error.status, PT_BAD_INPUT);
    assert_contains(job->error.message, message);
    pt_backend_map_free(&map);
}

static void another_version_is_refused(void **state)
{
    ((struct job *)*state)->last_version = "1.1";
    expect_refusal(*state, 3, all_alike, "rank 2 has the gpu module of pentad 1.1, and rank 0 the");
}

static void other_options_are_refused(void **state)
{
    ((struct job *)*state)->last_options.lr.peak = 1e-3;
    expect_refusal(*state, 2, all_different, "rank 1 (k1) and rank 0 (k0) differ in --lr;");
}

static void too_many_backends_are_refused(void **state)
{
    expect_refusal(*state, 9, all_different, "more than 8 backends");
}

static int check_layout(const char *letters, const char *layout, struct pt_error *error)
{
    uint8_t by_rank[32];
    struct pt_backend_map map = {2, {{.name = "a"}, {.name = "b"}}, by_rank};
    struct pt_spec spec;
    for (int rank = 0; letters[rank]; rank++)
        by_rank[rank] = (uint8_t)(letters[rank] - 'a');
    assert_int_equal(pt_spec_parse(layout, &spec, error), 0);
    assert_int_equal(pt_spec_resolve(&spec, (int)strlen(letters), error), 0);
    return pt_backend_map_check_layout(&map, &spec, error);
}

static void a_refused_layout_names_one_that_works(void **state)
{
    (void)state;
    static const struct {
        const char *backends, *layout, *fault, *advice;
    } cases[] = {
        {"abab", "tp=2", "0 (a) and 1 (b) are in a tensor", "order=cp-dp-tp-pp"},
        {"aabb", "tp=4", "0 (a) and 2 (b) are in a tensor", "dp=2,tp=2,"},
        {"aaaaaabb", "tp=2,cp=2", "4 (a) and 6 (b) are in a context", "dp=4,tp=2,pp=1,cp=1"},
        {"aaaabb", "ep=6", "0 (a) and 4 (b) are in an expert", "ep=2"},
        {"aaab", "tp=2,pp=2", "2 (a) and 3 (b) are in a tensor", "dp=2,tp=1,pp=2"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct pt_error error, second;
        assert_int_equal(check_layout(cases[i].backends, cases[i].layout, &error), -1);
        assert_int_equal(error.status, PT_BAD_INPUT);
        assert_contains(error.message, cases[i].fault);
        const char *advice = strrchr(error.message, ' ') + 1;
        assert_contains(advice, cases[i].advice);
        assert_int_equal(check_layout(cases[i].backends, advice, &second), 0);
    }
}

#define job_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(one_kind_takes_two_operations_and_no_table),
        job_test(every_rank_learns_every_kind),
        job_test(another_version_is_refused),
        job_test(other_options_are_refused),
        job_test(too_many_backends_are_refused),
        cmocka_unit_test(a_refused_layout_names_one_that_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
