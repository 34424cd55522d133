#include "worker/tools/links/transfers.h"

#include "common/arithmetic.h"

enum { TERM_LIMIT = 64 }; /* bf16 holds these, and fp32 the sum of 2^18 of them */

float pt_link_term(int member, int64_t at)
{
    return (float)(pt_mix64((uint64_t)member << 40 | (uint64_t)at) % TERM_LIMIT);
}

static struct pt_event start_gather(const struct pt_link_call *call)
{
    return pt_all_gather(call->group, call->received, call->sent);
}

static float gathered(const struct pt_link_call *call, int64_t at)
{
    return pt_link_term((int)(at / call->part), at % call->part);
}

static struct pt_event start_scatter(const struct pt_link_call *call)
{
    return pt_reduce_scatter(call->group, call->received, call->sent);
}

static float summed(const struct pt_link_call *call, int64_t at)
{
    float sum = 0;
    for (int member = 0; member < call->group->size; member++)
        sum += pt_link_term(member, call->group->index * call->part + at);
    return sum;
}

static bool is_member(const struct pt_link_call *call, int peer)
{
    return peer >= 0 && peer < call->group->size;
}

static struct pt_event shift(const struct pt_link_call *call, int to, int from)
{
    int count = 0;
    if (is_member(call, to))
        call->messages[count++] = (struct pt_message){call->sent, to, true};
    if (is_member(call, from))
        call->messages[count++] = (struct pt_message){call->received, from, false};
    return pt_exchange(call->group, call->messages, count);
}

static float shifted(const struct pt_link_call *call, int from, int64_t at)
{
    return is_member(call, from) ? pt_link_term(from, at) : PT_LINK_UNTOUCHED;
}

static int round_the_ring(const struct pt_link_call *call, int step)
{
    return (call->group->index + call->group->size + step) % call->group->size;
}

static struct pt_event start_ring(const struct pt_link_call *call)
{
    return shift(call, round_the_ring(call, 1), round_the_ring(call, -1));
}

static float passed_on(const struct pt_link_call *call, int64_t at)
{
    return shifted(call, round_the_ring(call, -1), at);
}

static struct pt_event start_forward(const struct pt_link_call *call)
{
    return shift(call, call->group->index + 1, call->group->index - 1);
}

static float from_earlier(const struct pt_link_call *call, int64_t at)
{
    return shifted(call, call->group->index - 1, at);
}

static struct pt_event start_backward(const struct pt_link_call *call)
{
    return shift(call, call->group->index - 1, call->group->index + 1);
}

static float from_later(const struct pt_link_call *call, int64_t at)
{
    return shifted(call, call->group->index + 1, at);
}

static struct pt_event start_all_to_all(const struct pt_link_call *call)
{
    int count = 0;
    for (int step = 1; step < call->group->size; step++) {
        int to = round_the_ring(call, step), from = round_the_ring(call, -step);
        call->messages[count++] =
            (struct pt_message){pt_cols(call->sent, to * call->part, call->part), to, true};
        call->messages[count++] = (struct pt_message){
            pt_cols(call->received, from * call->part, call->part), from, false};
    }
    return pt_exchange(call->group, call->messages, count);
}

static float dealt(const struct pt_link_call *call, int64_t at)
{
    int from = (int)(at / call->part), own = call->group->index;
    return from == own ? PT_LINK_UNTOUCHED : pt_link_term(from, own * call->part + at % call->part);
}

static const struct pt_link_transfer gather = {"all-gather", false, true, start_gather, gathered},
                                     scatter = {"reduce-scatter", true, false, start_scatter,
                                                summed},
                                     ring = {"ring", false, false, start_ring, passed_on},
                                     forward = {"send-forward", false, false, start_forward,
                                                from_earlier},
                                     backward = {"send-backward", false, false, start_backward,
                                                 from_later},
                                     all_to_all = {"all-to-all", true, true, start_all_to_all,
                                                   dealt};

const struct pt_link_test pt_link_tests[PT_LINK_TESTS] = {
    {PT_TP, &gather},  {PT_TP, &scatter}, {PT_CP, &ring},     {PT_DP, &gather},
    {PT_DP, &scatter}, {PT_PP, &forward}, {PT_PP, &backward}, {PT_EP, &all_to_all},
};
