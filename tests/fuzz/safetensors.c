/*
 * A Hugging Face directory. The parts are config.json, the index, model.safetensors, and the shards
 * a and b. A part that starts with a line of JSON gets its length put before it. A box of a tensor
 * must hold what the whole has there.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "worker/checkpoint/import.h"

enum { MOST_ELEMENTS = 1 << 16 };

static void write_weights(const char *name, struct fuzz_part part)
{
    if (part.size == 0 || part.data[0] != '{') {
        fuzz_part_file(name, part);
        return;
    }
    struct fuzz_part header = fuzz_take_until(&part, "\n");
    uint64_t length = header.size;
    size_t size = sizeof length + header.size + part.size;
    uint8_t *file = malloc(size);
    FUZZ_REQUIRE(file);
    memcpy(file, &length, sizeof length);
    memcpy(mempcpy(file + sizeof length, header.data, header.size), part.data, part.size);
    fuzz_file(name, file, size);
    free(file);
}

/* NULL for a type that we do not read, the one fault that opening lets pass. */
static float *read_box(struct pt_safetensors *files, int index, struct pt_stored_box box)
{
    struct pt_error error;
    float *values = malloc(pt_max(box.rows * box.cols, 1) * sizeof *values);
    FUZZ_REQUIRE(values);
    if (!pt_safetensors_read(files, index, &box, values, &error))
        return values;
    fuzz_check_refusal(&error);
    FUZZ_REQUIRE(error.status == PT_BAD_INPUT && strstr(error.message, "tensor"));
    free(values);
    return NULL;
}

static void check_tensor(struct pt_safetensors *files, int index)
{
    const struct pt_stored_tensor *tensor = pt_safetensors_tensor(files, index);
    int64_t rows = tensor->rows, cols = tensor->cols;
    FUZZ_REQUIRE(pt_safetensors_find(files, tensor->name) == index && rows >= 0 && cols >= 0);
    if (rows * cols > MOST_ELEMENTS)
        return;
    struct pt_stored_box box = {rows / 2, rows - rows / 2, cols / 2, cols - cols / 2};
    float *whole = read_box(files, index, (struct pt_stored_box){0, rows, 0, cols});
    float *corner = read_box(files, index, box);
    FUZZ_REQUIRE(!whole == !corner);
    for (int64_t row = 0; whole && cols && row < box.rows; row++)
        FUZZ_REQUIRE(!memcmp((char *)(corner + row * box.cols),
                             (char *)(whole + (box.first_row + row) * cols + box.first_col),
                             box.cols * sizeof *whole));
    free(whole);
    free(corner);
}

static int import_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct pt_import *import = context;
    struct pt_shape shape = tensor.shape;
    struct pt_segment all = {.tensor = tensor, .rows = shape.rows, .cols = shape.cols};
    if (shape.rows * shape.cols > MOST_ELEMENTS)
        return 0;
    float *values = malloc(shape.rows * shape.cols * sizeof *values);
    FUZZ_REQUIRE(values);
    int status = pt_imported_weights(import, &all, values, error);
    FUZZ_REQUIRE(!status || strstr(error->message, "has type"));
    free(values);
    return status;
}

static void check_import(void)
{
    struct pt_error error;
    struct pt_model model;
    struct pt_import import = {0};
    if (pt_model_read(".", &model, &error) || pt_import_open(&import, &model, ".", &error) ||
        pt_canonical_each(&model, import_tensor, &import, &error))
        fuzz_check_refusal(&error);
    pt_import_close(&import);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_part rest = {data, size};
    fuzz_part_file("config.json", fuzz_take(&rest));
    fuzz_part_file("model.safetensors.index.json", fuzz_take(&rest));
    write_weights("model.safetensors", fuzz_take(&rest));
    write_weights("a", fuzz_take(&rest));
    write_weights("b", fuzz_take(&rest));

    struct pt_error error;
    struct pt_safetensors *files;
    if (pt_safetensors_open(".", &files, &error)) {
        fuzz_check_refusal(&error);
        return 0;
    }
    for (int i = 0; i < pt_safetensors_count(files); i++)
        check_tensor(files, i);
    FUZZ_REQUIRE(!pt_safetensors_close(files, &error));
    check_import();
    return 0;
}
