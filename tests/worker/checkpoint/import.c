#include "tests/common/unit.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "tests/common/scratch.h"
#include "tests/model/configs.h"
#include "worker/checkpoint/import.h"

static uint64_t digest(const char *directory, int parts)
{
    struct pt_model model = read_path(directory);
    struct pt_import import;
    struct pt_error error;
    uint64_t total = 0, sum;
    assert_int_equal(pt_import_open(&import, &model, directory, &error), 0);
    for (int part = 0; part < parts; part++) {
        assert_int_equal(pt_import_digest(&import, part, parts, &sum, &error), 0);
        total += sum;
    }
    pt_import_close(&import);
    return total;
}

static uint64_t stamp(const char *directory)
{
    struct pt_model model = read_path(directory);
    struct pt_import import;
    struct pt_error error;
    assert_int_equal(pt_import_open(&import, &model, directory, &error), 0);
    uint64_t result = pt_import_stamp(&import);
    pt_import_close(&import);
    return result;
}

/* Returns its size. */
static int64_t copy_fixture_file(const char *from, const char *to)
{
    char path[PATH_MAX];
    struct pt_file file;
    struct pt_error error;
    void *bytes;
    assert_int_equal(pt_file_open(source_path(path, from), 0, &file, &error), 0);
    assert_int_equal(pt_file_read_all(&file, INT_MAX, &bytes, &error), 0);
    int64_t size = file.size;
    scratch_write(to, bytes, size);
    free(bytes);
    pt_file_close(&file);
    return size;
}

static void the_digest_depends_on_the_weights_alone(void **state)
{
    (void)state;
    char path[PATH_MAX];
    uint64_t whole = digest(source_path(path, "tests/fixtures/mixtral"), 1);
    const int parts[] = {2, 7, 1000};
    for (int i = 0; i < PT_COUNT(parts); i++)
        assert_int_equal(digest(path, parts[i]), whole);
    assert_int_equal(digest(source_path(path, "tests/fixtures/mixtral-fused"), 3), whole);
}

static void one_changed_weight_changes_the_digest(void **state)
{
    (void)state;
    char path[PATH_MAX];
    source_path(path, "tests/fixtures/gpt2");
    copy_fixture_file("tests/fixtures/gpt2/config.json", "config.json");
    int64_t size = copy_fixture_file("tests/fixtures/gpt2/model.safetensors", "model.safetensors");
    assert_int_equal(digest(".", 1), digest(path, 1));
    assert_int_equal(stamp("."), stamp("."));
    assert_int_not_equal(stamp("."), stamp(path));
    scratch_patch("model.safetensors", size - 1, "\x11", 1);
    assert_int_not_equal(digest(".", 1), digest(path, 1));
}

static bool has_own_head(const char *fixture)
{
    char path[PATH_MAX];
    struct pt_model model = read_path(source_path(path, fixture));
    struct pt_error error;
    bool own;
    model.tied = true;
    assert_int_equal(pt_import_has_own_head(&model, path, &own, &error), 0);
    return own;
}

static void a_head_that_is_not_the_embedding_is_noticed(void **state)
{
    (void)state;
    assert_true(has_own_head("tests/fixtures/llama"));
    assert_false(has_own_head("tests/fixtures/llama-tied"));
}

struct twins {
    struct pt_import quantized, plain;
};

/* Boxes that start and end inside blocks, and inside MXFP4's bytes. */
static int compare_boxes(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct twins *twins = context;
    for (int64_t first = 0; first < 40; first += 3) {
        struct pt_segment piece = {.tensor = tensor,
                                   .first_row = first % tensor.shape.rows,
                                   .first_col = first % tensor.shape.cols};
        piece.rows = pt_min(first + 1, tensor.shape.rows - piece.first_row);
        piece.cols = pt_min(40 - first / 2, tensor.shape.cols - piece.first_col);
        float got[40 * 40], expected[40 * 40];
        assert_int_equal(pt_imported_weights(&twins->quantized, &piece, got, error), 0);
        assert_int_equal(pt_imported_weights(&twins->plain, &piece, expected, error), 0);
        assert_memory_equal(got, expected, piece.rows * piece.cols * sizeof *got);
    }
    return 0;
}

static void any_box_of_quantised_weights_is_what_pytorch_makes_of_it(void **state)
{
    (void)state;
    static const char *const fixtures[][2] = {
        {"tests/fixtures/deepseek-v3-fp8", "tests/fixtures/deepseek-v3-fp8/widened"},
        {"tests/fixtures/qwen3-moe-fp8", "tests/fixtures/qwen3-moe-fp8/widened"},
        {"tests/fixtures/gpt-oss-mxfp4", "tests/fixtures/gpt-oss-mxfp4/widened"},
    };
    for (int i = 0; i < PT_COUNT(fixtures); i++) {
        char quantized[PATH_MAX], plain[PATH_MAX];
        struct pt_model model = read_path(source_path(quantized, fixtures[i][0]));
        struct twins twins;
        struct pt_error error;
        source_path(plain, fixtures[i][1]);
        assert_int_equal(pt_import_open(&twins.quantized, &model, quantized, &error), 0);
        assert_int_equal(pt_import_open(&twins.plain, &model, plain, &error), 0);
        assert_non_null(twins.quantized.widened);
        assert_null(twins.plain.widened);
        assert_int_equal(pt_canonical_each(&model, compare_boxes, &twins, &error), 0);
        pt_import_close(&twins.quantized);
        pt_import_close(&twins.plain);
        assert_int_equal(digest(quantized, 3), digest(plain, 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_digest_depends_on_the_weights_alone),
        cmocka_unit_test(one_changed_weight_changes_the_digest),
        cmocka_unit_test(a_head_that_is_not_the_embedding_is_noticed),
        cmocka_unit_test(any_box_of_quantised_weights_is_what_pytorch_makes_of_it),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
