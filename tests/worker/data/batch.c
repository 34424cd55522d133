#include "tests/common/unit.h"

#include "common/arithmetic.h"
#include "model/memory.h"
#include "tests/worker/host_engine.h"
#include "worker/data/batch.h"
#include "worker/parallel/ring_attention.h"

enum { SEQ = 60, MBS = 2, MICRO_BATCHES = 2, BATCH = 8, LENGTH = SEQ / 3, TOKENS = MBS * LENGTH };

static void check_micro_batch(const struct pt_shard *shard, struct pt_dataset *dataset,
                              int64_t first, int32_t rows[PT_BATCH_ROWS][TOKENS])
{
    const int32_t *ids = rows[PT_BATCH_IDS], *order = rows[PT_BATCH_ORDER];
    for (int row = 0; row < TOKENS; row++) {
        int32_t sample[SEQ + 1];
        struct pt_error error;
        assert_int_equal(pt_dataset_read(dataset, first + row / LENGTH, sample, &error), 0);
        int position = pt_context_position(shard, row % LENGTH);
        assert_int_equal(ids[row], sample[position]);
        assert_int_equal(rows[PT_BATCH_TARGETS][row], sample[position + 1]);
        assert_in_range(order[row], 0, TOKENS - 1);
        if (row > 0)
            assert_true((int64_t)ids[order[row - 1]] * TOKENS + order[row - 1] <
                        (int64_t)ids[order[row]] * TOKENS + order[row]);
    }
}

/* The second of two replicas, and of three context ranks. */
static void check_vocabulary(int vocabulary)
{
    const struct pt_dataset_options options = {.seq = SEQ, .vocabulary = vocabulary};
    const struct pt_shard shard = {.job = {.model = {.vocabulary = vocabulary},
                                           .seq = SEQ,
                                           .batch = BATCH,
                                           .mbs = MBS,
                                           .degrees = {.cp = 3}},
                                   .at = {.cp = 1},
                                   .first_stage = true,
                                   .first_micro_batch = MICRO_BATCHES,
                                   .micro_batches = MICRO_BATCHES,
                                   .length = LENGTH,
                                   .tokens = TOKENS};
    int32_t rows[MICRO_BATCHES][PT_BATCH_ROWS][TOKENS];
    struct pt_tensor device =
        pt_tensor_at(rows, PT_INT32, (int64_t)MICRO_BATCHES * PT_BATCH_ROWS, TOKENS);
    struct pt_dataset *dataset, *twin;
    struct pt_batcher batcher;
    struct pt_error error;
    assert_int_equal(pt_dataset_open(&options, &dataset, &error), 0);
    assert_int_equal(pt_dataset_open(&options, &twin, &error), 0);
    assert_int_equal(pt_batcher_open(&batcher, &shard, dataset, device, &error), 0);
    const int64_t firsts[] = {0, 8, 16, 24, 0, 0, 8, 1001, 1009};
    for (int i = 0; i < PT_COUNT(firsts); i++) {
        assert_int_equal(pt_batcher_load(&batcher, host_engine(), firsts[i], &error), 0);
        for (int64_t j = 0; j < MICRO_BATCHES; j++)
            check_micro_batch(&shard, twin, firsts[i] + (MICRO_BATCHES + j) * MBS, rows[j]);
    }
    pt_batcher_close(&batcher);
    pt_dataset_close(dataset);
    pt_dataset_close(twin);
}

static void any_batch_may_follow_any_other_and_is_sorted_stably(void **state)
{
    (void)state;
    const int vocabularies[] = {1, 7, 513, 262144, 300000, INT32_MAX};
    for (int i = 0; i < PT_COUNT(vocabularies); i++)
        check_vocabulary(vocabularies[i]);
}

/* Returns its documents, as pt_attention_mask counts them. */
static int check_positions(const struct pt_shard *shard, struct pt_dataset *dataset, int64_t first,
                           const int32_t *positions)
{
    int documents = 0;
    for (int row = 0; row < TOKENS; row++) {
        int32_t sample[SEQ];
        struct pt_error error;
        assert_int_equal(pt_dataset_read_positions(dataset, first + row / LENGTH, sample, &error),
                         0);
        assert_int_equal(positions[row], sample[pt_context_position(shard, row % LENGTH)]);
        documents += row % LENGTH == 0 || positions[row] == 0;
    }
    return documents;
}

/* The counts must be those of the loaded batch, while the thread is already reading the next. */
static void a_middle_stage_gets_positions_and_counts_their_documents(void **state)
{
    (void)state;
    const struct pt_dataset_options options = {.seq = SEQ, .documents = true};
    const struct pt_shard shard = {.job = {.seq = SEQ,
                                           .batch = BATCH,
                                           .mbs = MBS,
                                           .degrees = {.cp = 3},
                                           .document_mask = true},
                                   .at = {.cp = 1},
                                   .micro_batches = MICRO_BATCHES,
                                   .length = LENGTH,
                                   .tokens = TOKENS};
    int32_t rows[MICRO_BATCHES][PT_BATCH_POSITIONS + 1][TOKENS];
    struct pt_tensor device =
        pt_tensor_at(rows, PT_INT32, (int64_t)MICRO_BATCHES * pt_batch_rows(&shard.job), TOKENS);
    struct pt_dataset *dataset, *twin;
    struct pt_batcher batcher;
    struct pt_error error;
    int most = 0;
    assert_int_equal(pt_dataset_open(&options, &dataset, &error), 0);
    assert_int_equal(pt_dataset_open(&options, &twin, &error), 0);
    assert_int_equal(pt_batcher_open(&batcher, &shard, dataset, device, &error), 0);
    for (int first = 0; first < 10 * BATCH; first += BATCH) {
        assert_int_equal(pt_batcher_load(&batcher, host_engine(), first, &error), 0);
        for (int i = 0; i < MICRO_BATCHES; i++) {
            int documents =
                check_positions(&shard, twin, first + i * MBS, rows[i][PT_BATCH_POSITIONS]);
            assert_int_equal(batcher.documents[i], documents);
            most = (int)pt_max(most, documents);
        }
    }
    assert_true(most > MBS);
    pt_batcher_close(&batcher);
    pt_dataset_close(dataset);
    pt_dataset_close(twin);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_batch_may_follow_any_other_and_is_sorted_stably),
        cmocka_unit_test(a_middle_stage_gets_positions_and_counts_their_documents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
