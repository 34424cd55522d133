#include "worker/data/packing.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "worker/data/order.h"

enum { NONE = -1 };

static int32_t kept_length(const struct pt_packing *packing, int32_t number)
{
    const struct pt_conversation *conversation = &packing->conversations[number];
    return conversation->trained ? (int32_t)pt_min(conversation->length, packing->seq) : 0;
}

/* A counting sort. `places` receives where in by_length each conversation is, or NONE. */
static void sort_by_length(struct pt_packing *packing, int32_t longest, int32_t *places)
{
    int32_t *shorter = packing->shorter;
    for (int32_t i = 0; i < packing->count; i++)
        shorter[kept_length(packing, i)]++;
    shorter[0] = 0;
    for (int64_t length = 1; length <= (int64_t)longest + 1; length++)
        shorter[length] += shorter[length - 1];
    for (int32_t i = packing->count - 1; i >= 0; i--) {
        int32_t length = kept_length(packing, i);
        places[i] = length ? --shorter[length] : NONE;
        if (length)
            packing->by_length[places[i]] = i;
    }
}

/* The samples that have room left, in a stack for each amount of it. */
struct open_samples {
    int32_t *top;   /* [seq] */
    int32_t *below; /* for each sample */
    uint64_t *any;  /* a bit for each stack */
};

static void push(struct open_samples *open, int32_t sample, int32_t room)
{
    uint64_t bit = (uint64_t)1 << room % 64;
    open->below[sample] = open->any[room / 64] & bit ? open->top[room] : NONE;
    open->top[room] = sample;
    open->any[room / 64] |= bit;
}

static int32_t pop(struct open_samples *open, int32_t room)
{
    int32_t sample = open->top[room];
    open->top[room] = open->below[sample];
    if (open->top[room] == NONE)
        open->any[room / 64] &= ~((uint64_t)1 << room % 64);
    return sample;
}

/* The least room of any sample that has at least so much; seq stands for a new sample. */
static int32_t least_room(const struct open_samples *open, int32_t least, int32_t seq)
{
    for (int64_t at = least; at < seq; at += 64 - at % 64) {
        uint64_t bits = open->any[at / 64] >> at % 64;
        if (bits)
            return (int32_t)at + __builtin_ctzll(bits);
    }
    return seq;
}

/* `homes` receives the sample of each place in by_length. */
static void fit(struct pt_packing *packing, int32_t longest, struct open_samples *open,
                int32_t *homes)
{
    for (int32_t length = longest; length > 0; length--) {
        int32_t room = length, end = packing->shorter[(int64_t)length + 1];
        for (int32_t place = packing->shorter[length]; place < end;) {
            room = least_room(open, room, packing->seq);
            int32_t sample = room < packing->seq ? pop(open, room) : packing->samples++;
            int32_t left = room;
            /* It stays the best fit for as long as this length fits it. */
            for (; left >= length && place < end; left -= length)
                homes[place++] = sample;
            push(open, sample, left);
        }
    }
}

/* Numbers the samples anew as their conversations first occur. `numbers` is room for that. */
static void list_members(struct pt_packing *packing, const int32_t *places, int32_t *homes,
                         int32_t *numbers)
{
    int32_t *bounds = packing->bounds, numbered = 0;
    for (int32_t i = 0; i < packing->samples; i++)
        numbers[i] = NONE;
    for (int32_t i = 0; i < packing->count; i++) {
        if (places[i] == NONE)
            continue;
        int32_t *home = &homes[places[i]];
        if (numbers[*home] == NONE)
            numbers[*home] = numbered++;
        *home = numbers[*home];
        bounds[*home]++;
    }
    for (int32_t i = 0; i < packing->samples; i++)
        bounds[i + 1] += bounds[i];
    for (int32_t i = packing->count - 1; i >= 0; i--)
        if (places[i] != NONE)
            packing->members[--bounds[homes[places[i]]]] = places[i];
}

int pt_packing_make(struct pt_packing *packing, const struct pt_conversation *conversations,
                    int32_t count, int seq, struct pt_error *error)
{
    size_t size = (size_t)count + 1;
    *packing = (struct pt_packing){
        .conversations = conversations,
        .count = count,
        .seq = seq,
        .starts = calloc(size, sizeof(int64_t)),
        .by_length = calloc(size, sizeof(int32_t)),
        .shorter = calloc((size_t)seq + 2, sizeof(int32_t)),
        .members = calloc(size, sizeof(int32_t)),
        .bounds = calloc(size, sizeof(int32_t)),
    };
    struct open_samples open = {calloc(seq, sizeof(int32_t)), calloc(size, sizeof(int32_t)),
                                calloc(seq / 64 + 1, sizeof(uint64_t))};
    int32_t *places = calloc(size, sizeof *places), *homes = calloc(size, sizeof *homes);
    bool allocated = packing->starts && packing->by_length && packing->shorter &&
                     packing->members && packing->bounds && open.top && open.below && open.any &&
                     places && homes;
    if (allocated) {
        int32_t longest = 0;
        for (int32_t i = 0; i < count; i++) {
            packing->starts[i + 1] = packing->starts[i] + conversations[i].length;
            longest = (int32_t)pt_max(longest, kept_length(packing, i));
        }
        sort_by_length(packing, longest, places);
        fit(packing, longest, &open, homes);
        list_members(packing, places, homes, open.below);
    }
    free(open.top);
    free(open.below);
    free(open.any);
    free(places);
    free(homes);
    return allocated ? 0 : pt_out_of_memory(error);
}

void pt_packing_free(struct pt_packing *packing)
{
    free(packing->starts);
    free(packing->by_length);
    free(packing->shorter);
    free(packing->members);
    free(packing->bounds);
}

bool pt_packing_get(const struct pt_packing *packing, int64_t sample, int member, uint64_t key,
                    struct pt_packed *packed)
{
    if (member >= packing->bounds[sample + 1] - packing->bounds[sample])
        return false;
    int64_t place = packing->members[packing->bounds[sample] + member];
    int32_t length = kept_length(packing, packing->by_length[place]);
    int64_t first = packing->shorter[length],
            equals = packing->shorter[(int64_t)length + 1] - first;
    if (key && equals > 1)
        place = first + pt_shuffle(place - first, equals, pt_mix64(key ^ (uint64_t)length));
    int32_t number = packing->by_length[place];
    *packed =
        (struct pt_packed){packing->starts[number], length, packing->conversations[number].trained};
    return true;
}

void pt_packing_summarize(const struct pt_packing *packing, struct pt_packing_summary *summary)
{
    summary->conversations += packing->count;
    for (int32_t i = 0; i < packing->count; i++) {
        const struct pt_conversation *conversation = &packing->conversations[i];
        summary->cut += conversation->trained && conversation->length > packing->seq;
        summary->left_out += !conversation->trained;
        summary->longest = pt_max(summary->longest, conversation->length);
        summary->tokens += kept_length(packing, i);
        summary->trained += conversation->trained;
    }
}

/* No conversation of up to USUAL_SEQ is an outlier, and no seq grows past it for a better fill. */
enum { USUAL_SEQ = 4096, MOST_GROWTH = 4 };

static const double good_fill = 0.97;

/* The longest, but for outliers: those of over twice the 99th percentile. */
static int64_t longest_usual(const struct pt_conversation *conversations, int32_t count)
{
    int64_t longest = 1;
    for (int32_t i = 0; i < count; i++)
        longest = pt_max(longest, conversations[i].length);
    int64_t percentile = longest;
    for (int64_t low = 0; percentile - low > 1;) {
        int64_t middle = (low + percentile) / 2, longer = 0;
        for (int32_t i = 0; i < count; i++)
            longer += conversations[i].length > middle;
        *(longer > count / 100 ? &low : &percentile) = middle;
    }
    return pt_min(longest, pt_max(2 * percentile, USUAL_SEQ));
}

int pt_packing_choose_seq(const struct pt_conversation *conversations, int32_t count, int most,
                          int *seq, struct pt_error *error)
{
    int64_t least = pt_round_up(longest_usual(conversations, count), PT_SEQ_MULTIPLE);
    int64_t last = pt_min(pt_min(MOST_GROWTH * least, USUAL_SEQ), most);
    *seq = (int)pt_min(least, most);
    double best = 0;
    for (int64_t tried = least; tried <= last && best < good_fill;
         tried += pt_round_up(least / 2, PT_SEQ_MULTIPLE)) {
        struct pt_packing packing;
        int status = pt_packing_make(&packing, conversations, count, (int)tried, error);
        /* One sample may be all but empty, whatever the seq. */
        double fill = status ? 0
                             : (double)(packing.starts[count] + tried) /
                                   (double)(pt_max(packing.samples, 1) * tried);
        pt_packing_free(&packing);
        if (status)
            return -1;
        if (fill > best) {
            best = fill;
            *seq = (int)tried;
        }
    }
    return 0;
}
