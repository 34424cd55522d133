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
    const struct pt_shard *shard;
    const struct pt_group *group;
    int experts;
    int64_t traffic_size;
    int32_t *traffic;            /* [in_flight, layers, traffic_size] */
    float *counts;               /* routes.all_counts */
    int32_t *slots;              /* routes.choices, and then routes.slots */
    int32_t *scratch;            /* [experts] */
    int32_t *rows;               /* [this rank's experts] */
    struct pt_message *messages; /* at most one out and one in for each peer */
    struct pt_span *arrivals;    /* [ep]: each sender's rows of routes.transit */
    int32_t *transit_slots;      /* routes.transit_slots */
    int32_t *ascending;          /* 0, 1, 2 and so on, from which its runs are copied */
    /* The pass and the round that the arrivals and slots describe; NULL for none. */
    const int32_t *arranged;
    int arranged_round;
    /* Since the load was last taken. */
    int64_t *received; /* [layers, this rank's experts] */
    int64_t passes, rounds;
};

int pt_dispatcher_open(struct pt_dispatcher **dispatcher, const struct pt_shard *shard,
                       const struct pt_group *group, int in_flight, struct pt_error *error)
{
    size_t experts = pt_model_experts(&shard->job.model), traffic = ROUNDS * experts + 1;
    *dispatcher = NULL;
    if (experts == 0)
        return 0;
    struct pt_dispatcher *fresh = *dispatcher = malloc(sizeof *fresh);
    if (!fresh)
        return pt_out_of_memory(error);
    *fresh = (struct pt_dispatcher){
        .shard = shard,
        .group = group,
        .experts = (int)experts,
        .traffic_size = (int64_t)traffic,
        .traffic = calloc(traffic * in_flight * shard->chunk_layers, sizeof(int32_t)),
        .counts = calloc(experts * shard->job.degrees.ep * shard->job.mbs, sizeof(float)),
        .slots = calloc((size_t)shard->own_tokens.count * shard->job.model.specs[0].mlp.top_k,
                        sizeof(int32_t)),
        .scratch = calloc(experts, sizeof(int32_t)),
        .rows = calloc(shard->experts.count, sizeof(int32_t)),
        .messages = calloc(2 * (size_t)shard->job.degrees.ep, sizeof(struct pt_message)),
        .arrivals = calloc(shard->job.degrees.ep, sizeof(struct pt_span)),
        .transit_slots = calloc(shard->expert_capacity, sizeof(int32_t)),
        .received = calloc((size_t)shard->layers * shard->experts.count, sizeof(int64_t)),
        .ascending = calloc(shard->expert_capacity, sizeof(int32_t)),
    };
    if (!fresh->traffic || !fresh->counts || !fresh->slots || !fresh->scratch || !fresh->rows ||
        !fresh->messages || !fresh->arrivals || !fresh->transit_slots || !fresh->ascending ||
        !fresh->received)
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
    free(dispatcher->scratch);
    free(dispatcher->rows);
    free(dispatcher->messages);
    free(dispatcher->arrivals);
    free(dispatcher->transit_slots);
    free(dispatcher->ascending);
    free(dispatcher->received);
    free(dispatcher);
}

struct pt_routes pt_dispatcher_routes(struct pt_dispatcher *dispatcher, int layer, int saved)
{
    int index = saved * dispatcher->shard->chunk_layers + layer;
    return (struct pt_routes){dispatcher,
                              .traffic = dispatcher->traffic + index * dispatcher->traffic_size};
}

static const struct pt_engine *engine_of(const struct pt_routes *routes)
{
    return routes->dispatcher->group->engine;
}

static int32_t *traffic_of(const struct pt_routes *routes, enum traffic_row row)
{
    return routes->traffic + (int64_t)row * routes->dispatcher->experts;
}

/* Adds to `sums` what the ranks from `first` up to `end` have for each expert, in all sequences. */
static void add_senders(const struct pt_routes *routes, int32_t *restrict sums, int first, int end)
{
    int experts = routes->dispatcher->experts, sequences = routes->dispatcher->shard->job.mbs;
    int whole = experts & ~3; /* a loop with no remainder becomes vector code even at -O2 */
    for (int64_t row = (int64_t)first * sequences; row < (int64_t)end * sequences; row++) {
        const float *restrict counts = routes->dispatcher->counts + row * experts;
        for (int expert = 0; expert < whole; expert++)
            sums[expert] += (int32_t)counts[expert];
        for (int expert = whole; expert < experts; expert++)
            sums[expert] += (int32_t)counts[expert];
    }
}

/* Finds this rank's runs in all the queues, and the longest of those. */
static void plan_outgoing(const struct pt_routes *routes)
{
    const struct pt_group *group = routes->dispatcher->group;
    int experts = routes->dispatcher->experts, per_rank = routes->dispatcher->shard->experts.count;
    int32_t *outgoing = traffic_of(routes, OUTGOING), *places = traffic_of(routes, PLACES);
    int32_t *behind = memset(routes->dispatcher->scratch, 0, experts * sizeof *behind);
    add_senders(routes, places, 0, group->index);
    add_senders(routes, outgoing, group->index, group->index + 1);
    add_senders(routes, behind, group->index + 1, group->size);

    int64_t longest = 0;
    for (int first = 0; first < experts; first += per_rank) {
        int32_t queue = 0;
        for (int expert = first; expert < first + per_rank; expert++) {
            places[expert] += queue;
            queue = places[expert] + outgoing[expert] + behind[expert];
        }
        longest = pt_max(longest, queue);
    }
    *traffic_of(routes, ROUNDS) =
        (int32_t)pt_ceil_div(longest, routes->dispatcher->shard->expert_capacity);
}

static void plan_incoming(const struct pt_routes *routes)
{
    int senders = routes->dispatcher->group->size, experts = routes->dispatcher->experts;
    int32_t *incoming = traffic_of(routes, INCOMING);
    const float *counts = routes->dispatcher->counts + routes->dispatcher->shard->experts.first;
    for (int sender = 0; sender < senders; sender++)
        for (int sequence = 0; sequence < routes->dispatcher->shard->job.mbs;
             sequence++, counts += experts)
            for (int i = 0; i < routes->dispatcher->shard->experts.count; i++)
                incoming[i * senders + sender] += (int32_t)counts[i];
}

/* A counting sort, which turns each choice into its copy's place. */
static void sort_choices(const struct pt_routes *routes)
{
    int32_t *next_slot = routes->dispatcher->scratch, *slots = routes->dispatcher->slots;
    const int32_t *outgoing = traffic_of(routes, OUTGOING);
    for (int expert = 0, slot = 0; expert < routes->dispatcher->experts; expert++) {
        next_slot[expert] = slot;
        slot += outgoing[expert];
    }
    for (int64_t i = 0; i < pt_tensor_count(routes->choices); i++)
        slots[i] = next_slot[slots[i]]++;
}

int pt_expert_plan(const struct pt_routes *routes, struct pt_error *error)
{
    struct pt_dispatcher *dispatcher = routes->dispatcher;
    const struct pt_group *group = routes->dispatcher->group;
    struct pt_tensor counts = routes->counts;
    if (group->size > 1) {
        pt_all_gather(group, routes->all_counts, counts);
        counts = routes->all_counts;
    }
    engine_of(routes)->backend->device->download(engine_of(routes)->device, dispatcher->counts,
                                                 counts);
    if (pt_engine_fetch(engine_of(routes), dispatcher->slots, routes->choices, error))
        return -1;
    memset(routes->traffic, 0, dispatcher->traffic_size * sizeof *routes->traffic);
    dispatcher->arranged = NULL;
    plan_outgoing(routes);
    plan_incoming(routes);
    sort_choices(routes);
    pt_engine_upload(engine_of(routes), routes->slots, dispatcher->slots);
    return 0;
}

int pt_expert_rounds(const struct pt_routes *routes)
{
    return *traffic_of(routes, ROUNDS);
}

/* Of `count` rows that start at `start` from a round's first, those in it, as rows of its buffers.
 */
static struct pt_span in_round(int64_t start, int64_t count, int64_t capacity)
{
    int64_t first = pt_max(start, 0), end = pt_min(start + count, capacity);
    return (struct pt_span){(int)first, (int)pt_max(end - first, 0)};
}

const int32_t *pt_expert_rows(const struct pt_routes *routes, int round)
{
    const int32_t *incoming = traffic_of(routes, INCOMING);
    int64_t capacity = routes->dispatcher->shard->expert_capacity, start = -round * capacity;
    for (int i = 0; i < routes->dispatcher->shard->experts.count; i++) {
        int64_t count = 0;
        for (int sender = 0; sender < routes->dispatcher->group->size; sender++)
            count += *incoming++;
        routes->dispatcher->rows[i] = in_round(start, count, capacity).count;
        start += count;
    }
    return routes->dispatcher->rows;
}

/* Whether a round's rows travel in another order than the experts take them in. */
static bool reorders(const struct pt_routes *routes)
{
    return pt_tensor_count(routes->transit) > 0;
}

/* Walks this rank's queue, and adds each sender's runs in the round to its arrivals. */
static void walk_queue(const struct pt_routes *routes, int round, int32_t *slots)
{
    const int32_t *counts = traffic_of(routes, INCOMING);
    int64_t capacity = routes->dispatcher->shard->expert_capacity, start = -round * capacity;
    for (int i = 0; i < routes->dispatcher->shard->experts.count; i++) {
        for (int sender = 0; sender < routes->dispatcher->group->size;
             sender++, start += *counts++) {
            struct pt_span run = in_round(start, *counts, capacity);
            struct pt_span *arrival = &routes->dispatcher->arrivals[sender];
            if (slots && run.count > 0)
                memcpy(slots + arrival->first + arrival->count,
                       routes->dispatcher->ascending + run.first, run.count * sizeof *slots);
            arrival->count += run.count;
        }
    }
}

static int rows_arriving(const struct pt_routes *routes)
{
    struct pt_span last = routes->dispatcher->arrivals[routes->dispatcher->group->size - 1];
    return last.first + last.count;
}

/* Fills in the arrivals and routes.transit_slots, unless they are this round's already. */
static void arrange(const struct pt_routes *routes, int round)
{
    struct pt_dispatcher *dispatcher = routes->dispatcher;
    struct pt_span *arrivals = dispatcher->arrivals;
    int senders = routes->dispatcher->group->size;
    if (dispatcher->arranged == routes->traffic && dispatcher->arranged_round == round)
        return;
    dispatcher->arranged = routes->traffic;
    dispatcher->arranged_round = round;
    memset(arrivals, 0, senders * sizeof *arrivals);
    walk_queue(routes, round, NULL);
    for (int sender = 1; sender < senders; sender++)
        arrivals[sender].first = arrivals[sender - 1].first + arrivals[sender - 1].count;
    if (!reorders(routes) || rows_arriving(routes) == 0)
        return;
    for (int sender = 0; sender < senders; sender++)
        arrivals[sender].count = 0;
    walk_queue(routes, round, dispatcher->transit_slots);
    pt_engine_upload(engine_of(routes), pt_rows(routes->transit_slots, 0, rows_arriving(routes)),
                     dispatcher->transit_slots);
}

/* The sorted copies that `host` takes in a round. Moves `slot` from its first copy past its last.
 */
static struct pt_span departures(const struct pt_routes *routes, int round, int host, int *slot)
{
    const int32_t *counts = traffic_of(routes, OUTGOING), *places = traffic_of(routes, PLACES);
    int per_rank = routes->dispatcher->shard->experts.count;
    int64_t capacity = routes->dispatcher->shard->expert_capacity;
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
static void exchange(const struct pt_routes *routes, int round, struct pt_tensor sorted,
                     struct pt_tensor by_sender, bool outward)
{
    const struct pt_group *group = routes->dispatcher->group;
    struct pt_message *messages = routes->dispatcher->messages;
    int count = 0, slot = 0;
    for (int peer = 0; peer < group->size; peer++) {
        struct pt_span ours = departures(routes, round, peer, &slot);
        struct pt_span theirs = routes->dispatcher->arrivals[peer];
        struct pt_tensor here = pt_rows(sorted, ours.first, ours.count);
        struct pt_tensor there = pt_rows(by_sender, theirs.first, theirs.count);
        if (peer == group->index && ours.count > 0)
            engine_of(routes)->ops->copy(engine_of(routes)->device, outward ? there : here,
                                         outward ? here : there);
        if (peer != group->index && ours.count > 0)
            messages[count++] = (struct pt_message){here, peer, outward};
        if (peer != group->index && theirs.count > 0)
            messages[count++] = (struct pt_message){there, peer, !outward};
    }
    pt_exchange(group, messages, count);
}

static void move_round(const struct pt_routes *routes, int round, struct pt_tensor sorted,
                       struct pt_tensor queued, bool outward)
{
    arrange(routes, round);
    int rows = rows_arriving(routes);
    if (!reorders(routes) || rows == 0) {
        exchange(routes, round, sorted, queued, outward);
        return;
    }
    struct pt_dispatch reorder = {
        .tokens = pt_rows(routes->transit, 0, rows),
        .copies = pt_rows(queued, 0, rows),
        .slots = pt_rows(routes->transit_slots, 0, rows),
    };
    if (!outward)
        engine_of(routes)->ops->combine(engine_of(routes)->device, &reorder);
    exchange(routes, round, sorted, reorder.tokens, outward);
    if (outward)
        engine_of(routes)->ops->scatter(engine_of(routes)->device, &reorder);
}

void pt_expert_dispatch(const struct pt_routes *routes, int round, struct pt_tensor to_experts,
                        struct pt_tensor from_sorted)
{
    move_round(routes, round, from_sorted, to_experts, true);
}

void pt_expert_return(const struct pt_routes *routes, int round, struct pt_tensor to_sorted,
                      struct pt_tensor from_experts)
{
    move_round(routes, round, to_sorted, from_experts, false);
}

void pt_count_expert_load(const struct pt_routes *routes, int layer)
{
    struct pt_dispatcher *dispatcher = routes->dispatcher;
    const int32_t *incoming = traffic_of(routes, INCOMING);
    int experts = dispatcher->shard->experts.count;
    for (int i = 0; i < experts * dispatcher->group->size; i++)
        dispatcher->received[(int64_t)layer * experts + i / dispatcher->group->size] += incoming[i];
    dispatcher->rounds += pt_expert_rounds(routes);
    dispatcher->passes++;
}

struct pt_expert_load pt_take_expert_load(struct pt_dispatcher *dispatcher)
{
    if (!dispatcher || !dispatcher->passes)
        return (struct pt_expert_load){0};
    const struct pt_shard *shard = dispatcher->shard;
    int64_t most = 0, all = 0;
    for (int64_t i = 0; i < (int64_t)shard->layers * shard->experts.count; i++) {
        most = pt_max(most, dispatcher->received[i]);
        all += dispatcher->received[i];
        dispatcher->received[i] = 0;
    }
    /* With even routing, a rank gets as many copies as it sends. */
    double even = (double)shard->own_tokens.count * shard->job.model.specs[0].mlp.top_k;
    struct pt_expert_load load = {
        .expert = (float)((double)most * shard->experts.count / (even * shard->micro_batches)),
        .rank = (float)((double)all / (even * (double)dispatcher->passes)),
        .rounds = (float)((double)dispatcher->rounds / (double)dispatcher->passes),
    };
    dispatcher->passes = dispatcher->rounds = 0;
    return load;
}
