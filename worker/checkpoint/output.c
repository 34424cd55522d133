#include "worker/checkpoint/output.h"

#include <stdlib.h>
#include <string.h>

#include "worker/optim/staging.h"

/* Until the list is allocated, it only counts. */
static int list_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    (void)error;
    struct pt_output *output = context;
    struct pt_storage storage = pt_usual_storage_of(output->model, tensor);
    if (storage.first_output > 0 || storage.first_input > 0 ||
        (output->trained && tensor.update != PT_TRAINED))
        return 0;
    storage.always_fp32 = tensor.update == PT_BALANCED;
    if (output->storages)
        output->storages[output->count] = storage;
    output->count++;
    return 0;
}

/* Layer 9 comes before layer 10, so that a pipeline stage writes to few files. */
static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const struct pt_storage *)a)->name, ((const struct pt_storage *)b)->name);
}

static void divide(struct pt_output *output, enum pt_dtype type, int64_t file_bytes)
{
    int64_t filled = 0;
    for (int i = 0; i < output->count; i++) {
        const struct pt_storage *storage = &output->storages[i];
        output->tensors[i] = (struct pt_stored_tensor){
            storage->name,       storage->shape.rows, storage->shape.cols,
            storage->dimensions, storage->stacked,    type == PT_BF16 && !storage->always_fp32};
        int64_t bytes = pt_stored_tensor_bytes(&output->tensors[i]);
        if (i == 0 || filled + bytes > file_bytes) {
            output->files[output->file_count++].first = i;
            filled = 0;
        }
        output->files[output->file_count - 1].count++;
        filled += bytes;
        output->bytes += bytes;
    }
}

int pt_output_plan(struct pt_output *output, const struct pt_model *model, bool trained,
                   enum pt_dtype type, int64_t file_bytes, struct pt_error *error)
{
    *output = (struct pt_output){.model = model, .trained = trained};
    (trained ? pt_changing_each : pt_canonical_each)(model, list_tensor, output, error);
    output->storages = calloc(output->count, sizeof *output->storages);
    output->tensors = calloc(output->count, sizeof *output->tensors);
    output->files = calloc(output->count, sizeof *output->files);
    if (!output->storages || !output->tensors || !output->files)
        return pt_out_of_memory(error);
    output->count = 0;
    (trained ? pt_changing_each : pt_canonical_each)(model, list_tensor, output, error);
    qsort(output->storages, output->count, sizeof *output->storages, compare_names);
    divide(output, type, file_bytes);
    return 0;
}

int pt_output_create(const struct pt_output *output, struct pt_error *error)
{
    for (int i = 0; i < output->file_count; i++) {
        const struct pt_output_file *file = &output->files[i];
        struct pt_safetensors *created;
        if (pt_safetensors_open_output(file->path, output->tensors + file->first, file->count, true,
                                       &created, error) ||
            pt_safetensors_close(created, error))
            return -1;
    }
    return 0;
}

int pt_output_write(void *context, const struct pt_segment *piece, float *values,
                    struct pt_error *error)
{
    const struct pt_output *output = context;
    struct pt_storage storage = pt_usual_storage_of(output->model, piece->tensor);
    const struct pt_storage *listed =
        bsearch(&storage, output->storages, output->count, sizeof storage, compare_names);
    int index = (int)(listed - output->storages);
    struct pt_output_file *file = output->files;
    while (index >= file->first + file->count)
        file++;
    if (!file->open && pt_safetensors_open_output(file->path, output->tensors + file->first,
                                                  file->count, false, &file->open, error))
        return -1;
    return pt_storage_write(file->open, index - file->first, &storage, piece, values, error);
}

int pt_output_write_owned(struct pt_output *output, const struct pt_replica *replica,
                          const struct pt_optimizer *optimizer, struct pt_error *error)
{
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        if (output->trained && bucket->update != PT_TRAINED)
            continue;
        struct pt_extent owned = pt_replica_owned(replica, bucket);
        struct pt_staging staging = {
            .engine = replica->engine,
            .parameters = replica->parameters,
            .bucket = bucket,
            .extent = owned,
            .tensor = optimizer ? pt_optimizer_state(optimizer, PT_STATE_MASTER, bucket, owned)
                                : pt_replica_gradients(replica, bucket, owned),
            .visit = pt_output_write,
            .context = output,
        };
        if (pt_staging_download(&staging, error))
            return -1;
    }
    return 0;
}

int pt_output_close(struct pt_output *output, int status, struct pt_error *error)
{
    for (int i = 0; i < output->file_count; i++) {
        struct pt_error later;
        if (pt_safetensors_close(output->files[i].open, status ? &later : error))
            status = -1;
        free(output->files[i].path);
    }
    free(output->storages);
    free(output->tensors);
    free(output->files);
    *output = (struct pt_output){0};
    return status;
}
