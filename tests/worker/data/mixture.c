/* Data sets of several files and several sources. */
#include "tests/common/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/store.h"
#include "tests/common/scratch.h"
#include "tests/worker/data/corpus.h"
#include "worker/data/dataset.h"

/* Shards of 0 to 6 tokens, so that a sample may span several. Returns the tokens in all. */
static int write_shards(const char *directory, int count)
{
    assert_int_equal(mkdir(directory, 0777), 0);
    int tokens = 0;
    for (int i = 0; i < count; tokens += i++ % 7) {
        char path[64];
        snprintf(path, sizeof path, "%s/part%d.bin", directory, i);
        corpus_write(path, tokens, i % 7);
    }
    return tokens;
}

static void assert_alike(struct pt_dataset *a, struct pt_dataset *b)
{
    struct pt_dataset_info info = pt_dataset_describe(a);
    assert_int_equal(pt_dataset_describe(b).samples, info.samples);
    assert_int_equal(pt_dataset_describe(b).identity, info.identity);
    for (int i = 0; i < 2 * info.samples; i++)
        assert_int_equal(corpus_start_of(a, i), corpus_start_of(b, i));
    pt_dataset_close(a);
    pt_dataset_close(b);
}

static void assert_same_data(const char *line, const char *reference)
{
    assert_alike(corpus_open(line, SHUFFLED), corpus_open(reference, SHUFFLED));
}

static void shards_read_as_one_file_however_they_are_named(void **state)
{
    (void)state;
    corpus_write("whole.bin", 0, write_shards("few", 12));
    scratch_write_text("few/README.txt", "not data");
    scratch_write_text("few/._part1.bin", "nor this");
    const char *lines[] = {"few",       "few/",
                           "few/*.bin", "f?w",
                           "few@2",     "few/*.bin@.5",
                           "few @3",    "few/part1?.bin few/part[0-9].bin few/part3.idx few/part4"};
    for (int i = 0; i < PT_COUNT(lines); i++)
        assert_same_data(lines[i], "whole.bin");
    assert_int_equal(link("whole.bin", "odd[1]@2.bin"), 0);
    assert_same_data("odd[1]@2", "whole.bin");
    assert_same_data("odd[1]@2.bin@3", "whole.bin");

    assert_int_equal(mkdir("books", 0777), 0);
    scratch_write_text("books/1.txt", "abcdef");
    scratch_write_text("books/2.TXT", "ghijklm");
    corpus_write("letters.bin", 'a', 13);
    assert_same_data("books", "letters.bin");
}

static void there_may_be_more_shards_than_descriptors(void **state)
{
    (void)state;
    corpus_write("whole.bin", 0, write_shards("many", 2000));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){160, usual.rlim_max}), 0);
    assert_same_data("many", "whole.bin");
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
}

/* Stands in for the store: each key is a file. */
static int put(void *store, const char *key, const void *value, size_t size, struct pt_error *error)
{
    (void)store, (void)error;
    assert_in_range(size, 1, PT_STORE_MAX_VALUE);
    scratch_write(key, value, size);
    return 0;
}

static int get(void *store, const char *key, void *value, size_t size, struct pt_error *error)
{
    (void)store, (void)error;
    FILE *file = fopen(key, "r");
    assert_non_null(file);
    assert_int_equal(fread(value, 1, size, file), size);
    return fclose(file);
}

static void only_rank_0_opens_every_shard(void **state)
{
    (void)state;
    assert_true(!mkdir("keys", 0777) && !mkdir("keys/0", 0777) && !mkdir("keys/0/files", 0777) &&
                !mkdir("keys/0/count", 0777) && !mkdir("keys/0/digest", 0777) &&
                !mkdir("keys/0/fingerprints", 0777));
    write_shards("here", 300);
    write_shards("there", 300);
    struct pt_rendezvous peers = {.world = 2, .put = put, .get = get};
    struct pt_dataset_options options = {.peers = &peers, .key = "keys"};
    struct pt_dataset *first = corpus_open("here", options);
    peers.rank = 1;
    assert_alike(first, corpus_open("there", options));

    scratch_write_text("there/part5.bin", "damaged");
    struct pt_dataset *second = corpus_open("there", options);
    struct pt_error error;
    assert_int_equal(pt_dataset_read(second, 2, (int32_t[SEQ + 1]){0}, &error), -1);
    assert_contains(error.message, "there/part5.bin has 7 bytes, but rank 0 found 1044");
    pt_dataset_close(second);
    assert_int_equal(unlink("there/part5.bin"), 0);
    assert_null(corpus_try("there", options, &error));
    assert_contains(error.message, "there has 299 files for rank 1, but 300 for rank 0");
}

static void every_source_keeps_close_to_its_share_and_meets_it_exactly(void **state)
{
    (void)state;
    enum { MOST = 16, HALVINGS = 4 };
    for (int seed = 0; seed < 100; seed++) {
        int count = seed % MOST + 1;
        int64_t bounds[MOST + 1] = {0}, given[MOST] = {0};
        for (int i = 0; i < count; i++)
            bounds[i + 1] = bounds[i] + 1 + (int64_t)(pt_mix64(seed * MOST + i) % 50);
        int64_t total = bounds[count], rounds = (int64_t)1 << 50;
        for (int64_t n = 1; n <= total; n++) {
            struct pt_draw draw = pt_mixture_draw(bounds, count, n - 1);
            struct pt_draw late = pt_mixture_draw(bounds, count, n - 1 + rounds * total);
            int64_t weight = bounds[draw.source + 1] - bounds[draw.source];
            assert_int_equal(draw.number, given[draw.source]++);
            assert_true(late.source == draw.source && late.number == draw.number + rounds * weight);
            for (int i = 0; i < count; i++)
                assert_true(llabs(given[i] * total - n * (bounds[i + 1] - bounds[i])) <=
                            total * HALVINGS / 2);
        }
        for (int i = 0; i < count; i++)
            assert_int_equal(given[i], bounds[i + 1] - bounds[i]);
    }
}

/* 5, 10 and 20 samples, whose tokens tell their source by the hundred. */
static void write_sources(void)
{
    for (int i = 0; i < 3; i++)
        corpus_write((const char *[]){"a.bin", "b.bin", "c.bin"}[i], 100 * i, (5 * SEQ << i) + 1);
}

static void assert_epochs(const char *line, const int *epochs)
{
    struct pt_dataset *dataset = corpus_open(line, SHUFFLED);
    int visits[300] = {0}, samples = 5 * epochs[0] + 10 * epochs[1] + 20 * epochs[2];
    for (int i = 0; i < samples; i++)
        visits[corpus_start_of(dataset, i)]++;
    for (int source = 0; source < 3; source++)
        for (int i = 0; i < 5 << source; i++)
            assert_int_equal(visits[100 * source + i * SEQ], epochs[source]);
    pt_dataset_close(dataset);
}

static void each_source_goes_through_its_own_epochs(void **state)
{
    (void)state;
    write_sources();
    assert_epochs("a|b|c", (int[]){1, 1, 1});
    assert_epochs("a@1|b@1|c@1", (int[]){4, 2, 1});
    assert_epochs("a@0.7|b@0.1|c@0.2", (int[]){14, 1, 1});
    assert_same_data("a@70|b@10|c@20", "a@0.7|b@0.1|c@0.2");
}

static uint64_t identity_of(const char *line)
{
    struct pt_dataset *dataset = corpus_open(line, IN_ORDER);
    uint64_t identity = pt_dataset_describe(dataset).identity;
    pt_dataset_close(dataset);
    return identity;
}

static void the_identity_follows_size_content_weight_and_order(void **state)
{
    (void)state;
    write_sources();
    corpus_write("longer.bin", 0, 22);
    corpus_write("other.bin", 1, 21);
    const char *lines[] = {"a", "longer", "other", "a|b", "b|a", "a@1|b@3", "a@3|b@1", "a|a"};
    for (int i = 0; i < PT_COUNT(lines); i++)
        for (int j = 0; j < i; j++)
            assert_int_not_equal(identity_of(lines[i]), identity_of(lines[j]));
}

static void mixtures_and_identities_stay_the_same_between_releases(void **state)
{
    (void)state;
    write_sources();
    corpus_write("long.bin", 0, 5000);
    struct pt_dataset *dataset = corpus_open("a@0.5|b@0.3|c@0.2", SHUFFLED);
    static const int32_t starts[] = {0, 136, 4, 228, 12, 116, 8, 232, 16, 132, 12, 108};
    for (int i = 0; i < PT_COUNT(starts); i++)
        assert_int_equal(corpus_start_of(dataset, i), starts[i]);
    pt_dataset_close(dataset);
    assert_int_equal(identity_of("long"), 0xe47b62ef35c64afc);
    assert_int_equal(identity_of("a@0.5|b@0.3|c@0.2"), 0x42fe33210a93dbc9);
}

static void mistakes_in_sources_are_named(void **state)
{
    (void)state;
    write_sources();
    scratch_write_text("notes.txt", "some text");
    assert_int_equal(mkdir("empty", 0777), 0);
    const char *cases[][2] = {
        {"a@0|b@1", "the weight in a@0 must be a number above 0"},
        {"a@-1", "the weight in a@-1 must be"},
        {"a@0,5", "the weight in a@0,5 must be"},
        {"*.bin@30%", "the weight in *.bin@30% must be"},
        {"a@half", "the weight in a@half must be"},
        {"a@", "the weight in a@ must be"},
        {"@2", "the weight @2 follows no path"},
        {"a@1 b@2", "more paths follow a@1; repeat the option"},
        {"a|b@2", "b has a weight and a has none"},
        {"me@host/a.bin", "cannot open me@host/a.bin"},
        {"z*.bin", "no file matches z*.bin"},
        {"empty", "empty has no .bin, .txt or .jsonl file"},
        {"a notes.txt", "notes.txt is text, but a.bin is not"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++)
        corpus_assert_refused(cases[i][0], cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_read_as_one_file_however_they_are_named),
        cmocka_unit_test(there_may_be_more_shards_than_descriptors),
        cmocka_unit_test(only_rank_0_opens_every_shard),
        cmocka_unit_test(every_source_keeps_close_to_its_share_and_meets_it_exactly),
        cmocka_unit_test(each_source_goes_through_its_own_epochs),
        cmocka_unit_test(the_identity_follows_size_content_weight_and_order),
        cmocka_unit_test(mixtures_and_identities_stay_the_same_between_releases),
        cmocka_unit_test(mistakes_in_sources_are_named),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
