/* The recording backend's device. */
#include "worker/tools/dry_run/recorder_state.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

enum { ALIGNMENT = 256, FIRST_CAPACITY = 1024 };

/* Past any address that a process can map, so that the host faults if it looks there. */
#define FIRST_ADDRESS ((uintptr_t)1 << 58)

struct pt_allocation {
    struct pt_allocation *next;
    void *data;
    int64_t bytes;
};

void pt_recorder_fail(struct pt_device *device, const char *format, ...)
{
    if (device->failure.status)
        return;
    char text[sizeof device->failure.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pt_error_set(&device->failure, PT_FAILED, "rank %d %s", device->rank, text);
}

void pt_recorder_out_of_memory(struct pt_device *device)
{
    if (!device->failure.status)
        (void)pt_out_of_memory(&device->failure);
}

int pt_recorder_status(struct pt_device *device, struct pt_error *error)
{
    if (!device->failure.status)
        return 0;
    *error = device->failure;
    return -1;
}

static bool make_room(struct pt_device *device)
{
    int64_t capacity = pt_max(2 * device->capacity, FIRST_CAPACITY);
    const struct pt_op **ops = realloc(device->ops, capacity * sizeof(struct pt_op *));
    if (!ops)
        return false;
    device->ops = ops;
    device->capacity = capacity;
    return true;
}

/* What the rank before did at this point, if it is the same: as it mostly is, this saves a search.
 */
static const struct pt_op *as_before(const struct pt_device *device, const struct pt_op *op,
                                     size_t message_bytes)
{
    const struct pt_script *script = device->script;
    if (device->rank == 0 || !script[-1].ops || script->length >= script[-1].length)
        return NULL;
    const struct pt_op *old = script[-1].ops[script->length];
    /* Field by field: memcmp()'s wide loads would stall on stores that have only just been made. */
    bool same = old->kind == op->kind && old->stream == op->stream && old->phase == op->phase &&
                old->type == op->type && old->join == op->join && old->number == op->number &&
                old->name == op->name && old->work == op->work && old->bytes == op->bytes &&
                (!message_bytes || memcmp(old->messages, op->messages, message_bytes) == 0);
    return same ? old : NULL;
}

void pt_recorder_add(struct pt_device *device, const struct pt_op *op)
{
    size_t message_bytes = op->kind == PT_OP_EXCHANGE ? op->number * sizeof *op->messages : 0;
    const struct pt_op *copy = as_before(device, op, message_bytes);
    if (!copy)
        copy = pt_pool_add(&device->recording->ops, op, sizeof *op + message_bytes);
    if (copy && (device->script->length < device->capacity || make_room(device)))
        device->ops[device->script->length++] = copy;
    else
        pt_recorder_out_of_memory(device);
}

static void notice(struct pt_observer *observer, const struct pt_call *call)
{
    struct pt_device *device = (struct pt_device *)observer;
    const char *name = call->operation->name;
    if (device->listener)
        device->listener->notice(device->listener, call);
    if (name[0] == 'r' && strcmp(name, "route") == 0)
        pt_balanced_route(&device->router, call->arguments);
    pt_recorder_add(device, &(struct pt_op){.kind = PT_OP_COMPUTE,
                                            .phase = device->phases[device->depth],
                                            .name = name,
                                            .work = call->flops,
                                            .bytes = call->bytes});
}

static enum pt_phase phase_of(const char *range, enum pt_phase around)
{
    static const struct {
        const char *range;
        enum pt_phase phase;
    } passes[] = {
        {"forward", PT_PHASE_F},
        {"backward", PT_PHASE_B},
        {"backward input", PT_PHASE_B},
        {"backward weights", PT_PHASE_W},
    };
    for (int i = 0; !around && i < PT_COUNT(passes); i++)
        if (strcmp(range, passes[i].range) == 0)
            return passes[i].phase;
    return around;
}

static void begin_range(struct pt_device *device, const char *name, int number)
{
    if (device->depth == PT_MAX_RANGE_DEPTH) {
        pt_recorder_fail(device, "nests the range \"%s\" in %d others", name, device->depth);
        return;
    }
    enum pt_phase phase = phase_of(name, device->phases[device->depth]);
    device->phases[++device->depth] = phase;
    pt_recorder_add(
        device,
        &(struct pt_op){.kind = PT_OP_BEGIN_RANGE, .phase = phase, .number = number, .name = name});
}

static void end_range(struct pt_device *device)
{
    if (device->depth == 0) {
        pt_recorder_fail(device, "ends a range that it never began");
        return;
    }
    device->depth--;
    pt_recorder_add(device, &(struct pt_op){.kind = PT_OP_END_RANGE});
}

static int allocate(struct pt_device *device, int64_t bytes, void **data, struct pt_error *error)
{
    if (device->stepping)
        pt_recorder_fail(device, "allocates %lld bytes inside a step", (long long)bytes);
    if (pt_recorder_status(device, error))
        return -1;
    struct pt_allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return pt_out_of_memory(error);
    *data = (void *)device->next_address; // NOLINT(performance-no-int-to-ptr): it is only a name
    *allocation = (struct pt_allocation){device->allocations, *data, bytes};
    device->allocations = allocation;
    device->next_address += pt_round_up(bytes + 1, ALIGNMENT);
    device->allocated += bytes;
    device->use.peak_bytes = pt_max(device->use.peak_bytes, device->allocated);
    return 0;
}

static void release(struct pt_device *device, void *data)
{
    struct pt_allocation **link = &device->allocations;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    struct pt_allocation *allocation = *link;
    if (!allocation) {
        pt_recorder_fail(device, "releases memory that it does not hold");
        return;
    }
    device->allocated -= allocation->bytes;
    *link = allocation->next;
    free(allocation);
}

static void upload(struct pt_device *device, struct pt_tensor to, const void *host)
{
    (void)device, (void)to, (void)host;
}

static void download(struct pt_device *device, void *host, struct pt_tensor from)
{
    if (pt_balanced_download(&device->router, host, from))
        pt_recorder_out_of_memory(device);
}

static int synchronize(struct pt_device *device, struct pt_error *error)
{
    device->use.synchronizations += device->stepping;
    return pt_recorder_status(device, error);
}

static void describe(struct pt_device *device, struct pt_device_info *info)
{
    (void)device;
    *info = (struct pt_device_info){.name = "a dry run", .free_bytes = FIRST_ADDRESS};
}

static void close_device(struct pt_device *device)
{
    while (device->allocations)
        release(device, device->allocations->data);
    pt_balanced_router_free(&device->router);
    free(device->exchange);
    free(device->named);
    free(device->ops);
    free(device);
}

int pt_recorder_open(struct pt_recording *recording, int rank, struct pt_device **device,
                     struct pt_error *error)
{
    if (!(*device = malloc(sizeof **device)))
        return pt_out_of_memory(error);
    **device = (struct pt_device){
        .observer = {notice},
        .recording = recording,
        .script = &recording->scripts[rank],
        .rank = rank,
        .next_address = FIRST_ADDRESS,
    };
    return 0;
}

void pt_recorder_listen(struct pt_device *device, struct pt_observer *listener)
{
    device->listener = listener;
}

void pt_recorder_begin_step(struct pt_device *device)
{
    device->stepping = true;
}

int pt_recorder_finish(struct pt_device *device, struct pt_device_use *use, struct pt_error *error)
{
    struct pt_script *script = device->script;
    if (device->depth > 0)
        pt_recorder_fail(device, "leaves a range open");
    if (pt_recorder_status(device, error))
        return -1;
    *use = device->use;
    if (script->length == 0)
        return 0;
    script->ops = pt_pool_add(&device->recording->lists, device->ops,
                              script->length * sizeof(struct pt_op *));
    return script->ops ? 0 : pt_out_of_memory(error);
}

const struct pt_backend *pt_recorder_backend(const char *name)
{
    static const struct pt_device_api device = {
        .close = close_device,
        .describe = describe,
        .allocate = allocate,
        .release = release,
        .upload = upload,
        .download = download,
        .synchronize = synchronize,
        .begin_range = begin_range,
        .end_range = end_range,
    };
    /* Not read from the modules, which need CUDA or MPI to load. A test holds them equal. */
    static const struct pt_backend cuda = {
        .compute_type = PT_BF16,
        .alignment = 8,
        .largest_head = 256,
        .uses_nccl = true,
        .device = &device,
        .compute = &pt_observer_api,
        .collective = &pt_recorder_collectives,
    };
    static const struct pt_backend cpu = {
        .compute_type = PT_FP32,
        .alignment = 1,
        .largest_head = 512,
        .device = &device,
        .compute = &pt_observer_api,
        .collective = &pt_recorder_collectives,
    };
    return strcmp(name, "cuda") == 0 ? &cuda : strcmp(name, "cpu") == 0 ? &cpu : NULL;
}
