/* Files that change under an open data set. */
#include "tests/common/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/common/scratch.h"
#include "tests/worker/data/corpus.h"

enum { TOKENS = 20001, HEADER_BYTES = 1024, UNPROBED = 5000 };

#define VERIFIED ((struct pt_dataset_options){.verified_bytes = 1 << 20})

static void set_date(const char *path, time_t date)
{
    const struct timespec times[2] = {{.tv_sec = date}, {.tv_sec = date}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}

static struct pt_dataset *open_fresh(struct pt_dataset_options options)
{
    corpus_write("a.bin", 0, TOKENS);
    set_date("a.bin", 1000);
    return corpus_open("a.bin", options);
}

static void change_token(const char *path, int position)
{
    scratch_patch(path, HEADER_BYTES + 4 * position, (int32_t[]){7}, 4);
}

/* Each time, and not only the first. Closes the data set. */
static void assert_stops(struct pt_dataset *dataset, int position, const char *part)
{
    for (int i = 0; i < 2; i++) {
        struct pt_error error;
        assert_int_equal(pt_dataset_read(dataset, position / SEQ, (int32_t[SEQ + 1]){0}, &error),
                         -1);
        assert_int_equal(error.status, PT_BAD_INPUT);
        assert_contains(error.message, part);
    }
    pt_dataset_close(dataset);
}

static void every_kind_of_change_is_refused(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        struct pt_dataset_options options = i ? VERIFIED : IN_ORDER;
        struct pt_dataset *dataset = open_fresh(options);
        change_token("a.bin", UNPROBED);
        assert_stops(dataset, UNPROBED, "a.bin was rewritten");

        dataset = open_fresh(options);
        change_token("a.bin", i ? UNPROBED : 1);
        set_date("a.bin", 1000);
        assert_stops(dataset, 0, "a.bin was rewritten during");

        dataset = open_fresh(options);
        corpus_write("b.bin", 1, TOKENS);
        assert_int_equal(rename("b.bin", "a.bin"), 0);
        assert_stops(dataset, 0, "a.bin was replaced");

        dataset = open_fresh(options);
        assert_int_equal(truncate("a.bin", 6), 0);
        assert_stops(dataset, 0, "a.bin has 6 bytes, but had 81028 at the start");

        dataset = open_fresh(options);
        assert_int_equal(unlink("a.bin"), 0);
        assert_stops(dataset, 0, "a.bin was deleted");
    }
}

static void a_touch_or_a_new_mode_is_no_change(void **state)
{
    (void)state;
    struct pt_dataset *dataset = open_fresh(VERIFIED);
    set_date("a.bin", 2000);
    assert_int_equal(corpus_start_of(dataset, 1), SEQ);
    pt_dataset_close(dataset);

    dataset = open_fresh(IN_ORDER);
    assert_int_equal(chmod("a.bin", 0600), 0);
    assert_int_equal(link("a.bin", "linked"), 0);
    assert_int_equal(corpus_start_of(dataset, 1), SEQ);
    pt_dataset_close(dataset);
}

/* There are more shards than stay open, and reading them in order closes the first ones. */
static void closed_shards_follow_their_directory_and_are_checked_too(void **state)
{
    (void)state;
    enum { SHARDS = PT_OPEN_SHARDS + 4, EACH = 2 * SEQ };
    assert_int_equal(mkdir("old", 0777), 0);
    for (int i = 0; i < SHARDS; i++) {
        char path[32];
        snprintf(path, sizeof path, "old/%d.bin", i);
        corpus_write(path, i * EACH, EACH);
    }
    struct pt_dataset *dataset = corpus_open("old", VERIFIED);
    assert_int_equal(rename("old", "new"), 0);
    for (int i = 0; i < 2 * SHARDS - 1; i++)
        assert_int_equal(corpus_start_of(dataset, i), i * SEQ);
    change_token("new/0.bin", 1);
    assert_int_equal(unlink("new/1.bin"), 0);
    assert_stops(pt_dataset_retain(dataset), 0, "new/0.bin was rewritten");
    assert_stops(dataset, EACH, "1.bin was deleted");
}

static void an_index_that_changes_is_refused(void **state)
{
    (void)state;
    scratch_write("d.bin", "abcdefghi", 9);
    scratch_write("d.idx", "MMIDIDX\0\0\1\0\0\0\0\0\0\0\1", 18);
    scratch_patch("d.idx", 18, (int64_t[]){2, 3, 2 | (int64_t)7 << 32, 0, 2, 0, 1, 2}, 64);
    struct pt_dataset *dataset = corpus_open("d", (struct pt_dataset_options){.documents = true});
    int32_t positions[SEQ];
    struct pt_error error;
    assert_int_equal(pt_dataset_read_positions(dataset, 0, positions, &error), 0);
    scratch_patch("d.idx", 50, (int64_t[]){3}, 8);
    assert_int_equal(pt_dataset_read_positions(dataset, 0, positions, &error), -1);
    assert_contains(error.message, "d.idx was rewritten");
    pt_dataset_close(dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_change_is_refused),
        cmocka_unit_test(a_touch_or_a_new_mode_is_no_change),
        cmocka_unit_test(closed_shards_follow_their_directory_and_are_checked_too),
        cmocka_unit_test(an_index_that_changes_is_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
