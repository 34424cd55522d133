#include "worker/parallel/expert.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

/* What a pass keeps of the group's counts: rows of `experts` numbers each, and then one more. */
enum traffic_row {
    OUTGOING, /* copies that this rank has for each expert */
    PLACES,   /* where those start in the queue of the expert's rank */
    INCOMING, /* [this rank's experts, ep]: the runs that make up its own queue */
    ROUNDS,
};

struct pt_dispatcher {
    int layers;
    int64_t traffic_size;
    int32_t *traffic;            /* [in_flight, layers, traffic_size] */
    float *counts;               /* PT_ALL_COUNTS */
    int32_t *slots;              /* PT_CHOICES, and then PT_SLOTS */
    int32_t *tally;              /* [experts], scratch */
    int32_t *rows;               /* [this rank's experts] */
    struct pt_message *messages; /* at most one out and one in for each peer */
    struct pt_span *arrivals;    /* [ep]: each sender's rows of PT_TRANSIT */
    int32_t *transit_slots;      /* PT_TRANSIT_SLOTS */
    int32_t *ascending;          /* 0, 1, 2 and so on, from which its runs are copied */
    /* The pass and the round that the arrivals and slots describe; NULL for none. */
    const int32_t *arranged;
    int arranged_round;
};

int pt_dispatcher_open(struct pt_dispatcher **dispatcher, const struct pt_shard *shard,
                       int in_flight, struct pt_error *error)
{
    size_t experts = shard->job.model.experts, traffic = ROUNDS * experts + 1;
    *dispatcher = NULL;
    if (experts == 0)
        return 0;
    struct pt_dispatcher *fresh = *dispatcher = malloc(sizeof *fresh);
    if (!fresh)
        return pt_out_of_memory(error);
    *fresh = (struct pt_dispatcher){
        .layers = shard->chunk_layers,
        .traffic_size = (int64_t)traffic,
        .traffic = calloc(traffic * in_flight * shard->chunk_layers, sizeof(int32_t)),
        .counts = calloc(experts * shard->job.degrees.ep * shard->job.mbs, sizeof(float)),
        .slots = calloc((size_t)shard->own_tokens.count * shard->job.model.top_k, sizeof(int32_t)),
        .tally = calloc(experts, sizeof(int32_t)),
        .rows = calloc(shard->experts.count, sizeof(int32_t)),
        .messages = calloc(2 * (size_t)shard->job.degrees.ep, sizeof(struct pt_message)),
        .arrivals = calloc(shard->job.degrees.ep, sizeof(struct pt_span)),
        .transit_slots = calloc(shard->expert_capacity, sizeof(int32_t)),
        .ascending = calloc(shard->expert_capacity, sizeof(int32_t)),
    };
    if (!fresh->traffic || !fresh->counts || !fresh->slots || !fresh->tally || !fresh->rows ||
        !fresh->messages || !fresh->arrivals || !fresh->transit_slots || !fresh->ascending)
        return pt_out_of_memory(error);
    for (int row = 0; row < shard->expert_capacity; row++)
        fresh->ascending[row] = row;
    return 0;
}

void pt_dispatcher_close(struct pt_dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    free(dispatcher->traffic);
    free(dispatcher->counts);
    free(dispatcher->slots);
    free(dispatcher->tally);
    free(dispatcher->rows);
    free(dispatcher->messages);
    free(dispatcher->arrivals);
    free(dispatcher->transit_slots);
    free(dispatcher->ascending);
    free(dispatcher);
}

int32_t *pt_dispatcher_traffic(struct pt_dispatcher *dispatcher, int layer, int saved)
{
    int index = saved * dispatcher->layers + layer;
    return dispatcher->traffic + index * dispatcher->traffic_size;
}

static int32_t *traffic_of(const struct pt_pass *pass, enum traffic_row row)
{
    return pass->traffic + (int64_t)row * pass->shard->job.model.experts;
}

/* Adds to `sums` what the ranks from `first` up to `end` have for each expert, in all sequences. */
static void add_senders(const struct pt_pass *pass, int32_t *restrict sums, int first, int end)
{
    int experts = pass->shard->job.model.experts, sequences = pass->shard->job.mbs;
    int whole = experts & ~3; /* a loop with no remainder becomes vector code even at -O2 */
    for (int64_t row = (int64_t)first * sequences; row < (int64_t)end * sequences; row++) {
        const float *restrict counts = pass->dispatcher->counts + row * experts;
        for (int expert = 0; expert < whole; expert++)
            sums[expert] += (int32_t)counts[expert];
        for (int expert = whole; expert < experts; expert++)
            sums[expert] += (int32_t)counts[expert];
    }
}

/* Finds this rank's runs in all the queues, and the longest of those. */
static void plan_outgoing(const struct pt_pass *pass)
{
    const struct pt_group *group = &pass->mesh->expert;
    int experts = pass->shard->job.model.experts, per_rank = pass->shard->experts.count;
    int32_t *outgoing = traffic_of(pass, OUTGOING), *places = traffic_of(pass, PLACES);
    int32_t *behind = memset(pass->dispatcher->tally, 0, experts * sizeof *behind);
    add_senders(pass, places, 0, group->index);
    add_senders(pass, outgoing, group->index, group->index + 1);
    add_senders(pass, behind, group->index + 1, group->size);

    int64_t longest = 0;
    for (int first = 0; first < experts; first += per_rank) {
        int32_t queue = 0;
        for (int expert = first; expert < first + per_rank; expert++) {
            places[expert] += queue;
            queue = places[expert] + outgoing[expert] + behind[expert];
        }
        longest = pt_max(longest, queue);
    }
    *traffic_of(pass, ROUNDS) = (int32_t)pt_ceil_div(longest, pass->shard->expert_capacity);
}

static void plan_incoming(const struct pt_pass *pass)
{
    int senders = pass->mesh->expert.size, experts = pass->shard->job.model.experts;
    int32_t *incoming = traffic_of(pass, INCOMING);
    const float *counts = pass->dispatcher->counts + pass->shard->experts.first;
    for (int sender = 0; sender < senders; sender++)
        for (int sequence = 0; sequence < pass->shard->job.mbs; sequence++, counts += experts)
            for (int i = 0; i < pass->shard->experts.count; i++)
                incoming[i * senders + sender] += (int32_t)counts[i];
}

/* A counting sort, which turns each choice into its copy's place. */
static void sort_choices(const struct pt_pass *pass)
{
    int32_t *next_slot = pass->dispatcher->tally, *slots = pass->dispatcher->slots;
    const int32_t *outgoing = traffic_of(pass, OUTGOING);
    for (int expert = 0, slot = 0; expert < pass->shard->job.model.experts; expert++) {
        next_slot[expert] = slot;
        slot += outgoing[expert];
    }
    for (int64_t i = 0; i < pt_tensor_count(pass->buffer[PT_CHOICES]); i++)
        slots[i] = next_slot[slots[i]]++;
}

int pt_expert_plan(const struct pt_pass *pass, struct pt_error *error)
{
    struct pt_dispatcher *dispatcher = pass->dispatcher;
    const struct pt_group *group = &pass->mesh->expert;
    struct pt_tensor counts = pass->buffer[PT_EXPERT_COUNTS];
    if (group->size > 1) {
        pt_all_gather(group, pass->buffer[PT_ALL_COUNTS], counts);
        counts = pass->buffer[PT_ALL_COUNTS];
    }
    pass->engine->backend->device->download(pass->device, dispatcher->counts, counts);
    if (pt_engine_fetch(pass->engine, dispatcher->slots, pass->buffer[PT_CHOICES], error))
        return -1;
    memset(pass->traffic, 0, dispatcher->traffic_size * sizeof *pass->traffic);
    dispatcher->arranged = NULL;
    plan_outgoing(pass);
    plan_incoming(pass);
    sort_choices(pass);
    pt_engine_upload(pass->engine, pass->buffer[PT_SLOTS], dispatcher->slots);
    return 0;
}

int pt_expert_rounds(const struct pt_pass *pass)
{
    return *traffic_of(pass, ROUNDS);
}

/* Of `count` rows that start at `start` from a round's first, those in it, as rows of its buffers.
 */
static struct pt_span in_round(int64_t start, int64_t count, int64_t capacity)
{
    int64_t first = pt_max(start, 0), end = pt_min(start + count, capacity);
    return (struct pt_span){(int)first, (int)pt_max(end - first, 0)};
}

const int32_t *pt_expert_rows(const struct pt_pass *pass, int round)
{
    const int32_t *incoming = traffic_of(pass, INCOMING);
    int64_t capacity = pass->shard->expert_capacity, start = -round * capacity;
    for (int i = 0; i < pass->shard->experts.count; i++) {
        int64_t count = 0;
        for (int sender = 0; sender < pass->mesh->expert.size; sender++)
            count += *incoming++;
        pass->dispatcher->rows[i] = in_round(start, count, capacity).count;
        start += count;
    }
    return pass->dispatcher->rows;
}

/* Whether a round's rows travel in another order than the experts take them in. */
static bool reorders(const struct pt_pass *pass)
{
    return pt_tensor_count(pass->buffer[PT_TRANSIT]) > 0;
}

/* Walks this rank's queue, and adds each sender's runs in the round to its arrivals. */
static void walk_queue(const struct pt_pass *pass, int round, int32_t *slots)
{
    const int32_t *counts = traffic_of(pass, INCOMING);
    int64_t capacity = pass->shard->expert_capacity, start = -round * capacity;
    for (int i = 0; i < pass->shard->experts.count; i++) {
        for (int sender = 0; sender < pass->mesh->expert.size; sender++, start += *counts++) {
            struct pt_span run = in_round(start, *counts, capacity);
            struct pt_span *arrival = &pass->dispatcher->arrivals[sender];
            if (slots && run.count > 0)
                memcpy(slots + arrival->first + arrival->count,
                       pass->dispatcher->ascending + run.first, run.count * sizeof *slots);
            arrival->count += run.count;
        }
    }
}

static int rows_arriving(const struct pt_pass *pass)
{
    struct pt_span last = pass->dispatcher->arrivals[pass->mesh->expert.size - 1];
    return last.first + last.count;
}

/* Fills in the arrivals and PT_TRANSIT_SLOTS, unless they are this round's already. */
static void arrange(const struct pt_pass *pass, int round)
{
    struct pt_dispatcher *dispatcher = pass->dispatcher;
    struct pt_span *arrivals = dispatcher->arrivals;
    int senders = pass->mesh->expert.size;
    if (dispatcher->arranged == pass->traffic && dispatcher->arranged_round == round)
        return;
    dispatcher->arranged = pass->traffic;
    dispatcher->arranged_round = round;
    memset(arrivals, 0, senders * sizeof *arrivals);
    walk_queue(pass, round, NULL);
    for (int sender = 1; sender < senders; sender++)
        arrivals[sender].first = arrivals[sender - 1].first + arrivals[sender - 1].count;
    if (!reorders(pass) || rows_arriving(pass) == 0)
        return;
    for (int sender = 0; sender < senders; sender++)
        arrivals[sender].count = 0;
    walk_queue(pass, round, dispatcher->transit_slots);
    pt_engine_upload(pass->engine, pt_rows(pass->buffer[PT_TRANSIT_SLOTS], 0, rows_arriving(pass)),
                     dispatcher->transit_slots);
}

/* The sorted copies that `host` takes in a round. Moves `slot` from its first copy past its last.
 */
static struct pt_span departures(const struct pt_pass *pass, int round, int host, int *slot)
{
    const int32_t *counts = traffic_of(pass, OUTGOING), *places = traffic_of(pass, PLACES);
    int per_rank = pass->shard->experts.count;
    int64_t capacity = pass->shard->expert_capacity;
    struct pt_span all = {0};
    for (int expert = host * per_rank; expert < (host + 1) * per_rank; expert++) {
        int64_t start = places[expert] - round * capacity;
        struct pt_span run = in_round(start, counts[expert], capacity);
        if (all.count == 0 && run.count > 0)
            all.first = (int)(*slot + run.first - start);
        all.count += run.count;
        *slot += counts[expert];
    }
    return all;
}

/* Between the sorted copies and the rows by sender. This rank's own are copied. */
static void exchange(const struct pt_pass *pass, int round, struct pt_tensor sorted,
                     struct pt_tensor by_sender, bool outward)
{
    const struct pt_group *group = &pass->mesh->expert;
    struct pt_message *messages = pass->dispatcher->messages;
    int count = 0, slot = 0;
    for (int peer = 0; peer < group->size; peer++) {
        struct pt_span ours = departures(pass, round, peer, &slot);
        struct pt_span theirs = pass->dispatcher->arrivals[peer];
        struct pt_tensor here = pt_rows(sorted, ours.first, ours.count);
        struct pt_tensor there = pt_rows(by_sender, theirs.first, theirs.count);
        if (peer == group->index && ours.count > 0)
            pass->ops->copy(pass->device, outward ? there : here, outward ? here : there);
        if (peer != group->index && ours.count > 0)
            messages[count++] = (struct pt_message){here, peer, outward};
        if (peer != group->index && theirs.count > 0)
            messages[count++] = (struct pt_message){there, peer, !outward};
    }
    pt_exchange(group, messages, count);
}

static void move_round(const struct pt_pass *pass, int round, struct pt_tensor sorted,
                       struct pt_tensor queued, bool outward)
{
    arrange(pass, round);
    int rows = rows_arriving(pass);
    if (!reorders(pass) || rows == 0) {
        exchange(pass, round, sorted, queued, outward);
        return;
    }
    struct pt_dispatch reorder = {
        .tokens = pt_rows(pass->buffer[PT_TRANSIT], 0, rows),
        .copies = pt_rows(queued, 0, rows),
        .slots = pt_rows(pass->buffer[PT_TRANSIT_SLOTS], 0, rows),
    };
    if (!outward)
        pass->ops->combine(pass->device, &reorder);
    exchange(pass, round, sorted, reorder.tokens, outward);
    if (outward)
        pass->ops->scatter(pass->device, &reorder);
}

void pt_expert_dispatch(const struct pt_pass *pass, int round, enum pt_buffer to_experts,
                        enum pt_buffer from_sorted)
{
    move_round(pass, round, pass->buffer[from_sorted], pass->buffer[to_experts], true);
}

void pt_expert_return(const struct pt_pass *pass, int round, enum pt_buffer to_sorted,
                      enum pt_buffer from_experts)
{
    move_round(pass, round, pass->buffer[to_sorted], pass->buffer[from_experts], false);
}
