/*
 * Reduce-scatter and all-gather across kinds, each the other's mirror image.
 *
 * The whole tensor is a matrix with a row for each member, and a chunk is some of its columns. On
 * the device a chunk is packed with the rows of this kind first. The others, the foreign rows, are
 * cut into one share for each member of this kind, so that all carry equally much:
 *
 *   reduce-scatter  The kind sums each of its own rows at the owner, and each share at its member.
 *                   The shares cross to the rows' owners, who add one term for each kind.
 *   all-gather      Each row crosses to the shares that it falls in, once for each other kind. The
 *                   kind then gathers its own rows, and the shares.
 *
 * One member makes each sum, in a fixed order, so all get the same bits on every run.
 */
#include "common/arithmetic.h"
#include "kernels/bridge/state.h"

enum {
    DEFAULT_WIDTH = 1 << 18, /* elements: messages of 1 MiB */
    MOST_ELEMENTS = 1 << 24, /* in a chunk, which a large group therefore makes narrower */
    ALIGNMENT = 8,           /* a multiple of every backend's */
    SLOTS = 2,               /* of staging memory: the courier has one, and the device the other */
};

struct chunk {
    struct pt_bridge_group *group;
    const struct pt_bridge_sweep *sweep;
    enum pt_stream stream;
    struct pt_tensor whole, part; /* its columns of each */
    /* On the device, with a row for each member of this kind. The last shares end in padding. */
    struct pt_tensor own_rows, shares;
    /* Staged. The terms have a row for each other kind, and the spare is like the row. */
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

static int64_t share_size(const struct pt_bridge_group *group, int kind, int64_t width)
{
    int count = group->teams[kind].count;
    return pt_ceil_div((group->size - count) * width, count);
}

static bool is_other_kind(const struct pt_bridge_group *group, int kind)
{
    return kind != group->kind && group->teams[kind].count > 0;
}

static int other_kinds(const struct pt_bridge_group *group)
{
    int count = 0;
    for (int kind = 0; kind < PT_MAX_KINDS; kind++)
        count += is_other_kind(group, kind);
    return count;
}

/* A slot holds the spare, the row, the terms and the share. */
static int64_t slot_bytes(const struct pt_bridge_group *group, int64_t width)
{
    return ((2 + other_kinds(group)) * width + share_size(group, group->kind, width)) *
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

static struct chunk chunk_at(const struct pt_crossing *crossing, int64_t number)
{
    struct pt_bridge_group *group = crossing->group;
    const struct pt_bridge_sweep *sweep = &crossing->sweep;
    int64_t first = number * sweep->width, width = pt_min(sweep->width, sweep->part.cols - first);
    int64_t share = share_size(group, group->kind, width), team = group->teams[group->kind].count;
    char *slot = group->bridge->staging + number % SLOTS * slot_bytes(group, sweep->width);
    struct chunk chunk = {
        .group = group,
        .sweep = sweep,
        .stream = crossing->event.stream,
        .whole = pt_cols(sweep->whole, first, width),
        .part = pt_reshape(pt_cols(sweep->part, first, 0), 1, width),
        .own_rows = pt_tensor_at(group->bridge->scratch, sweep->part.type, team, width),
        .spare = pt_tensor_at(slot, sweep->wire, 1, width),
    };
    chunk.shares = after(chunk.own_rows, team, share);
    chunk.row = after(chunk.spare, 1, width);
    chunk.terms = after(chunk.row, other_kinds(group), width);
    chunk.share = after(chunk.terms, 1, share);
    return chunk;
}

static struct pt_tensor mine(const struct chunk *chunk, struct pt_tensor rows)
{
    return pt_rows(rows, chunk->group->teams[chunk->group->kind].before, 1);
}

static bool is_aligned(struct pt_tensor tensor, int64_t alignment)
{
    int64_t offset = (int64_t)((uintptr_t)tensor.data / pt_dtype_size(tensor.type));
    return offset % alignment == 0 && tensor.cols % alignment == 0 &&
           tensor.stride % alignment == 0;
}

/* Collectives take tensors that compute.h's copy does not, and those go by way of the host. */
static void move(const struct chunk *chunk, struct pt_tensor to, struct pt_tensor from)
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
static void rearrange(const struct chunk *chunk)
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

static void within_kind(const struct chunk *chunk)
{
    struct pt_communicator *near = chunk->group->near;
    const struct pt_bridge_options *own = &chunk->group->bridge->own;
    const struct pt_collective_api *api = own->backend->collective;
    const struct pt_tensor lots[] = {chunk->own_rows, chunk->shares};
    for (int i = 0; near && i < PT_COUNT(lots); i++)
        api->wait(own->device,
                  chunk->sweep->sums
                      ? api->reduce_scatter(near, chunk->stream, mine(chunk, lots[i]), lots[i])
                      : api->all_gather(near, chunk->stream, lots[i], mine(chunk, lots[i])));
}

static void prepare(const struct chunk *chunk)
{
    struct pt_bridge *bridge = chunk->group->bridge;
    if (!chunk->sweep->sums) {
        pt_bridge_download(bridge, chunk->row, chunk->part);
        return;
    }
    rearrange(chunk);
    within_kind(chunk);
    pt_bridge_download(bridge, chunk->row, mine(chunk, chunk->own_rows));
    pt_bridge_download(bridge, chunk->share, mine(chunk, chunk->shares));
}

/* Elements that are dealt out to `count` peers in turn, `each` at a time. */
struct deal {
    const int *peers;
    int count;
    int64_t each;
};

/* Lists a message for each peer that has some of `staged`, which starts at `first` of the deal. */
static struct pt_message *cut(struct pt_message *next, struct pt_tensor staged, int64_t first,
                              struct deal deal, bool send)
{
    int64_t end = pt_min(first + staged.cols, deal.count * deal.each);
    for (int64_t at = first, count; at < end; at += count) {
        count = pt_min(deal.each - at % deal.each, end - at);
        *next++ = (struct pt_message){pt_reshape(pt_cols(staged, at - first, 0), 1, count),
                                      deal.peers[at / deal.each], send};
    }
    return next;
}

static void post(const struct chunk *chunk)
{
    struct pt_bridge_group *group = chunk->group;
    const struct pt_bridge_team *team = &group->teams[group->kind];
    bool sums = chunk->sweep->sums;
    int64_t width = chunk->row.cols;
    pt_bridge_widen(chunk->row, chunk->part.type);
    if (sums)
        pt_bridge_widen(chunk->share, chunk->part.type);

    struct pt_message *messages = group->bridge->posted;
    struct deal owners = {group->rows + team->count, group->size - team->count, width};
    struct pt_message *end =
        cut(messages, chunk->share, team->before * chunk->share.cols, owners, sums);
    for (int kind = 0, term = 0; kind < PT_MAX_KINDS; kind++) {
        if (!is_other_kind(group, kind))
            continue;
        const struct pt_bridge_team *other = &group->teams[kind];
        struct deal sharers = {other->members, other->count, share_size(group, kind, width)};
        end = cut(end, sums ? pt_rows(chunk->terms, term++, 1) : chunk->row,
                  (group->index - other->before) * width, sharers, !sums);
    }
    pt_bridge_start_errand(group->bridge,
                           (struct pt_errand){PT_ERRAND_EXCHANGE, .group = &group->far,
                                              .stream = chunk->stream, .messages = messages,
                                              .count = (int)(end - messages)});
}

static void deliver(const struct chunk *chunk)
{
    struct pt_bridge *bridge = chunk->group->bridge;
    if (!chunk->sweep->sums) {
        move(chunk, mine(chunk, chunk->own_rows), chunk->part);
        pt_bridge_upload(bridge, mine(chunk, chunk->shares), chunk->share);
        within_kind(chunk);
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

static void deliver_last(struct pt_crossing *crossing)
{
    struct chunk last = chunk_at(crossing, (crossing->sweep.part.cols - 1) / crossing->sweep.width);
    deliver(&last);
}

/* While the courier has one chunk, the device delivers the one before and prepares the next. */
struct pt_event pt_bridge_sweep(struct pt_bridge_group *group, enum pt_stream stream,
                                struct pt_bridge_sweep sweep)
{
    struct pt_bridge *bridge = group->bridge;
    bool wide = sweep.sums || (group->widen && sweep.part.type == PT_BF16);
    sweep.wire = wide ? PT_FP32 : sweep.part.type;
    sweep.width = width_for(&bridge->own, group->size);
    sweep.part = pt_reshape(sweep.part, 1, pt_tensor_count(sweep.part));
    sweep.whole = pt_reshape(sweep.whole, group->size, sweep.part.cols);
    struct pt_crossing crossing = {deliver_last, group, .event.stream = stream,
                                   .spreads = !sweep.sums && group->near, .sweep = sweep};
    if (!pt_bridge_begin(bridge, stream))
        return (struct pt_event){0};

    struct chunk previous;
    for (int64_t number = 0; number * sweep.width < sweep.part.cols; number++) {
        struct chunk chunk = chunk_at(&crossing, number);
        prepare(&chunk);
        if (!pt_bridge_drain(bridge) || !pt_bridge_finish_errand(bridge))
            return (struct pt_event){0};
        post(&chunk);
        if (number > 0)
            deliver(&previous);
        previous = chunk;
    }
    return pt_bridge_end(bridge, crossing);
}
