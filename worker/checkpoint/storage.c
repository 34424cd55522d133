#include "worker/checkpoint/storage.h"

#include <stdlib.h>

#include "common/arithmetic.h"

static struct pt_stored_box box_of(const struct pt_storage *storage, const struct pt_segment *piece)
{
    int64_t first_output = storage->first_output + piece->first_row;
    if (storage->transposed)
        return (struct pt_stored_box){storage->first_input + piece->first_col, piece->cols,
                                      first_output, piece->rows};
    return (struct pt_stored_box){first_output, piece->rows, piece->first_col, piece->cols};
}

/* In strips, so that the lines of the cache that one row of `to` reads serve the next rows too. */
static void transpose(float *to, const float *from, int64_t rows, int64_t cols)
{
    enum { STRIP = 32 };
    for (int64_t first = 0; first < rows; first += STRIP) {
        int64_t end = pt_min(first + STRIP, rows);
        for (int64_t col = 0; col < cols; col++)
            for (int64_t row = first; row < end; row++)
                to[col * rows + row] = from[row * cols + col];
    }
}

int pt_storage_read(const struct pt_saved_weight *weight, const struct pt_segment *piece,
                    float *values, struct pt_error *error)
{
    struct pt_stored_box box = box_of(&weight->storage, piece);
    if (!weight->storage.transposed)
        return pt_saved_weight_read(weight, &box, values, error);
    float *stored = malloc(box.rows * box.cols * sizeof *stored);
    if (!stored)
        return pt_out_of_memory(error);
    int status = pt_saved_weight_read(weight, &box, stored, error);
    if (!status)
        transpose(values, stored, box.rows, box.cols);
    free(stored);
    return status;
}

int pt_storage_write(struct pt_safetensors *files, int index, const struct pt_storage *storage,
                     const struct pt_segment *piece, const float *values, struct pt_error *error)
{
    struct pt_stored_box box = box_of(storage, piece);
    if (!storage->transposed)
        return pt_safetensors_write(files, index, &box, values, error);
    float *stored = malloc(box.rows * box.cols * sizeof *stored);
    if (!stored)
        return pt_out_of_memory(error);
    transpose(stored, values, piece->rows, piece->cols);
    int status = pt_safetensors_write(files, index, &box, stored, error);
    free(stored);
    return status;
}
