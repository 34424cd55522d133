#include "worker/optim/staging.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

/* Elements moved at a time, so that the host's memory does not grow with the model. */
enum { WINDOW = 1 << 22 };

struct window {
    struct pt_extent extent;
    float *flat;   /* as on the device */
    float *packed; /* one piece, without padding */
    bool inward;
};

static void copy_rows(const struct window *window, const struct pt_segment *piece)
{
    for (int64_t row = 0; row < piece->rows; row++) {
        float *flat = window->flat + (piece->offset - window->extent.first) + row * piece->stride;
        float *packed = window->packed + row * piece->cols;
        memcpy(window->inward ? flat : packed, window->inward ? packed : flat,
               piece->cols * sizeof(float));
    }
}

static int visit_pieces(const struct pt_staging *staging, const struct window *window,
                        struct pt_error *error)
{
    struct pt_span segments = staging->bucket->segments;
    for (int i = segments.first; i < segments.first + segments.count; i++) {
        struct pt_segment pieces[3];
        int count = pt_segment_clip(&staging->parameters->segments[i], window->extent, pieces);
        for (const struct pt_segment *piece = pieces; piece < pieces + count; piece++) {
            if (!window->inward)
                copy_rows(window, piece);
            if (staging->visit(staging->context, piece, window->packed, error))
                return -1;
            if (window->inward)
                copy_rows(window, piece);
        }
    }
    return 0;
}

static int move_window(const struct pt_staging *staging, const struct window *window,
                       struct pt_error *error)
{
    struct pt_tensor device = pt_cols(staging->tensor, window->extent.first - staging->extent.first,
                                      window->extent.count);
    if (!window->inward)
        return pt_engine_fetch(staging->engine, window->flat, device, error)
                   ? -1
                   : visit_pieces(staging, window, error);
    memset(window->flat, 0, device.cols * sizeof *window->flat);
    if (visit_pieces(staging, window, error))
        return -1;
    pt_dtype_narrow(device.type, window->flat, device.cols);
    pt_engine_upload(staging->engine, device, window->flat);
    return 0;
}

/*
 * Where the row that holds `offset` starts. A part of a row is a column of a tensor that is stored
 * transposed, and takes a read or a write for each element.
 */
static int64_t start_of_row(const struct pt_staging *staging, int64_t offset)
{
    struct pt_span segments = staging->bucket->segments;
    for (int i = segments.first; i < segments.first + segments.count; i++) {
        const struct pt_segment *segment = &staging->parameters->segments[i];
        int64_t within = offset - segment->offset;
        if (within >= 0 && within < segment->rows * segment->stride)
            return offset - within % segment->stride;
    }
    return offset;
}

static int move(const struct pt_staging *staging, bool inward, struct pt_error *error)
{
    int64_t size = pt_min(WINDOW, staging->extent.count);
    int64_t end = staging->extent.first + staging->extent.count;
    float *memory = malloc(2 * size * sizeof *memory);
    if (!memory)
        return pt_out_of_memory(error);
    int status = 0;
    for (int64_t first = staging->extent.first, next; first < end && !status; first = next) {
        next = first + size < end ? start_of_row(staging, first + size) : end;
        if (next <= first)
            next = first + size;
        struct window window = {{first, next - first}, memory, memory + size, inward};
        status = move_window(staging, &window, error);
    }
    free(memory);
    return status;
}

int pt_staging_upload(const struct pt_staging *staging, struct pt_error *error)
{
    return move(staging, true, error);
}

int pt_staging_download(const struct pt_staging *staging, struct pt_error *error)
{
    return move(staging, false, error);
}
