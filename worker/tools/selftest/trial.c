/* Makes a case's operands, and carries them to each device and back. */
#include "worker/tools/selftest/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

enum { GUARD = 264 }; /* elements after an output; more than a tile's width */

static bool failed(const struct pt_trial *trial)
{
    return trial->failure.status != PT_OK;
}

static union pt_word word_of(float value, enum pt_dtype type)
{
    if (type == PT_INT32)
        return (union pt_word){.integer = (int32_t)value};
    return (union pt_word){.real = type == PT_BF16 ? pt_bf16_to_float(pt_bf16_from_float(value))
                                                   : value};
}

static union pt_word initial_word(const struct pt_trial *trial, const struct pt_operand *operand,
                                  int64_t row, int64_t col)
{
    int64_t index = row * operand->cols + col;
    if (operand->integers)
        return (union pt_word){.integer = operand->integers[index]};
    uint64_t stream = (uint64_t)trial->number << 48 | (uint64_t)trial->buffer_count << 40;
    float draw = (float)(pt_mix64(stream + (uint64_t)index) >> 40) * 0x1p-23F - 1;
    if (operand->value)
        return word_of(operand->value(trial, row, col, draw), operand->type);
    return word_of(operand->center + (operand->spread ? operand->spread : 1) * draw, operand->type);
}

/*
 * Offsets are as badly aligned as the contract allows. In two cases of three, every operand that
 * may be a window is one, each with its own stride. An input ends with its allocation, where a
 * memory checker sees any read beyond it.
 */
static void lay_out(const struct pt_trial *trial, struct pt_buffer *buffer)
{
    const struct pt_operand *operand = &buffer->operand;
    int64_t unit = operand->packed ? 1 : trial->tested->alignment;
    bool window = !operand->dense && trial->number % 3 != 2;
    buffer->offset = 9 * unit;
    buffer->stride = operand->cols + (window ? (1 + trial->buffer_count) * unit : 0);
    buffer->size = buffer->offset + (operand->role == PT_READ ? 0 : GUARD);
    if (operand->rows > 0)
        buffer->size += (operand->rows - 1) * buffer->stride + operand->cols;
}

static void fill_in(const struct pt_trial *trial, struct pt_buffer *buffer)
{
    /* A NaN of each operand's own, which bf16 can hold, so that none passes for another's. */
    const struct pt_operand *operand = &buffer->operand;
    for (int64_t i = 0; i < buffer->size; i++)
        buffer->before[i].bits = (0x7fd0U + (uint32_t)trial->buffer_count) << 16;
    memcpy(buffer->wanted, buffer->before, (size_t)buffer->size * sizeof(union pt_word));
    for (int64_t row = 0; row < operand->rows; row++) {
        for (int64_t col = 0; col < operand->cols; col++) {
            int64_t at = buffer->offset + row * buffer->stride + col;
            if (operand->role != PT_WRITTEN)
                buffer->before[at] = initial_word(trial, operand, row, col);
            if (operand->expected)
                buffer->wanted[at] = word_of(operand->expected(trial, row, col), operand->type);
        }
    }
}

static struct pt_buffer *find(struct pt_trial *trial, const char *name)
{
    for (int i = 0; i < trial->buffer_count; i++)
        if (!strcmp(trial->buffers[i].operand.name, name))
            return &trial->buffers[i];
    return NULL;
}

static struct pt_buffer *find_or_add(struct pt_trial *trial, struct pt_operand operand)
{
    struct pt_buffer *buffer = find(trial, operand.name);
    if (buffer)
        return buffer;
    if (trial->buffer_count == PT_COUNT(trial->buffers)) {
        pt_error_set(&trial->failure, PT_FAILED, "the case has too many operands");
        return NULL;
    }
    buffer = &trial->buffers[trial->buffer_count];
    *buffer = (struct pt_buffer){.operand = operand};
    if (operand.type == PT_NO_DTYPE)
        buffer->operand.type = trial->tested->compute_type;
    lay_out(trial, buffer);
    buffer->before = calloc(3 * (size_t)buffer->size, sizeof(union pt_word));
    if (!buffer->before) {
        (void)pt_out_of_memory(&trial->failure);
        return NULL;
    }
    buffer->wanted = buffer->before + buffer->size;
    buffer->got = buffer->wanted + buffer->size;
    fill_in(trial, buffer);
    trial->buffer_count++;
    return buffer;
}

static void upload(const struct pt_trial *trial, struct pt_buffer *buffer)
{
    const void *host = buffer->before;
    if (buffer->memory.type == PT_BF16) {
        host = buffer->got; /* free until the turn is over */
        for (int64_t i = 0; i < buffer->size; i++) {
            uint16_t half = (uint16_t)(buffer->before[i].bits >> 16);
            memcpy((char *)buffer->got + 2 * i, &half, sizeof half);
        }
    }
    trial->side.backend->device->upload(trial->side.device, buffer->memory, host);
}

struct pt_tensor pt_trial_operand(struct pt_trial *trial, struct pt_operand operand)
{
    struct pt_tensor none = pt_tensor_at(NULL, PT_FP32, operand.rows, operand.cols);
    struct pt_buffer *buffer = failed(trial) ? NULL : find_or_add(trial, operand);
    if (!buffer)
        return none;
    enum pt_dtype type = buffer->operand.type;
    if (trial->on_reference && type == PT_BF16)
        type = PT_FP32;
    void *data;
    if (trial->side.backend->device->allocate(
            trial->side.device, buffer->size * pt_dtype_size(type), &data, &trial->failure))
        return none;
    buffer->memory = pt_tensor_at(data, type, 1, buffer->size);
    upload(trial, buffer);
    return (struct pt_tensor){pt_cols(buffer->memory, buffer->offset, 0).data, type, operand.rows,
                              operand.cols, buffer->stride};
}

struct pt_tensor pt_trial_scratch(struct pt_trial *trial, int64_t bytes)
{
    struct pt_tensor scratch = pt_tensor_at(NULL, PT_FP32, 1, pt_ceil_div(bytes, sizeof(float)));
    if (failed(trial) ||
        trial->side.backend->device->allocate(trial->side.device, pt_tensor_bytes(scratch),
                                              &scratch.data, &trial->failure))
        return (struct pt_tensor){0};
    trial->scratch = scratch.data;
    PT_CALL(trial, fill, scratch, NAN);
    return scratch;
}

/* Backwards, since the words grow in place. */
static void widen(union pt_word *words, int64_t count)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        uint16_t half;
        memcpy(&half, (char *)words + 2 * i, sizeof half);
        words[i].bits = (uint32_t)half << 16;
    }
}

static void download_all(struct pt_trial *trial)
{
    const struct pt_device_api *api = trial->side.backend->device;
    struct pt_buffer *end = trial->buffers + trial->buffer_count;
    for (struct pt_buffer *buffer = trial->buffers; buffer < end; buffer++)
        if (buffer->memory.data)
            api->download(trial->side.device, trial->on_reference ? buffer->wanted : buffer->got,
                          buffer->memory);
    struct pt_error error;
    if (api->synchronize(trial->side.device, &error) && !failed(trial))
        trial->failure = error;
    for (struct pt_buffer *buffer = trial->buffers; buffer < end; buffer++)
        if (buffer->memory.type == PT_BF16)
            widen(buffer->got, buffer->size);
}

void pt_trial_freeze(struct pt_trial *trial)
{
    download_all(trial);
    for (int i = 0; i < trial->buffer_count && !failed(trial); i++) {
        struct pt_buffer *buffer = &trial->buffers[i];
        for (int64_t at = 0; at < buffer->size; at++)
            buffer->before[at] = buffer->operand.type == PT_BF16
                                     ? word_of(buffer->wanted[at].real, PT_BF16)
                                     : buffer->wanted[at];
        upload(trial, buffer);
    }
}

void pt_trial_round(struct pt_trial *trial, const char *name)
{
    download_all(trial);
    if (failed(trial))
        return;
    struct pt_buffer *buffer = find(trial, name);
    for (int64_t at = 0; at < buffer->size; at++)
        buffer->wanted[at] = word_of(buffer->wanted[at].real, buffer->operand.type);
    trial->side.backend->device->upload(trial->side.device, buffer->memory, buffer->wanted);
}

void pt_trial_run(struct pt_trial *trial, struct pt_side side, void (*run)(struct pt_trial *))
{
    trial->side = side;
    trial->on_reference = side.backend != trial->tested;
    run(trial);
    download_all(trial);
    for (int i = 0; i < trial->buffer_count; i++) {
        if (trial->buffers[i].memory.data)
            side.backend->device->release(side.device, trial->buffers[i].memory.data);
        trial->buffers[i].memory = (struct pt_tensor){0};
    }
    if (trial->scratch)
        side.backend->device->release(side.device, trial->scratch);
    trial->scratch = NULL;
}

void pt_trial_free(struct pt_trial *trial)
{
    for (int i = 0; i < trial->buffer_count; i++)
        free(trial->buffers[i].before);
}
