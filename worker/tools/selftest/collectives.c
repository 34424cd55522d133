/*
 * Cases for the collectives. Each rank can work out what any other sends, and so what it must
 * receive. The values are small integers, so even bf16 sums are exact in any order.
 */
#include <stdio.h>
#include <stdlib.h>

#include "worker/tools/selftest/case.h"

enum { FP32 = 1, IN_PLACE = 2, ENDS_ONLY = 4 };
enum { TERMS = 16 }; /* of a sum at most, each below 16: bf16 holds every integer up to 256 */

/* A shape is one of these on one stream: about the number of elements in a whole tensor. */
static const int sizes[] = {1, 20011};
enum { SHAPES = PT_STREAM_COUNT * PT_COUNT(sizes) };

/*
 * The world in order, then backwards, so that an index is not a rank. On the later streams a
 * world of 4 or more splits into even and odd ranks.
 */
int pt_case_join_groups(struct pt_case_side side, int rank, int world,
                        struct pt_case_group groups[PT_STREAM_COUNT], struct pt_error *error)
{
    int *ranks = calloc((size_t)world, sizeof *ranks), result = 0;
    if (!ranks)
        return pt_out_of_memory(error);
    for (int stream = 0; stream < PT_STREAM_COUNT && result == 0; stream++) {
        char name[32];
        snprintf(name, sizeof name, "self-test-%d", stream);
        struct pt_membership members = {.name = name, .ranks = ranks, .usage = PT_USAGE_RING};
        for (int i = 0; i < world; i++) {
            int member = stream % 2 ? world - 1 - i : i;
            if (member == rank)
                members.index = members.size;
            if (stream < 2 || world < 4 || member % 2 == rank % 2)
                ranks[members.size++] = member;
        }
        groups[stream] = (struct pt_case_group){.size = members.size, .index = members.index};
        result = side.backend->collective->join(side.device, &members, &groups[stream].communicator,
                                                error);
    }
    free(ranks);
    return result;
}

static enum pt_stream stream_of(const struct pt_case *t)
{
    return t->shape % PT_STREAM_COUNT;
}

static const struct pt_case_group *group_of(const struct pt_case *t)
{
    return &t->groups[stream_of(t)];
}

static int64_t part_size(const struct pt_case *t)
{
    return pt_ceil_div(sizes[t->shape / PT_STREAM_COUNT], group_of(t)->size);
}

/* An integer below `limit`, known to every rank. */
static float pattern(const struct pt_case *t, int64_t member, int64_t row, int64_t col, int limit)
{
    uint64_t key = pt_mix64(pt_mix64((uint64_t)t->number << 32 | (uint64_t)member) + (uint64_t)row);
    return (float)(pt_mix64(key + (uint64_t)col) % (uint64_t)limit);
}

/* In a large group, the members take turns to add something other than 0. */
static int64_t turns(const struct pt_case *t)
{
    return pt_ceil_div(group_of(t)->size, TERMS);
}

static float own_term(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)draw;
    int member = group_of(t)->index;
    return member % turns(t) == col % turns(t) ? pattern(t, member, row, col, 16) : 0;
}

static float whole_sum(const struct pt_case *t, int64_t row, int64_t col)
{
    float sum = 0;
    for (int64_t member = col % turns(t); member < group_of(t)->size; member += turns(t))
        sum += pattern(t, member, row, col, 16);
    return sum;
}

static float part_sum(const struct pt_case *t, int64_t row, int64_t col)
{
    return whole_sum(t, group_of(t)->index + row, col);
}

static float own_message(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    (void)draw;
    return pattern(t, group_of(t)->index, row, col, 256);
}

static float own_part_only(const struct pt_case *t, int64_t row, int64_t col, float draw)
{
    return row == group_of(t)->index ? own_message(t, 0, col, draw) : -1;
}

static float gathered(const struct pt_case *t, int64_t row, int64_t col)
{
    return pattern(t, row, 0, col, 256);
}

static int neighbour(const struct pt_case *t, int step)
{
    return (group_of(t)->index + group_of(t)->size + step) % group_of(t)->size;
}

static float from_previous(const struct pt_case *t, int64_t row, int64_t col)
{
    return pattern(t, neighbour(t, -1), row, col, 256);
}

/* Rows are parts. */
static struct pt_tensor operand(struct pt_case *t, struct pt_operand operand)
{
    operand.cols = part_size(t);
    operand.type = t->mode & FP32 ? PT_FP32 : PT_NO_DTYPE;
    operand.dense = operand.packed = operand.tolerance.exact = true;
    return pt_case_operand(t, operand);
}

#define OPERAND(t, role_, name_, ...)                                                              \
    operand(t, (struct pt_operand){.role = (role_), .name = (name_), .rows = __VA_ARGS__})

#define START(t, operation, ...)                                                                   \
    ((t)->failure.status ? (struct pt_event){0}                                                    \
                         : (t)->tested->collective->operation(group_of(t)->communicator,           \
                                                              stream_of(t), __VA_ARGS__))

static void finish(const struct pt_case *t, struct pt_event event)
{
    if (stream_of(t) != PT_STREAM_COMPUTE)
        t->tested->collective->wait(t->side.device, event);
}

static void all_reduce(struct pt_case *t)
{
    struct pt_tensor x =
        OPERAND(t, PT_UPDATED, "x", group_of(t)->size, .value = own_term, .expected = whole_sum);
    finish(t, START(t, all_reduce, x));
}

static void all_gather(struct pt_case *t)
{
    struct pt_tensor whole =
        OPERAND(t, t->mode & IN_PLACE ? PT_UPDATED : PT_WRITTEN, "whole", group_of(t)->size,
                .value = own_part_only, .expected = gathered);
    struct pt_tensor part = t->mode & IN_PLACE
                                ? pt_rows(whole, group_of(t)->index, 1)
                                : OPERAND(t, PT_READ, "part", 1, .value = own_message);
    finish(t, START(t, all_gather, whole, part));
}

/*
 * In place, only the caller's part is defined, so a gather follows. Nothing waits in between,
 * which also shows that the stream keeps its order.
 */
static void reduce_scatter(struct pt_case *t)
{
    struct pt_tensor whole = OPERAND(t, t->mode & IN_PLACE ? PT_UPDATED : PT_READ, "whole",
                                     group_of(t)->size, .value = own_term, .expected = whole_sum);
    struct pt_tensor part = t->mode & IN_PLACE
                                ? pt_rows(whole, group_of(t)->index, 1)
                                : OPERAND(t, PT_WRITTEN, "part", 1, .expected = part_sum);
    struct pt_event event = START(t, reduce_scatter, part, whole);
    finish(t, t->mode & IN_PLACE ? START(t, all_gather, whole, part) : event);
}

/* Two messages in turn, which must not swap, to the next member: from all, or from the last. */
static void exchange(struct pt_case *t)
{
    const struct pt_case_group *group = group_of(t);
    struct pt_message messages[2][2];
    int count = 0;
    if (!(t->mode & ENDS_ONLY) || group->index == group->size - 1) {
        struct pt_tensor sent = OPERAND(t, PT_READ, "sent", 2, .value = own_message);
        for (int i = 0; i < 2; i++)
            messages[i][count] = (struct pt_message){pt_rows(sent, i, 1), neighbour(t, 1), true};
        count++;
    }
    if (!(t->mode & ENDS_ONLY) || group->index == 0) {
        struct pt_tensor got = OPERAND(t, PT_WRITTEN, "received", 2, .expected = from_previous);
        for (int i = 0; i < 2; i++)
            messages[i][count] = (struct pt_message){pt_rows(got, i, 1), neighbour(t, -1), false};
        count++;
    }
    if (count == 0)
        return;
    START(t, exchange, messages[0], count);
    finish(t, START(t, exchange, messages[1], count));
}

const struct pt_suite pt_all_reduce_suite = {all_reduce, SHAPES,
                                             .modes = {{"compute type", 0}, {"fp32", FP32}}};
const struct pt_suite pt_all_gather_suite = {all_gather, SHAPES,
                                             .modes = {{"compute type", 0},
                                                       {"fp32", FP32},
                                                       {"in place", IN_PLACE},
                                                       {"fp32, in place", FP32 | IN_PLACE}}};
const struct pt_suite pt_reduce_scatter_suite = {reduce_scatter, SHAPES,
                                                 .modes = {{"compute type", 0},
                                                           {"fp32", FP32},
                                                           {"in place", IN_PLACE},
                                                           {"fp32, in place", FP32 | IN_PLACE}}};
const struct pt_suite pt_exchange_suite = {
    exchange, SHAPES, .modes = {{"ring", 0}, {"fp32, ring", FP32}, {"one pair", ENDS_ONLY}}};
