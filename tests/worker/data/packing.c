#include "worker/data/packing.h"

#include "common/arithmetic.h"
#include "tests/common/unit.h"

enum { COUNT = 5000, SEQ = 200 };

static struct pt_conversation conversations[COUNT];

static void each_conversation_is_packed_once_under_any_key(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT; i++)
        conversations[i] = (struct pt_conversation){2 + (int32_t)(pt_mix64(i) % 220), i % 50};
    struct pt_packing packing;
    struct pt_error error;
    assert_int_equal(pt_packing_make(&packing, conversations, COUNT, SEQ, &error), 0);
    int64_t moved = 0, tokens = 0;
    for (uint64_t key = 0; key < 3; key++) {
        char *seen = test_calloc(packing.starts[COUNT], 1);
        for (int sample = 0; sample < packing.samples; sample++) {
            struct pt_packed one, unshuffled;
            int used = 0;
            for (int i = 0; pt_packing_get(&packing, sample, i, key, &one); i++) {
                pt_packing_get(&packing, sample, i, 0, &unshuffled);
                moved += one.start != unshuffled.start;
                seen[one.start]++;
                used += one.length;
            }
            assert_in_range(used, 1, SEQ);
            tokens += used;
        }
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(seen[packing.starts[i]], conversations[i].trained > 0);
        test_free(seen);
    }
    assert_true(moved > COUNT);
    assert_true((double)tokens > 0.97 * 3 * SEQ * packing.samples);
    pt_packing_free(&packing);
}

static void unshuffled_samples_follow_their_first_conversations(void **state)
{
    (void)state;
    const struct pt_conversation few[] = {{3, 1}, {9, 1}, {4, 1}, {7, 1}, {6, 1}};
    const int32_t lengths[][3] = {{3, 7}, {9}, {4, 6}};
    struct pt_packing packing;
    struct pt_error error;
    assert_int_equal(pt_packing_make(&packing, few, PT_COUNT(few), 10, &error), 0);
    assert_int_equal(packing.samples, PT_COUNT(lengths));
    for (int sample = 0; sample < packing.samples; sample++)
        for (int i = 0; i < 3; i++) {
            struct pt_packed one = {0};
            pt_packing_get(&packing, sample, i, 0, &one);
            assert_int_equal(one.length, lengths[sample][i]);
        }
    pt_packing_free(&packing);
}

/* For `count` conversations of one length but for the first. */
static int default_seq(int32_t count, int32_t first, int32_t others, int most)
{
    struct pt_error error;
    int seq;
    for (int i = 0; i < count; i++)
        conversations[i] = (struct pt_conversation){i ? others : first, 1};
    assert_int_equal(pt_packing_choose_seq(conversations, count, most, &seq, &error), 0);
    return seq;
}

static void the_default_seq_suits_the_lengths(void **state)
{
    (void)state;
    assert_int_equal(default_seq(1, 5, 0, 8192), 64);
    assert_int_equal(default_seq(10, 9000, 50, 32768), 9024);
    assert_int_equal(default_seq(10, 9000, 50, 1000), 1000);
    assert_int_equal(default_seq(COUNT, 90000, 50, 131072), 4096);
    assert_int_equal(default_seq(COUNT, 80, 80, 8192), 320);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_conversation_is_packed_once_under_any_key),
        cmocka_unit_test(unshuffled_samples_follow_their_first_conversations),
        cmocka_unit_test(the_default_seq_suits_the_lengths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
