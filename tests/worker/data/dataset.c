#include "tests/common/unit.h"

#include <unistd.h>

#include "common/arithmetic.h"
#include "tests/common/scratch.h"
#include "tests/worker/data/corpus.h"
#include "worker/data/dataset.h"

enum { TOKENS = 102, SAMPLES = 25 };

/* Token i is i. */
static void write_tokens(const char *path, int offset, int width)
{
    unlink(path);
    for (int64_t i = 0; i < TOKENS; i++)
        scratch_patch(path, offset + i * width, &i, (size_t)width);
}

/* One document of two sequences, of `first` tokens and then the rest. */
static void write_index(uint8_t type, int width, int32_t first, int32_t rest)
{
    scratch_write("corpus.idx", "MMIDIDX\0", 9);
    scratch_patch("corpus.idx", 9, (int64_t[]){1}, 8);
    scratch_patch("corpus.idx", 17, &type, 1);
    scratch_patch("corpus.idx", 18, (int64_t[]){2, 2}, 16);
    scratch_patch("corpus.idx", 34, (int32_t[]){first, rest}, 8);
    scratch_patch("corpus.idx", 42, (int64_t[]){0, (int64_t)first * width, 0, 2}, 32);
}

static void write_megatron(uint8_t type, int width)
{
    write_index(type, width, 7, TOKENS - 7);
    write_tokens("corpus.bin", 0, width);
}

static void write_llmc(int32_t magic, int32_t version, int width)
{
    write_tokens("shard.bin", 1024, width);
    scratch_patch("shard.bin", 0, (int32_t[]){magic, version, TOKENS}, 12);
}

static void assert_reads_in_order(const char *path, const char *format)
{
    struct pt_dataset *dataset = corpus_open(path, IN_ORDER);
    struct pt_source_info info = pt_dataset_describe_source(dataset, 0);
    assert_string_equal(info.format, format);
    assert_false(info.bytes);
    assert_int_equal(info.tokens, TOKENS);
    assert_int_equal(info.samples, SAMPLES);
    for (int i = 0; i < 2 * SAMPLES; i++)
        assert_int_equal(corpus_start_of(dataset, i), i % SAMPLES * SEQ);
    pt_dataset_close(dataset);
}

static void assert_first_sample_refused(const char *path, int vocabulary, const char *part)
{
    struct pt_dataset *dataset =
        corpus_open(path, (struct pt_dataset_options){.vocabulary = vocabulary});
    int32_t tokens[SEQ + 1];
    struct pt_error error;
    assert_int_equal(pt_dataset_read(dataset, 0, tokens, &error), -1);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, part);
    pt_dataset_close(dataset);
}

static void every_format_gives_the_same_samples(void **state)
{
    (void)state;
    const uint8_t types[][2] = {{1, 1}, {2, 1}, {3, 2}, {4, 4}, {5, 8},
                                {6, 2}, {7, 4}, {8, 2}, {8, 8}};
    for (int i = 0; i < PT_COUNT(types); i++) {
        write_megatron(types[i][0], types[i][1]);
        assert_reads_in_order("corpus", "Megatron");
    }
    assert_reads_in_order("corpus.bin", "Megatron");
    assert_reads_in_order("corpus.idx", "Megatron");
    write_llmc(20240520, 1, 2);
    assert_reads_in_order("shard.bin", "llm.c");
    write_llmc(20240801, 7, 4);
    assert_reads_in_order("shard.bin", "llm.c");
    scratch_write_text("NOTES.TXT", "abcdefghi");
    struct pt_dataset *text = corpus_open("NOTES.TXT", IN_ORDER);
    assert_true(pt_dataset_describe_source(text, 0).bytes);
    assert_int_equal(corpus_start_of(text, 1), 'e');
    pt_dataset_close(text);
}

static void long_samples_are_read_past_4_gib(void **state)
{
    (void)state;
    enum { LONG_SEQ = 20000, LAST = 150000 };
    const int64_t count = (int64_t)LONG_SEQ * (LAST + 1) + 1;
    write_index(8, 2, INT32_MAX, (int32_t)(count - INT32_MAX));
    unlink("corpus.bin");
    scratch_patch("corpus.bin", 2 * (count - 1 - LONG_SEQ), (uint16_t[]){5}, 2);
    scratch_patch("corpus.bin", 2 * (count - 1), (uint16_t[]){65535}, 2);

    struct pt_dataset *dataset =
        corpus_open("corpus", (struct pt_dataset_options){.seq = LONG_SEQ});
    assert_int_equal(pt_dataset_describe(dataset).tokens, count);
    int32_t tokens[LONG_SEQ + 1];
    struct pt_error error;
    assert_int_equal(pt_dataset_read(dataset, LAST, tokens, &error), 0);
    assert_true(tokens[0] == 5 && tokens[1] == 0 && tokens[LONG_SEQ] == 65535);
    pt_dataset_close(dataset);
}

static void each_epoch_and_seed_has_its_own_order(void **state)
{
    (void)state;
    corpus_write("a.bin", 0, TOKENS);
    int32_t orders[4][SAMPLES];
    for (int i = 0; i < 4; i++) {
        struct pt_dataset *dataset =
            corpus_open("a.bin", (struct pt_dataset_options){.shuffle = true, .seed = i / 2});
        uint32_t seen = 0;
        for (int j = 0; j < SAMPLES; j++) {
            orders[i][j] = corpus_start_of(dataset, i % 2 * SAMPLES + j);
            seen |= 1U << orders[i][j] / SEQ;
        }
        assert_int_equal(seen, (1U << SAMPLES) - 1);
        for (int j = 0; j < i; j++)
            assert_memory_not_equal(orders[i], orders[j], sizeof orders[i]);
        assert_int_equal(corpus_start_of(dataset, (int64_t)(i % 2) * SAMPLES), orders[i][0]);
        pt_dataset_close(dataset);
    }
}

static void the_shuffle_is_a_uniform_permutation_of_any_count(void **state)
{
    (void)state;
    for (int count = 1; count <= 300; count++) {
        bool seen[300] = {false};
        for (int i = 0; i < count; i++) {
            int64_t image = pt_shuffle(i, count, (uint64_t)count);
            assert_true(image >= 0 && image < count && !seen[image]);
            seen[image] = true;
        }
    }
    int pairs[5][5] = {{0}};
    for (uint64_t key = 0; key < 20000; key++)
        pairs[pt_shuffle(0, 5, key)][pt_shuffle(1, 5, key)]++;
    for (int i = 0; i < 25; i++)
        if (i / 5 != i % 5)
            assert_in_range(pairs[i / 5][i % 5], 850, 1150); /* 5 standard deviations */
}

static void the_order_stays_the_same_between_releases(void **state)
{
    (void)state;
    assert_int_equal(pt_shuffle(0, 1000, 1), 438);
    assert_int_equal(pt_shuffle(12345, (int64_t)1 << 41, 2), 2145270276619);

    static const int64_t starts[][2] = {{0, 36},  {1, 32},  {2, 76},  {3, 60},
                                        {24, 84}, {25, 40}, {26, 52}, {1000000000000, 52}};
    corpus_write("a.bin", 0, TOKENS);
    struct pt_dataset *dataset = corpus_open("a.bin", SHUFFLED);
    for (int i = 0; i < PT_COUNT(starts); i++)
        assert_int_equal(corpus_start_of(dataset, starts[i][0]), starts[i][1]);
    pt_dataset_close(dataset);
}

static void tokens_beyond_the_vocabulary_are_named(void **state)
{
    (void)state;
    write_megatron(8, 2);
    assert_first_sample_refused("corpus", 4,
                                "corpus.bin: the token at position 4 is 4, outside the model's "
                                "vocabulary of 4; tokenize");
    write_megatron(3, 2);
    scratch_patch("corpus.bin", 2, (int16_t[]){-100}, 2);
    assert_first_sample_refused("corpus", VOCABULARY, "position 1 is -100,");
    write_megatron(5, 8);
    scratch_patch("corpus.bin", 8, (int64_t[]){(int64_t)1 << 32}, 8);
    assert_first_sample_refused("corpus", VOCABULARY, "is 4294967296,");
    scratch_write_text("a.txt", "caf\xc3\xa9");
    assert_first_sample_refused("a.txt", 128, "byte at position 3 is 195");
}

static void damaged_megatron_files_are_refused(void **state)
{
    (void)state;
    const struct {
        int offset;
        uint8_t byte;
        const char *message;
    } cases[] = {
        {0, 'T', "not a Megatron index"},      {9, 2, "version 2"},
        {17, 9, "unknown token type 9"},       {17, 4, "corpus.bin is truncated: it has 204 bytes"},
        {17, 1, "not the one indexed"},        {25, 0xff, "corpus.idx is truncated"},
        {33, 0xff, "corpus.idx is truncated"}, {57, 0x7f, "corpus.idx is damaged"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        write_megatron(8, 2);
        scratch_patch("corpus.idx", cases[i].offset, &cases[i].byte, 1);
        corpus_assert_refused("corpus", cases[i].message);
    }
    write_megatron(8, 2);
    for (off_t size = 73; size >= 0; size--) {
        assert_int_equal(truncate("corpus.idx", size), 0);
        corpus_assert_refused("corpus", "corpus.idx is truncated");
    }
    assert_int_equal(unlink("corpus.idx"), 0);
    corpus_assert_refused("corpus", "nor a Megatron .idx beside it");
    write_index(8, 2, 1, 1);
    assert_int_equal(unlink("corpus.bin"), 0);
    corpus_assert_refused("corpus.idx", "cannot open corpus.bin");
}

static void other_unusable_files_are_refused(void **state)
{
    (void)state;
    write_llmc(20240520, 3, 2);
    corpus_assert_refused("shard.bin", "version 3");
    write_llmc(20240520, 1, 4);
    corpus_assert_refused("shard.bin", "is damaged");
    write_llmc(20240801, 7, 2);
    corpus_assert_refused("shard.bin",
                          "is truncated: it has 1228 bytes, and its header's 102 tokens");
    scratch_write_text("a.jsonl", "{}");
    corpus_assert_refused("a.jsonl", "is JSON Lines");
    scratch_write_text("a.txt", "four");
    corpus_assert_refused("a.txt", "has 4 tokens, and one sample of seq=4 takes 5");
    corpus_assert_refused("absent.txt", "cannot open absent.txt");
    corpus_assert_refused("absent.idx", "cannot open absent.");
}

static void only_text_is_read_as_bytes(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"\x1f\x8b\x08 and so on", "compressed with gzip"},
        {"\x28\xb5\x2f\xfd and so on", "compressed with zstd"},
        {"\xff\xfe\x2d\x4e\x87\x65\x2d\x4e", "is UTF-16"},
        {"{\"text\": \"one\"}", "is JSON Lines"},
        {"\xef\xbb\xbf\r\n{ \"text\": \"one\"}\r\n\r\n{\"text\": \"tw", "is JSON Lines"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        scratch_write_text("a.txt", cases[i][0]);
        corpus_assert_refused("a.txt", cases[i][1]);
    }
    scratch_write("a.txt", "w\0i\0d\0e\0", 8);
    corpus_assert_refused("a.txt", "is binary or UTF-16");
    static char appended[40000];
    for (int i = 0; i < PT_COUNT(appended); i++)
        appended[i] = i < 39000 || i % 2 ? 'a' : 0;
    scratch_write("a.txt", appended, sizeof appended);
    corpus_assert_refused("a.txt", "is binary or UTF-16");
    scratch_write("a.txt", "a stray\0null", 12);
    pt_dataset_close(corpus_open("a.txt", IN_ORDER));
    scratch_write_text("a.txt", "{\"a\": 1}\nis an object.\n");
    pt_dataset_close(corpus_open("a.txt", IN_ORDER));
}

static void tokens_without_a_header_get_safe_advice(void **state)
{
    (void)state;
    const char *cases[][2] = {{"train.bin", "run pentad-tokenize on the original text"},
                              {"00000_shuffled.ds", "run pentad-tokenize on the original text"},
                              {"document-00000-of-00001.bin", "restore document.idx"}};
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_error error;
        write_tokens(cases[i][0], 0, 2);
        assert_null(corpus_try(cases[i][0], IN_ORDER, &error));
        assert_contains(error.message, cases[i][1]);
        assert_contains(error.message, "--token-type");
        assert_null(strstr(error.message, ".txt"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_gives_the_same_samples),
        cmocka_unit_test(long_samples_are_read_past_4_gib),
        cmocka_unit_test(each_epoch_and_seed_has_its_own_order),
        cmocka_unit_test(the_shuffle_is_a_uniform_permutation_of_any_count),
        cmocka_unit_test(the_order_stays_the_same_between_releases),
        cmocka_unit_test(tokens_beyond_the_vocabulary_are_named),
        cmocka_unit_test(damaged_megatron_files_are_refused),
        cmocka_unit_test(other_unusable_files_are_refused),
        cmocka_unit_test(only_text_is_read_as_bytes),
        cmocka_unit_test(tokens_without_a_header_get_safe_advice),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
