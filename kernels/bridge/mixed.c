#include <string.h>

#include "common/arithmetic.h"
#include "kernels/bridge/crossing.h"

enum {
    DEFAULT_WIDTH = 1 << 18, /* elements: messages of 1 MiB */
    MOST_ELEMENTS = 1 << 24, /* in a chunk, which a large group therefore makes narrower */
    ALIGNMENT = 8,           /* a multiple of every backend's */
    SLOTS = 2,               /* of staging memory: the proxy has one, and the device the other */
    PART_MULTIPLE = 64,      /* elements: aligned for any backend, and worth a message */
    STAGED_ALIGNMENT = 256,  /* bytes */
};

/*
 * Reduce-scatter and all-gather across backends, each the other's mirror image: the two sweeps.
 *
 * The whole tensor is a matrix with a row for each member, and a chunk is some of its columns. On
 * the device a chunk is packed with this subgroup's rows first. The others, the foreign rows, are
 * cut into one share for each member of the subgroup, so that all carry equally much:
 *
 *   reduce-scatter  The subgroup sums its own rows at their owners, and each share at its member.
 *                   The shares cross to the rows' owners, who add one term for each subgroup.
 *   all-gather      Each row crosses to the shares that it falls in, once for each other subgroup.
 *                   The subgroup then gathers its own rows, and the shares.
 *
 * One member makes each sum, in a fixed order, so all get the same bits on every run.
 */
struct sweep_chunk {
    struct pt_bridge_group *group;
    const struct pt_bridge_sweep *sweep;
    enum pt_stream stream;
    struct pt_tensor whole, part; /* its columns of each */
    /* On the device, with a row for each member of this backend. The last shares end in padding. */
    struct pt_tensor own_rows, shares;
    /* Staged. The terms have a row for each other backend, and the spare is like the row. */
    struct pt_tensor row, share, terms, spare;
};

static int64_t width_for(const struct pt_bridge_options *options, int members)
{
    int64_t fitting = (int64_t)(MOST_ELEMENTS / members / ALIGNMENT) * ALIGNMENT;
    return pt_min(options->width ? options->width : DEFAULT_WIDTH, pt_max(fitting, ALIGNMENT));
}

int64_t pt_bridge_scratch_bytes(const struct pt_bridge_options *options)
{
    int64_t world = options->world;
    int64_t chunk = pt_min(world * width_for(options, 1), pt_max(MOST_ELEMENTS, world * ALIGNMENT));
    return (chunk + world) * pt_dtype_size(PT_FP32);
}

static int64_t share_size(const struct pt_bridge_group *group, int backend, int64_t width)
{
    int count = group->subgroups[backend].count;
    return pt_ceil_div((group->size - count) * width, count);
}

static bool is_other_backend(const struct pt_bridge_group *group, int backend)
{
    return backend != group->backend && group->subgroups[backend].count > 0;
}

static int other_backends(const struct pt_bridge_group *group)
{
    int count = 0;
    for (int backend = 0; backend < PT_MAX_BACKENDS; backend++)
        count += is_other_backend(group, backend);
    return count;
}

/* A slot holds the spare, the row, the terms and the share. */
static int64_t slot_bytes(const struct pt_bridge_group *group, int64_t width)
{
    return ((2 + other_backends(group)) * width + share_size(group, group->backend, width)) *
           pt_dtype_size(PT_FP32);
}

bool pt_bridge_reserve_sweeps(struct pt_bridge_group *group)
{
    int64_t width = width_for(&group->bridge->own, group->size);
    return pt_bridge_reserve(group->bridge, SLOTS * slot_bytes(group, width), 2 * group->size);
}

static struct pt_tensor after(struct pt_tensor before, int64_t rows, int64_t cols)
{
    return pt_reshape(pt_rows(before, before.rows, 0), rows, cols);
}

static struct sweep_chunk chunk_at(const struct pt_bridge_crossing *crossing, int64_t number)
{
    struct pt_bridge_group *group = crossing->group;
    const struct pt_bridge_sweep *sweep = &crossing->sweep;
    int64_t first = number * sweep->width, width = pt_min(sweep->width, sweep->part.cols - first);
    int64_t share = share_size(group, group->backend, width),
            subgroup = group->subgroups[group->backend].count;
    char *slot = group->bridge->staging + number % SLOTS * slot_bytes(group, sweep->width);
    struct sweep_chunk chunk = {
        .group = group,
        .sweep = sweep,
        .stream = crossing->event.stream,
        .whole = pt_cols(sweep->whole, first, width),
        .part = pt_reshape(pt_cols(sweep->part, first, 0), 1, width),
        .own_rows = pt_tensor_at(group->bridge->scratch, sweep->part.type, subgroup, width),
        .spare = pt_tensor_at(slot, sweep->wire, 1, width),
    };
    chunk.shares = after(chunk.own_rows, subgroup, share);
    chunk.row = after(chunk.spare, 1, width);
    chunk.terms = after(chunk.row, other_backends(group), width);
    chunk.share = after(chunk.terms, 1, share);
    return chunk;
}

static struct pt_tensor mine(const struct sweep_chunk *chunk, struct pt_tensor rows)
{
    return pt_rows(rows, chunk->group->subgroups[chunk->group->backend].before, 1);
}

static bool is_aligned(struct pt_tensor tensor, int64_t alignment)
{
    int64_t offset = (int64_t)((uintptr_t)tensor.data / pt_dtype_size(tensor.type));
    return offset % alignment == 0 && tensor.cols % alignment == 0 &&
           tensor.stride % alignment == 0;
}

/* Collectives take tensors that compute.h's copy does not, and those go by way of the host. */
static void move(const struct sweep_chunk *chunk, struct pt_tensor to, struct pt_tensor from)
{
    struct pt_bridge *bridge = chunk->group->bridge;
    const struct pt_backend *backend = bridge->own.backend;
    if ((to.type == PT_FP32 || to.type == backend->compute_type) &&
        is_aligned(to, backend->alignment) && is_aligned(from, backend->alignment)) {
        backend->compute->copy(bridge->own.device, to, from);
        return;
    }
    for (int64_t row = 0; row < to.rows; row++) {
        pt_bridge_download(bridge, chunk->spare, pt_rows(from, row, 1));
        if (pt_bridge_drain(bridge))
            backend->device->upload(bridge->own.device, pt_rows(to, row, 1), chunk->spare.data);
    }
}

/* Packs a chunk to be summed, or unpacks one that was gathered, a run of neighbours at a time. */
static void rearrange(const struct sweep_chunk *chunk)
{
    const int *rows = chunk->group->rows;
    for (int first = 0, count, size = chunk->group->size; first < size; first += count) {
        for (count = 1; first + count < size && rows[first + count] == rows[first] + count;)
            count++;
        struct pt_tensor packed = pt_rows(chunk->own_rows, first, count);
        struct pt_tensor unpacked = pt_rows(chunk->whole, rows[first], count);
        move(chunk, chunk->sweep->sums ? packed : unpacked, chunk->sweep->sums ? unpacked : packed);
    }
}

static void within_backend(const struct sweep_chunk *chunk)
{
    struct pt_communicator *native = chunk->group->native;
    const struct pt_bridge_options *own = &chunk->group->bridge->own;
    const struct pt_collective_api *api = own->backend->collective;
    const struct pt_tensor lots[] = {chunk->own_rows, chunk->shares};
    for (int i = 0; native && i < PT_COUNT(lots); i++)
        api->wait(own->device,
                  chunk->sweep->sums
                      ? api->reduce_scatter(native, chunk->stream, mine(chunk, lots[i]), lots[i])
                      : api->all_gather(native, chunk->stream, lots[i], mine(chunk, lots[i])));
}

static void prepare(const struct sweep_chunk *chunk)
{
    struct pt_bridge *bridge = chunk->group->bridge;
    if (!chunk->sweep->sums) {
        pt_bridge_download(bridge, chunk->row, chunk->part);
        return;
    }
    rearrange(chunk);
    within_backend(chunk);
    pt_bridge_download(bridge, chunk->row, mine(chunk, chunk->own_rows));
    pt_bridge_download(bridge, chunk->share, mine(chunk, chunk->shares));
}

/* Elements that are dealt out to `count` peers in turn, `each` at a time. */
struct dealing {
    const int *peers;
    int count;
    int64_t each;
};

/* Lists a message for each peer that has some of `staged`, which starts at `first` of the deal. */
static struct pt_message *cut(struct pt_message *next, struct pt_tensor staged, int64_t first,
                              struct dealing deal, bool send)
{
    int64_t end = pt_min(first + staged.cols, deal.count * deal.each);
    for (int64_t at = first, count; at < end; at += count) {
        count = pt_min(deal.each - at % deal.each, end - at);
        *next++ = (struct pt_message){pt_reshape(pt_cols(staged, at - first, 0), 1, count),
                                      deal.peers[at / deal.each], send};
    }
    return next;
}

static void post(const struct sweep_chunk *chunk)
{
    struct pt_bridge_group *group = chunk->group;
    const struct pt_bridge_subgroup *subgroup = &group->subgroups[group->backend];
    bool sums = chunk->sweep->sums;
    int64_t width = chunk->row.cols;
    pt_bridge_widen(chunk->row, chunk->part.type);
    if (sums)
        pt_bridge_widen(chunk->share, chunk->part.type);

    struct pt_message *messages = group->bridge->posted;
    struct dealing owners = {group->rows + subgroup->count, group->size - subgroup->count, width};
    struct pt_message *end =
        cut(messages, chunk->share, subgroup->before * chunk->share.cols, owners, sums);
    for (int backend = 0, term = 0; backend < PT_MAX_BACKENDS; backend++) {
        if (!is_other_backend(group, backend))
            continue;
        const struct pt_bridge_subgroup *other = &group->subgroups[backend];
        struct dealing sharers = {other->members, other->count, share_size(group, backend, width)};
        end = cut(end, sums ? pt_rows(chunk->terms, term++, 1) : chunk->row,
                  (group->index - other->before) * width, sharers, !sums);
    }
    pt_bridge_submit(group->bridge,
                     (struct pt_proxy_request){PT_PROXY_EXCHANGE, .group = &group->host,
                                               .stream = chunk->stream, .messages = messages,
                                               .count = (int)(end - messages)});
}

static void deliver(const struct sweep_chunk *chunk)
{
    struct pt_bridge *bridge = chunk->group->bridge;
    if (!chunk->sweep->sums) {
        move(chunk, mine(chunk, chunk->own_rows), chunk->part);
        pt_bridge_upload(bridge, mine(chunk, chunk->shares), chunk->share);
        within_backend(chunk);
        rearrange(chunk);
        return;
    }
    float *sum = chunk->row.data;
    for (int64_t row = 0; row < chunk->terms.rows; row++) {
        const float *term = pt_rows(chunk->terms, row, 1).data;
        for (int64_t i = 0; i < chunk->row.cols; i++)
            sum[i] += term[i];
    }
    pt_bridge_upload(bridge, chunk->part, chunk->row);
}

static void deliver_last(struct pt_bridge_crossing *crossing)
{
    struct sweep_chunk last =
        chunk_at(crossing, (crossing->sweep.part.cols - 1) / crossing->sweep.width);
    deliver(&last);
}

/* While the proxy has one chunk, the device delivers the one before and prepares the next. */
struct pt_event pt_bridge_sweep(struct pt_bridge_group *group, enum pt_stream stream,
                                struct pt_bridge_sweep sweep)
{
    struct pt_bridge *bridge = group->bridge;
    bool wide = sweep.sums || (group->widen && pt_dtypes[sweep.part.type].floating);
    sweep.wire = wide ? PT_FP32 : sweep.part.type;
    sweep.width = width_for(&bridge->own, group->size);
    sweep.part = pt_reshape(sweep.part, 1, pt_tensor_count(sweep.part));
    sweep.whole = pt_reshape(sweep.whole, group->size, sweep.part.cols);
    struct pt_bridge_crossing crossing = {deliver_last, group, .event.stream = stream,
                                          .spreads = !sweep.sums && group->native, .sweep = sweep};
    if (!pt_bridge_begin(bridge, stream))
        return (struct pt_event){0};

    struct sweep_chunk previous;
    for (int64_t number = 0; number * sweep.width < sweep.part.cols; number++) {
        struct sweep_chunk chunk = chunk_at(&crossing, number);
        prepare(&chunk);
        if (!pt_bridge_drain(bridge) || !pt_bridge_complete(bridge))
            return (struct pt_event){0};
        post(&chunk);
        if (number > 0)
            deliver(&previous);
        previous = chunk;
    }
    return pt_bridge_end(bridge, crossing);
}

/* In one step through the host, among all members. It suits a loss, or what a sweep leaves over. */
static void sum_directly(struct pt_bridge_group *group, enum pt_stream stream, struct pt_tensor x)
{
    struct pt_bridge *bridge = group->bridge;
    if (!pt_bridge_begin(bridge, stream) ||
        !pt_bridge_reserve(bridge, x.cols * pt_dtype_size(PT_FP32), 0))
        return;
    struct pt_tensor staged = pt_tensor_at(bridge->staging, PT_FP32, 1, x.cols);
    pt_bridge_download(bridge, staged, x);
    if (!pt_bridge_drain(bridge))
        return;
    pt_bridge_widen(staged, x.type);
    pt_bridge_submit(bridge, (struct pt_proxy_request){PT_PROXY_SUM, .group = &group->host,
                                                       .stream = stream, .sum = staged});
    if (pt_bridge_complete(bridge))
        pt_bridge_upload(bridge, x, staged);
}

struct pt_event pt_bridge_all_reduce(struct pt_bridge_group *group, enum pt_stream stream,
                                     struct pt_tensor x)
{
    int64_t count = pt_tensor_count(x);
    int64_t part = count / group->size / PART_MULTIPLE * PART_MULTIPLE, swept = part * group->size;
    if (swept < count)
        sum_directly(group, stream, pt_reshape(pt_cols(x, swept, 0), 1, count - swept));
    if (swept == 0)
        return pt_bridge_end(group->bridge, (struct pt_bridge_crossing){.event.stream = stream});

    struct pt_bridge_sweep sweep = {.sums = true, .whole = pt_reshape(x, group->size, part)};
    sweep.part = pt_rows(sweep.whole, group->index, 1);
    pt_bridge_sweep(group, stream, sweep);
    sweep.sums = false;
    return pt_bridge_sweep(group, stream, sweep);
}

static bool crosses(const struct pt_bridge_group *group, const struct pt_message *message)
{
    return group->members[message->peer].backend != group->backend;
}

/* The row at `*offset` of the staging memory that a message crosses in. Moves the offset on. */
static struct pt_tensor stage(const struct pt_bridge_group *group, const struct pt_message *message,
                              int64_t *offset)
{
    const struct pt_bridge *bridge = group->bridge;
    const enum pt_dtype *types = bridge->own.types;
    struct pt_tensor staged = pt_reshape(message->tensor, 1, pt_tensor_count(message->tensor));
    if (pt_dtypes[staged.type].floating &&
        types[group->members[message->peer].backend] != types[group->backend])
        staged.type = PT_FP32;
    staged.data = bridge->staging + *offset;
    *offset += pt_round_up(pt_tensor_bytes(staged), STAGED_ALIGNMENT);
    return staged;
}

static void deliver_messages(struct pt_bridge_crossing *crossing)
{
    const struct pt_bridge_group *group = crossing->group;
    int64_t offset = 0;
    for (int i = 0; i < crossing->message_count; i++) {
        const struct pt_message *message = &group->bridge->asked[i];
        if (!crosses(group, message))
            continue;
        struct pt_tensor staged = stage(group, message, &offset);
        if (!message->send)
            pt_bridge_upload(group->bridge, message->tensor, staged);
    }
}

/* Starts the messages within this backend, through its own library. */
static struct pt_event start_native(struct pt_bridge_group *group, enum pt_stream stream,
                                    const struct pt_message *messages, int count)
{
    struct pt_bridge *bridge = group->bridge;
    struct pt_message *native = bridge->native;
    int listed = 0;
    for (int i = 0; i < count; i++) {
        if (crosses(group, &messages[i]))
            continue;
        native[listed] = messages[i];
        native[listed++].peer = group->members[messages[i].peer].index;
    }
    if (listed == 0)
        return (struct pt_event){0};
    return pt_bridge_event(
        bridge, bridge->own.backend->collective->exchange(group->native, stream, native, listed));
}

/* A host that is the own backend would queue the rest behind these, so it takes them all. */
static void start_on_host(struct pt_bridge_group *group, enum pt_stream stream,
                          const struct pt_message *messages, int count)
{
    struct pt_bridge *bridge = group->bridge;
    struct pt_message *posted = bridge->posted;
    int listed = 0;
    int64_t offset = 0;
    for (const struct pt_message *message = messages; message < messages + count; message++) {
        if (!crosses(group, message)) {
            if (pt_bridge_on_host(bridge))
                posted[listed++] = *message;
            continue;
        }
        struct pt_tensor staged = stage(group, message, &offset);
        posted[listed++] = (struct pt_message){staged, message->peer, message->send};
        if (!message->send)
            continue;
        pt_bridge_download(bridge, staged, message->tensor);
        if (pt_bridge_drain(bridge))
            pt_bridge_widen(staged, message->tensor.type);
    }
    pt_bridge_drain(bridge); /* an earlier upload may be reading what a receive will write */
    pt_bridge_submit(bridge, (struct pt_proxy_request){PT_PROXY_EXCHANGE, .group = &group->host,
                                                       .stream = stream, .messages = posted,
                                                       .count = listed});
}

static struct pt_event exchange_natively(struct pt_bridge_group *group, enum pt_stream stream,
                                         const struct pt_message *messages, int count)
{
    struct pt_bridge *bridge = group->bridge;
    if (!pt_bridge_make_way(bridge, stream))
        return (struct pt_event){0};
    if (pt_bridge_on_host(bridge))
        return pt_bridge_event(bridge, bridge->own.backend->collective->exchange(
                                           group->host, stream, messages, count));
    if (count > bridge->message_capacity &&
        !(pt_bridge_settle(bridge) && pt_bridge_reserve(bridge, 0, count)))
        return (struct pt_event){0};
    return start_native(group, stream, messages, count);
}

/*
 * All the messages must progress together, and a peer does not know this rank's other ones, so
 * those that cross are staged whole.
 */
struct pt_event pt_bridge_exchange(struct pt_bridge_group *group, enum pt_stream stream,
                                   const struct pt_message *messages, int count)
{
    struct pt_bridge *bridge = group->bridge;
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        if (crosses(group, &messages[i]))
            stage(group, &messages[i], &bytes);
    if (bytes == 0)
        return exchange_natively(group, stream, messages, count);

    if (!pt_bridge_begin(bridge, stream) || !pt_bridge_reserve(bridge, bytes, count))
        return (struct pt_event){0};
    memcpy(bridge->asked, messages, count * sizeof *messages);
    start_on_host(group, stream, messages, count);
    if (!pt_bridge_on_host(bridge) && !pt_bridge_failed(bridge))
        start_native(group, stream, messages, count);
    return pt_bridge_end(bridge, (struct pt_bridge_crossing){deliver_messages, group,
                                                             .event.stream = stream,
                                                             .message_count = count});
}
