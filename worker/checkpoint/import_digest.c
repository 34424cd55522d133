/* Telling one set of saved weights from another. Checkpoints record the digest, so it is fixed. */
#include "worker/checkpoint/import.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <xxhash.h>

#include "common/arithmetic.h"

enum { BLOCK = 1 << 20 }; /* the most elements that are hashed as one, unless a row has more */

struct digest {
    struct pt_import import;
    int64_t passed;     /* elements in the blocks so far, of any part */
    int64_t first, end; /* this part has the blocks that start among these elements */
    uint64_t sum;
};

static int add_block(struct digest *digest, const struct pt_segment *block, struct pt_error *error)
{
    size_t bytes = block->rows * block->cols * sizeof(float);
    float *values = malloc(bytes);
    if (!values)
        return pt_out_of_memory(error);
    const struct pt_canonical *tensor = &block->tensor;
    int64_t place[] = {(int64_t)pt_tensor_number(tensor->name), tensor->bias, tensor->layer,
                       tensor->expert, block->first_row};
    int status = pt_imported_weights(&digest->import, block, values, error);
    if (!status)
        digest->sum += XXH3_64bits_withSeed(values, bytes, XXH3_64bits(place, sizeof place));
    free(values);
    return status;
}

static int add_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct digest *digest = context;
    struct pt_shape shape = tensor.shape;
    int64_t rows = pt_max(BLOCK / shape.cols, 1);
    for (int64_t first = 0; first < shape.rows; first += rows) {
        struct pt_segment block = {.tensor = tensor,
                                   .first_row = first,
                                   .rows = pt_min(rows, shape.rows - first),
                                   .cols = shape.cols};
        bool mine = digest->passed >= digest->first && digest->passed < digest->end;
        if (mine && add_block(digest, &block, error))
            return -1;
        digest->passed += block.rows * block.cols;
    }
    return 0;
}

int pt_import_digest(const struct pt_import *import, int part, int parts, uint64_t *sum,
                     struct pt_error *error)
{
    int64_t share = pt_model_parameter_count(import->model) / parts + 1;
    struct digest digest = {.import = *import, .first = part * share, .end = (part + 1) * share};
    int status = pt_canonical_each(import->model, add_tensor, &digest, error);
    *sum = digest.sum;
    return status;
}

uint64_t pt_import_stamp(const struct pt_import *import)
{
    uint64_t stamp = 0;
    const struct pt_file *file;
    for (int i = 0; (file = pt_safetensors_file(import->files, i)); i++) {
        /* No device number: each client of a network file system has its own. */
        struct stat about = {0};
        if (fstat(file->descriptor, &about))
            clock_gettime(CLOCK_REALTIME, &about.st_ctim); /* so that it matches no other */
        int64_t facts[] = {about.st_size,         (int64_t)about.st_ino, about.st_mtim.tv_sec,
                           about.st_mtim.tv_nsec, about.st_ctim.tv_sec,  about.st_ctim.tv_nsec};
        stamp = XXH3_64bits_withSeed(facts, sizeof facts, stamp);
    }
    return stamp;
}
