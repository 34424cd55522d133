/* The recording backend's collectives. They check what one rank can know by itself. */
#include "worker/tools/dry_run/recorder_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

static int connect_ranks(struct pt_device *device, const struct pt_rendezvous *rendezvous,
                         struct pt_error *error)
{
    (void)rendezvous;
    return pt_recorder_status(device, error);
}

static void disconnect(struct pt_device *device)
{
    (void)device;
}

static void check_membership(struct pt_device *device, const struct pt_membership *group)
{
    bool valid = group->size > 1 && group->index >= 0 && group->index < group->size &&
                 group->ranks[group->index] == device->rank;
    for (int i = 0; i < group->size; i++)
        valid &= group->ranks[i] >= 0 && group->ranks[i] < device->recording->world;
    if (!valid)
        pt_recorder_fail(device,
                         "joins the %s group as member %d of %d, which its list of ranks belies",
                         group->name, group->index, group->size);
    for (int i = 0; valid && i < device->script->join_count; i++) {
        const struct pt_members *other = device->script->joins[i].members;
        if (other->ranks[0] == group->ranks[0] && strcmp(other->name, group->name) == 0)
            pt_recorder_fail(device, "joins two %s groups that start at rank %d", group->name,
                             group->ranks[0]);
    }
    if (device->script->join_count == PT_MAX_JOINS || strlen(group->name) >= PT_GROUP_NAME_SIZE)
        pt_recorder_fail(device, "joins the %s group, for which a recording has no room",
                         group->name);
}

static const struct pt_members *pool_members(struct pt_pool *pool,
                                             const struct pt_membership *group)
{
    size_t list = group->size * sizeof(int);
    size_t size = pt_round_up((int64_t)(sizeof(struct pt_members) + list), 8);
    struct pt_members *members = calloc(1, size);
    if (!members)
        return NULL;
    snprintf(members->name, sizeof members->name, "%s", group->name);
    members->size = group->size;
    memcpy(members->ranks, group->ranks, list);
    const struct pt_members *copy = pt_pool_add(pool, members, size);
    free(members);
    return copy;
}

static int join(struct pt_device *device, const struct pt_membership *group,
                struct pt_communicator **joined, struct pt_error *error)
{
    check_membership(device, group);
    if (pt_recorder_status(device, error))
        return -1;
    const struct pt_members *members = pool_members(&device->recording->groups, group);
    if (!members)
        return pt_out_of_memory(error);
    int number = device->script->join_count++;
    device->script->joins[number] = (struct pt_join){members, group->index};
    *joined = &device->communicators[number];
    **joined = (struct pt_communicator){device,       members,      number,
                                        group->index, group->usage, PT_STREAM_COUNT};
    device->use.communicator_bytes +=
        pt_communicator_bytes(group->usage, group->size, group->index);
    pt_recorder_add(device, &(struct pt_op){.kind = PT_OP_JOIN, .join = number, .name = "join"});
    return 0;
}

static void complain(const struct pt_communicator *group, const struct pt_op *op, const char *fault)
{
    pt_recorder_fail(group->device, "calls %s in the %s group %s", op->name, group->members->name,
                     fault);
}

static struct pt_event issue(struct pt_communicator *group, struct pt_op *op)
{
    struct pt_device *device = group->device;
    if (group->stream != PT_STREAM_COUNT && group->stream != op->stream)
        complain(group, op, "on a second stream");
    group->stream = op->stream;
    op->join = group->join;
    pt_recorder_add(device, op);
    return (struct pt_event){op->stream, ++device->issued[op->stream]};
}

static bool sendable(const struct pt_tensor *tensor)
{
    return tensor->data && pt_tensor_count(*tensor) > 0 && pt_tensor_dense(*tensor);
}

/* `op` comes with its kind, name and stream. An all-reduce's one tensor is both whole and part. */
static struct pt_event collect(struct pt_communicator *group, struct pt_op *op,
                               struct pt_tensor whole, struct pt_tensor part)
{
    int size = group->members->size;
    bool in_place = op->kind == PT_OP_ALL_REDUCE;
    op->type = whole.type;
    op->work = pt_tensor_count(whole);
    op->bytes = (1 + in_place) * pt_tensor_bytes(whole) / size * (size - 1); /* round a ring */
    if (!sendable(&whole) || !sendable(&part))
        complain(group, op, "with a tensor that is empty or has gaps");
    if (!in_place && (part.type != whole.type || pt_tensor_count(part) * size != op->work))
        complain(group, op, "with a whole that is not one part for each member");
    if (op->kind != PT_OP_ALL_GATHER && whole.type == PT_INT32)
        complain(group, op, "with integers, which cannot be summed");
    return issue(group, op);
}

static struct pt_event all_reduce(struct pt_communicator *group, enum pt_stream stream,
                                  struct pt_tensor x)
{
    struct pt_op op = {.kind = PT_OP_ALL_REDUCE, .stream = stream, .name = "all-reduce"};
    return collect(group, &op, x, x);
}

static struct pt_event all_gather(struct pt_communicator *group, enum pt_stream stream,
                                  struct pt_tensor whole, struct pt_tensor part)
{
    struct pt_op op = {.kind = PT_OP_ALL_GATHER, .stream = stream, .name = "all-gather"};
    pt_balanced_gather(&group->device->router, whole, part, group->members->size, group->index);
    return collect(group, &op, whole, part);
}

static struct pt_event reduce_scatter(struct pt_communicator *group, enum pt_stream stream,
                                      struct pt_tensor part, struct pt_tensor whole)
{
    struct pt_op op = {.kind = PT_OP_REDUCE_SCATTER, .stream = stream, .name = "reduce-scatter"};
    return collect(group, &op, whole, part);
}

/* Room for an exchange of `count` messages, or NULL. */
static struct pt_op *exchange_of(struct pt_device *device, int count)
{
    if (!device->exchange || count > device->exchange_room) {
        free(device->exchange);
        device->exchange = malloc(sizeof(struct pt_op) + count * sizeof(struct pt_op_message));
        device->exchange_room = count;
    }
    if (!device->named)
        device->named = calloc(device->recording->world, sizeof *device->named);
    return device->named ? device->exchange : NULL;
}

static void check_messages(const struct pt_communicator *group, const struct pt_op *op)
{
    struct pt_device *device = group->device;
    int size = group->members->size, self = group->index;
    memset(device->named, 0, size * sizeof *device->named);
    if (op->number == 0)
        complain(group, op, "with no peer");
    for (const struct pt_op_message *message = op->messages; message < op->messages + op->number;
         message++) {
        int peer = message->peer;
        if (peer < 0 || peer >= size || peer == self)
            complain(group, op, "with itself or a peer outside the group");
        else if (!pt_usage_sends(group->usage, size, message->send ? self : peer,
                                 message->send ? peer : self))
            complain(group, op, "with a peer that was not connected when the group was joined");
        else if (device->named[peer][message->send])
            complain(group, op, "with two messages that go the same way for one peer");
        else
            device->named[peer][message->send] = true;
    }
}

static struct pt_event exchange(struct pt_communicator *group, enum pt_stream stream,
                                const struct pt_message *messages, int count)
{
    struct pt_op *op = exchange_of(group->device, (int)pt_max(count, 0));
    if (!op) {
        pt_recorder_out_of_memory(group->device);
        return (struct pt_event){0};
    }
    int64_t bytes = 0, sent = 0;
    bool tensors = true;
    for (int i = 0; i < count; i++) {
        const struct pt_message *message = &messages[i];
        const struct pt_tensor *tensor = &message->tensor;
        tensors &= sendable(tensor);
        bytes += pt_tensor_bytes(*tensor);
        sent += message->send ? pt_tensor_bytes(*tensor) : 0;
        op->messages[i] = (struct pt_op_message){pt_tensor_count(*tensor), message->peer,
                                                 (int16_t)tensor->type, message->send};
    }
    *op = (struct pt_op){.kind = PT_OP_EXCHANGE,
                         .stream = stream,
                         .number = (int)pt_max(count, 0),
                         .name = "exchange",
                         .bytes = pt_max(sent, bytes - sent)};
    if (!tensors)
        complain(group, op, "with a tensor that is empty or has gaps");
    check_messages(group, op);
    return issue(group, op);
}

static void wait_for(struct pt_device *device, struct pt_event event)
{
    if (event.ticket > device->issued[event.stream]) {
        pt_recorder_fail(device, "waits for an event that the %s stream never gave",
                         pt_stream_name(event.stream));
        return;
    }
    /* These change nothing, and leaving them out keeps a replay from remembering old events. */
    if (event.stream == PT_STREAM_COMPUTE || event.ticket <= device->awaited[event.stream])
        return;
    device->awaited[event.stream] = event.ticket;
    int later = (int)(device->issued[event.stream] - event.ticket);
    device->script->reach = (int)pt_max(device->script->reach, later + 1);
    pt_recorder_add(device,
                    &(struct pt_op){.kind = PT_OP_WAIT, .stream = event.stream, .number = later});
}

const struct pt_collective_api pt_recorder_collectives = {
    .connect = connect_ranks,
    .disconnect = disconnect,
    .join = join,
    .all_reduce = all_reduce,
    .all_gather = all_gather,
    .reduce_scatter = reduce_scatter,
    .exchange = exchange,
    .wait = wait_for,
};
