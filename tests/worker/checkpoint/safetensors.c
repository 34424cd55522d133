#include "tests/common/unit.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "tests/common/scratch.h"
#include "worker/checkpoint/safetensors.h"

#define ONE_FLOAT(name) "{'" name "': {'dtype': 'F32', 'shape': [1], 'data_offsets': [0, 4]}}"

/* Writes JSON that uses ' for ", at an offset. */
static void write_json(const char *path, int offset, const char *json)
{
    char text[1024];
    snprintf(text, sizeof text, "%s", json);
    for (char *c = text; (c = strchr(c, '\''));)
        *c = '"';
    unlink(path);
    scratch_patch(path, offset, text, strlen(text));
}

static void write_file(const char *path, const char *header, const void *data, size_t size)
{
    int64_t length = (int64_t)strlen(header);
    write_json(path, 8, header);
    scratch_patch(path, 0, &length, 8);
    scratch_patch(path, 8 + length, data, size);
}

static struct pt_safetensors *open_files(const char *path)
{
    struct pt_safetensors *files;
    struct pt_error error;
    if (pt_safetensors_open(path, &files, &error))
        fail_msg("%s", error.message);
    return files;
}

static struct pt_safetensors *open_output(const struct pt_stored_tensor *tensors, int count,
                                          bool create)
{
    struct pt_safetensors *files;
    struct pt_error error;
    if (pt_safetensors_open_output("out", tensors, count, create, &files, &error))
        fail_msg("%s", error.message);
    return files;
}

static void close_files(struct pt_safetensors *files)
{
    struct pt_error error;
    assert_int_equal(pt_safetensors_close(files, &error), 0);
}

static void read_box(struct pt_safetensors *files, const char *name, struct pt_stored_box box,
                     float *values)
{
    struct pt_error error;
    int index = pt_safetensors_find(files, name);
    assert_true(index >= 0);
    if (pt_safetensors_read(files, index, &box, values, &error))
        fail_msg("%s", error.message);
}

static void write_box(struct pt_safetensors *files, int index, struct pt_stored_box box,
                      const float *values)
{
    struct pt_error error;
    if (pt_safetensors_write(files, index, &box, values, &error))
        fail_msg("%s", error.message);
}

static void assert_refused(const char *path, const char *part)
{
    struct pt_safetensors *files;
    struct pt_error error;
    if (!pt_safetensors_open(path, &files, &error))
        fail_msg("accepted, instead of \"%s\"", part);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, part);
}

static void writers_fill_one_file(void **state)
{
    (void)state;
    const struct pt_stored_tensor tensors[] = {{"z \"matrix\"", 2, 3, 2, 0, false},
                                               {"bias", 1, 2, 1, 0, false}};
    struct pt_safetensors *first = open_output(tensors, 2, true);
    struct pt_safetensors *second = open_output(tensors, 2, false);
    write_box(first, 0, (struct pt_stored_box){0, 2, 0, 2}, (float[]){1, 2, 4, 5});
    write_box(second, 0, (struct pt_stored_box){0, 2, 2, 1}, (float[]){3, 6});
    write_box(second, 1, (struct pt_stored_box){0, 1, 0, 2}, (float[]){7, 8});
    close_files(first);
    close_files(second);

    struct pt_error error;
    assert_int_equal(pt_safetensors_open_output("out", tensors, 1, false, &second, &error), -1);
    assert_contains(error.message, "not the file that this job created");

    float values[8];
    struct pt_safetensors *files = open_files("out");
    assert_int_equal(pt_safetensors_count(files), 2);
    assert_int_equal(pt_safetensors_tensor(files, 1)->dimensions, 1);
    assert_int_equal(pt_safetensors_find(files, "absent"), -1);
    read_box(files, tensors[0].name, (struct pt_stored_box){0, 2, 0, 3}, values);
    read_box(files, "bias", (struct pt_stored_box){0, 1, 0, 2}, values + 6);
    for (int i = 0; i < 8; i++)
        assert_true(values[i] == (float)(i + 1));
    struct pt_stored_box beyond = {1, 2, 0, 3};
    assert_int_equal(pt_safetensors_read(files, 0, &beyond, values, &error), -1);
    assert_contains(error.message, "is 2 x 3 and has no box of 2 x 3 at (1, 0)");
    close_files(files);
}

static void many_tensors_reach_past_4_gib(void **state)
{
    (void)state;
    enum { COUNT = 30000, COLS = 40000 };
    struct pt_stored_tensor *tensors = test_calloc(COUNT, sizeof *tensors);
    char(*names)[24] = test_calloc(COUNT, sizeof *names);
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "expert.%d", i);
        tensors[i] = (struct pt_stored_tensor){names[i], 1, COLS, 1, 0, false};
    }
    struct pt_stored_box corner = {0, 1, COLS - 1, 1};
    struct pt_safetensors *files = open_output(tensors, COUNT, true);
    write_box(files, COUNT - 1, corner, (float[]){9});
    close_files(files);

    files = open_files("out");
    for (int i = 0; i < COUNT; i++)
        assert_string_equal(
            pt_safetensors_tensor(files, pt_safetensors_find(files, names[i]))->name, names[i]);
    float value = 0;
    read_box(files, names[COUNT - 1], corner, &value);
    assert_true(value == 9);
    close_files(files);
    test_free(names);
    test_free(tensors);
}

static void narrow_types_widen_and_others_wait_to_be_read(void **state)
{
    (void)state;
    const uint16_t data[] = {0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00, 0x7e00, /* F16 */
                             0x3f80, 0x4000, 0x4040, 0x4080, 0x40a0, 0xc0c0, /* BF16 */
                             0x0101};
    write_file("types",
               "{'half': {'dtype': 'F16', 'shape': [6], 'data_offsets': [0, 12]},"
               " 'brain': {'dtype': 'BF16', 'shape': [1, 2, 3], 'data_offsets': [12, 24]},"
               " 'none': {'dtype': 'F32', 'shape': [0, 5], 'data_offsets': [12, 12]},"
               " 'mask': {'dtype': 'BOOL', 'shape': [1, 1, 1, 2], 'data_offsets': [24, 26]}}",
               data, sizeof data);
    struct pt_safetensors *files = open_files("types");
    float v[6];
    read_box(files, "half", (struct pt_stored_box){0, 1, 0, 6}, v);
    assert_true(v[0] == 1 && v[1] == -2.5F && v[2] == 0x1p-24F && v[3] == 65504);
    assert_true(v[4] == -INFINITY && isnan(v[5]));
    read_box(files, "brain", (struct pt_stored_box){0, 2, 1, 2}, v);
    assert_true(v[0] == 2 && v[1] == 3 && v[2] == 5 && v[3] == -6);

    struct pt_error error;
    struct pt_stored_box box = {0, 1, 0, 1};
    assert_int_equal(
        pt_safetensors_read(files, pt_safetensors_find(files, "mask"), &box, v, &error), -1);
    assert_contains(error.message, "tensor mask has type BOOL");
    close_files(files);
}

static void shards_from_transformers_are_read(void **state)
{
    (void)state;
    char path[PATH_MAX];
    struct pt_safetensors *files = open_files(source_path(path, "tests/fixtures/llama"));
    assert_int_equal(pt_safetensors_count(files), 21);
    const struct pt_stored_tensor *head =
        pt_safetensors_tensor(files, pt_safetensors_find(files, "lm_head.weight"));
    assert_true(head->rows == 131 && head->cols == 32 && head->dimensions == 2);
    float norm[32], sum = 0;
    read_box(files, "model.norm.weight", (struct pt_stored_box){0, 1, 0, 32}, norm);
    for (int i = 0; i < 32; i++)
        sum += norm[i];
    assert_float_equal(sum / 32, 1, 0.15); /* drawn from N(1, 0.2) */
    close_files(files);
}

static void damaged_headers_are_refused(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"{'a': {'dtype': 'F32', 'shape': [2], 'data_offsets': [0, 8]}}", "is truncated"},
        {"{'a': {'dtype': 'F32', 'shape': [2], 'data_offsets': [0, 4]}}", "not match its shape"},
        {"{'a': {'dtype': 'F32', 'shape': [-1], 'data_offsets': [0, 4]}}", "invalid shape"},
        {"{'a': {'dtype': 'F32', 'shape': [4294967296, 4294967296], 'data_offsets': [0, 0]}}",
         "invalid shape"},
        {"{'a': {'dtype': 'U8', 'shape': [4], 'data_offsets': [4, 0]}}", "invalid data_offsets"},
        {"{'a': {'dtype': 'U8', 'shape': [4], 'data_offsets': [0, 4]},"
         " 'b': {'dtype': 'U8', 'shape': [2], 'data_offsets': [2, 4]}}",
         "overlap"},
        {"{'a': 1}", "tensor a has no dtype"},
        {"{'a': 1, 'a': 1}", "duplicate"},
        {"{'a': ", "damaged header"},
        {"{}", "is damaged"},
        {"<html>", "not a safetensors file"},
        {"{'__metadata__': {'pentad_format': '2'}}", "upgrade pentad"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        write_file("bad", cases[i][0], "four", 4);
        assert_refused("bad", cases[i][1]);
    }
}

static void a_file_cut_anywhere_is_truncated(void **state)
{
    (void)state;
    write_file("cut", ONE_FLOAT("a"), "four", 4);
    for (off_t size = 8 + sizeof ONE_FLOAT("a") + 2; size >= 0; size--) {
        assert_int_equal(truncate("cut", size), 0);
        assert_refused("cut", "cut is truncated");
    }
}

static void incomplete_directories_are_explained(void **state)
{
    (void)state;
    assert_int_equal(mkdir("model", 0700), 0);
    assert_refused("model", "start from scratch");
    scratch_write_text("model/pytorch_model.bin", "PK");
    assert_refused("model", "has pytorch_model.bin but no safetensors");

    write_file("outside", ONE_FLOAT("a"), "four", 4);
    write_file("model/one", ONE_FLOAT("a"), "four", 4);
    assert_int_equal(symlink("../outside", "model/link"), 0);
    scratch_write_text("model/pointer", "version https://git-lfs.github.com/spec/v1\nsize 9\n");
    const char *cases[][2] = {
        {"{'weight_map': {'a': 'one', 'b': 'two'}}", "lacks the shard two"},
        {"{'weight_map': {'a': 'one', 'b': 'one'}}", "model/one lacks tensor b"},
        {"{'weight_map': {'a': 'one', 'b': 'link'}}", "tensor a appears twice"},
        {"{'weight_map': {'a': 'pointer'}}", "git lfs pull"},
        {"{'weight_map': {'a': '../outside'}}", "in the same directory"},
        {"{'weight_map': {'a': 7}}", "in the same directory"},
        {"{}", "no weight_map"},
        {"{'weight_map': {", "line 1"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        write_json("model/model.safetensors.index.json", 0, cases[i][0]);
        assert_refused("model", cases[i][1]);
    }
    write_json("model/model.safetensors.index.json", 0, "{'weight_map': {'a': 'link'}}");
    close_files(open_files("model"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writers_fill_one_file),
        cmocka_unit_test(many_tensors_reach_past_4_gib),
        cmocka_unit_test(narrow_types_widen_and_others_wait_to_be_read),
        cmocka_unit_test(shards_from_transformers_are_read),
        cmocka_unit_test(damaged_headers_are_refused),
        cmocka_unit_test(a_file_cut_anywhere_is_truncated),
        cmocka_unit_test(incomplete_directories_are_explained),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
