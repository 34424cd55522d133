/* The positions that the document bounds in Megatron's index give to a sample's tokens. */
#include "tests/common/unit.h"

#include <stdio.h>

#include "common/arithmetic.h"
#include "tests/common/scratch.h"
#include "tests/worker/data/corpus.h"

enum { HEADER_BYTES = 34, WIDTH = 4, LONG_SEQ = 50 };

#define MASKED ((struct pt_dataset_options){.documents = true})

/* Whether each token starts a document. No two files have a token in common. */
static bool starts[VOCABULARY];

static void write_header(const char *path, int64_t sequences, int64_t bounds)
{
    scratch_write(path, "MMIDIDX\0", 9);
    scratch_patch(path, 9, (int64_t[]){1}, 8);
    scratch_patch(path, 17, (uint8_t[]){4}, 1);
    scratch_patch(path, 18, (int64_t[]){sequences, bounds}, 16);
}

/*
 * Consecutive tokens from `first` on. Each digit of `plan` is a sequence of that length, and each
 * dot ends a document. Returns the next token.
 */
static int32_t write_documents(const char *prefix, int32_t first, const char *plan)
{
    static int32_t lengths[8192], tokens[VOCABULARY];
    static int64_t offsets[PT_COUNT(lengths)], bounds[PT_COUNT(lengths)];
    int64_t sequences = 0, documents = 0, count = 0;
    starts[first] = true;
    for (; *plan; plan++) {
        if (*plan == '.') {
            bounds[++documents] = sequences;
            starts[first + count] = true;
            continue;
        }
        offsets[sequences] = count * WIDTH;
        lengths[sequences++] = *plan - '0';
        for (int i = 0; i < *plan - '0'; i++, count++) {
            tokens[count] = first + (int32_t)count;
            starts[first + count + 1] = false;
        }
    }
    char path[64];
    snprintf(path, sizeof path, "%s.bin", prefix);
    scratch_write(path, tokens, count * WIDTH);
    snprintf(path, sizeof path, "%s.idx", prefix);
    write_header(path, sequences, documents + 1);
    scratch_patch(path, HEADER_BYTES, lengths, 4 * sequences);
    scratch_patch(path, HEADER_BYTES + 4 * sequences, offsets, 8 * sequences);
    scratch_patch(path, HEADER_BYTES + 12 * sequences, bounds, 8 * (documents + 1));
    return first + (int32_t)count;
}

/* Two passes over the data. */
static void assert_positions_follow_tokens(const char *line, struct pt_dataset_options options)
{
    options.documents = true;
    struct pt_dataset *dataset = corpus_open(line, options);
    for (int64_t number = 0; number < 2 * pt_dataset_describe(dataset).samples; number++) {
        int32_t tokens[LONG_SEQ + 1], positions[LONG_SEQ];
        struct pt_error error;
        assert_int_equal(pt_dataset_read(dataset, number, tokens, &error), 0);
        assert_int_equal(pt_dataset_read_positions(dataset, number, positions, &error), 0);
        for (int i = 0; i < options.seq; i++)
            assert_int_equal(positions[i], i == 0 || starts[tokens[i]] ? 0 : positions[i - 1] + 1);
    }
    pt_dataset_close(dataset);
}

static void positions_restart_with_each_document_file_and_sample(void **state)
{
    (void)state;
    int32_t next = write_documents("a1", 0, "..3.1.1...0.204.999.1.00.5..");
    next = write_documents("a2", next, "");
    next = write_documents("a3", next, "1.");
    next = write_documents("a4", next, "99999.2.");
    write_documents("b", next, "7.1.88.3.");
    for (int seq = 1; seq < 20; seq++) {
        assert_positions_follow_tokens("a*.bin", (struct pt_dataset_options){.seq = seq});
        assert_positions_follow_tokens("a*.bin@2|b@1",
                                       (struct pt_dataset_options){.seq = seq, .shuffle = true});
    }
}

static void long_runs_of_short_and_empty_documents_are_searched(void **state)
{
    (void)state;
    char plan[8000] = {0};
    for (int i = 0; i < PT_COUNT(plan) - 1; i++)
        plan[i] = "...01129"[i > 3000 && i < 5000 ? 0 : pt_mix64(i) % 8];
    plan[PT_COUNT(plan) - 2] = '.';
    write_documents("long", 0, plan);
    assert_positions_follow_tokens("long", (struct pt_dataset_options){.seq = LONG_SEQ});
}

static void more_files_than_stay_open_have_their_own_bounds(void **state)
{
    (void)state;
    for (int i = 0, next = 0; i < PT_OPEN_SHARDS + 9; i++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "part%d", i);
        next = write_documents(prefix, next, i % 3 ? "2.3." : "4.1.1.");
    }
    assert_positions_follow_tokens("part*.bin",
                                   (struct pt_dataset_options){.seq = 7, .shuffle = true});
}

/* A sparse index of 100 GB, in which all documents are empty but the last two. */
static void a_huge_index_is_not_read_whole(void **state)
{
    (void)state;
    const int64_t count = INT64_C(5) * 1000 * 1000 * 1000;
    scratch_write("huge.bin", (int32_t[]){0, 1, 2, 3, 4}, sizeof(int32_t[5]));
    write_header("huge.idx", count, count + 1);
    scratch_patch("huge.idx", HEADER_BYTES + 4 * (count - 2), (int32_t[]){2, 3}, 8);
    scratch_patch("huge.idx", HEADER_BYTES + 12 * count - 8, (int64_t[]){INT64_C(2) * WIDTH}, 8);
    scratch_patch("huge.idx", HEADER_BYTES + 20 * count - 8, (int64_t[]){count - 1, count}, 16);
    struct pt_dataset *dataset = corpus_open("huge", MASKED);
    int32_t positions[SEQ];
    struct pt_error error;
    assert_int_equal(pt_dataset_read_positions(dataset, 0, positions, &error), 0);
    assert_memory_equal(positions, ((int32_t[]){0, 1, 0, 1}), sizeof positions);
    pt_dataset_close(dataset);
}

/* When it is opened, or at its first sample. Without the mask it is fine. */
static void assert_refused(const char *line, const char *part)
{
    struct pt_error error;
    struct pt_dataset *dataset = corpus_try(line, MASKED, &error);
    if (dataset)
        assert_int_equal(pt_dataset_read_positions(dataset, 0, (int32_t[SEQ]){0}, &error), -1);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, part);
    pt_dataset_close(dataset);
    pt_dataset_close(corpus_open(line, IN_ORDER));
}

static void data_without_bounds_is_refused(void **state)
{
    (void)state;
    write_documents("good", 0, "5.5.");
    corpus_write("shard.bin", 0, 10);
    scratch_write("notes.txt", "some words", 10);
    assert_refused("good.bin shard.bin",
                   "shard.bin is an llm.c shard, which has no document bounds");
    assert_refused("good|notes.txt", "notes.txt is text, which has no document bounds");
    write_documents("bare", 0, "55");
    assert_refused("bare", "bare.idx lists no document bounds");
}

static void damaged_bounds_are_refused(void **state)
{
    (void)state;
    enum { OFFSETS = HEADER_BYTES + 4 * 4, BOUNDS = OFFSETS + 8 * 4 };
    const struct {
        int64_t at, value;
        const char *part;
    } cases[] = {
        {BOUNDS, 1, "run from sequence 1 to 4, and not from 0 to 4"},
        {BOUNDS + 8 * 4, 3, "run from sequence 0 to 3"},
        {BOUNDS + 8 * 2, 5, "document 2 does not start between its neighbours"},
        {BOUNDS + 8 * 2, -1, "document 2 does not"},
        {BOUNDS + 8 * 1, 3, "document 1 does not"},
        {OFFSETS + 8 * 1, 3, "document 1 does not"},
        {OFFSETS + 8 * 1, INT64_MIN, "document 1 does not"},
        {OFFSETS + 8 * 2, 400, "document 2 does not"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        write_documents("bad", 0, "1.1.1.5.");
        scratch_patch("bad.idx", cases[i].at, &cases[i].value, 8);
        assert_refused("bad", cases[i].part);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(positions_restart_with_each_document_file_and_sample),
        cmocka_unit_test(long_runs_of_short_and_empty_documents_are_searched),
        cmocka_unit_test(more_files_than_stay_open_have_their_own_bounds),
        cmocka_unit_test(a_huge_index_is_not_read_whole),
        cmocka_unit_test(data_without_bounds_is_refused),
        cmocka_unit_test(damaged_bounds_are_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
