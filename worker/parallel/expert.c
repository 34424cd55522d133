#include "worker/parallel/expert.h"

#include <stdlib.h>

#include "common/arithmetic.h"

/* A row of pt_sort.sizes: what one rank has for another. */
struct flow {
    int32_t tokens, copies;
};

struct pt_expert_peer {
    struct pt_span packed; /* this rank's tokens for it */
    struct flow arriving;
    int departure, arrival; /* the rounds of those two */
};

struct pt_dispatcher {
    const struct pt_shard *shard;
    const struct pt_group *group;
    int chunks;
    /* [ep]: how far after a sender its receiver is, in the order that receivers take them in. */
    int *distances;
    int chunk_ends[PT_EXPERT_CHUNKS]; /* in the distances */
    struct pt_expert_peer *peers;     /* [in_flight, layers, ep] */
    int *rounds;                      /* [in_flight, layers] */
    struct flow *sizes;               /* [senders, receivers] */
    struct pt_message *messages;      /* at most one out and one in for each peer */

    float *load; /* PT_EXPERT_LOAD */
    /* Since the load was last taken. */
    int64_t counted_passes, counted_rounds;
};

/* Peers are dealt to the later chunks in turn, so that each has both near and far links to use. */
static void cut_chunks(struct pt_dispatcher *dispatcher)
{
    int count = dispatcher->chunk_ends[0] = 1, others = dispatcher->chunks - 1;
    for (int chunk = 1; chunk <= others; chunk++) {
        for (int distance = 1; distance < dispatcher->group->size; distance++)
            if (distance % others == chunk - 1)
                dispatcher->distances[count++] = distance;
        dispatcher->chunk_ends[chunk] = count;
    }
}

int pt_dispatcher_open(struct pt_dispatcher **dispatcher, const struct pt_shard *shard,
                       const struct pt_group *group, int in_flight, struct pt_error *error)
{
    size_t ranks = shard->job.degrees.ep, passes = (size_t)in_flight * shard->chunk_layers;
    *dispatcher = NULL;
    if (pt_model_experts(&shard->job.model) == 0)
        return 0;
    struct pt_dispatcher *fresh = *dispatcher = malloc(sizeof *fresh);
    if (!fresh)
        return pt_out_of_memory(error);
    *fresh = (struct pt_dispatcher){
        .shard = shard,
        .group = group,
        .chunks = pt_expert_chunks(shard),
        .distances = calloc(ranks, sizeof(int)),
        .peers = calloc(passes * ranks, sizeof(struct pt_expert_peer)),
        .rounds = calloc(passes, sizeof(int)),
        .messages = calloc(2 * ranks, sizeof(struct pt_message)),
    };
    if (!fresh->distances || !fresh->peers || !fresh->rounds || !fresh->messages)
        return pt_out_of_memory(error);
    cut_chunks(fresh);
    void *sizes = NULL, *load = NULL;
    int64_t loads = (int64_t)shard->layers * shard->experts.count;
    bool failed =
        pt_engine_allocate_host(group->engine, (int64_t)(ranks * ranks * sizeof(struct flow)),
                                &sizes, error) ||
        pt_engine_allocate_host(group->engine, loads * (int64_t)sizeof(float), &load, error);
    fresh->sizes = sizes;
    fresh->load = load;
    return failed ? -1 : 0;
}

void pt_dispatcher_close(struct pt_dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    pt_engine_release_host(dispatcher->group->engine, dispatcher->sizes);
    pt_engine_release_host(dispatcher->group->engine, dispatcher->load);
    free(dispatcher->distances);
    free(dispatcher->peers);
    free(dispatcher->rounds);
    free(dispatcher->messages);
    free(dispatcher);
}

struct pt_routes pt_dispatcher_routes(struct pt_dispatcher *dispatcher, int layer, int saved)
{
    int64_t index = (int64_t)saved * dispatcher->shard->chunk_layers + layer;
    return (struct pt_routes){dispatcher, dispatcher->peers + index * dispatcher->group->size,
                              .rounds = dispatcher->rounds + index};
}

static int sender_to(const struct pt_dispatcher *dispatcher, int receiver, int place)
{
    int sender = receiver - dispatcher->distances[place];
    return sender < 0 ? sender + dispatcher->group->size : sender;
}

/* Puts a receiver's senders in rounds, and notes those that concern this rank. Returns how many. */
static int plan_receiver(const struct pt_routes *routes, int receiver)
{
    const struct pt_dispatcher *dispatcher = routes->dispatcher;
    int ranks = dispatcher->group->size, self = dispatcher->group->index, round = 0;
    int64_t tokens = 0, copies = 0;
    for (int place = 0; place < ranks; place++) {
        int sender = sender_to(dispatcher, receiver, place);
        struct flow flow = dispatcher->sizes[(int64_t)sender * ranks + receiver];
        tokens += flow.tokens;
        copies += flow.copies;
        if (tokens > dispatcher->shard->arrival_capacity ||
            copies > dispatcher->shard->expert_capacity) {
            round++;
            tokens = flow.tokens;
            copies = flow.copies;
        }
        if (sender == self) {
            routes->peers[receiver].packed.count = flow.tokens;
            routes->peers[receiver].departure = round;
        }
        if (receiver == self) {
            routes->peers[sender].arriving = flow;
            routes->peers[sender].arrival = round;
        }
    }
    return round + 1;
}

int pt_expert_plan(const struct pt_routes *routes, struct pt_event gathered, struct pt_tensor sizes,
                   struct pt_error *error)
{
    struct pt_dispatcher *dispatcher = routes->dispatcher;
    const struct pt_shard *shard = dispatcher->shard;
    if (dispatcher->group->size == 1)
        dispatcher->sizes[0] = (struct flow){shard->own_tokens.count, shard->expert_capacity};
    else if (pt_fetch_result(dispatcher->group, gathered, dispatcher->sizes, sizes, error))
        return -1;
    *routes->rounds = 0;
    for (int receiver = 0, first = 0; receiver < dispatcher->group->size; receiver++) {
        *routes->rounds = (int)pt_max(*routes->rounds, plan_receiver(routes, receiver));
        routes->peers[receiver].packed.first = first;
        first += routes->peers[receiver].packed.count;
    }
    if (routes->load.data) {
        dispatcher->counted_passes++;
        dispatcher->counted_rounds += *routes->rounds;
    }
    return 0;
}

struct pt_round pt_expert_round(const struct pt_routes *routes, int number)
{
    const struct pt_dispatcher *dispatcher = routes->dispatcher;
    struct pt_round round = {number, .chunk_count = dispatcher->chunks};
    for (int chunk = 0, place = 0; chunk < dispatcher->chunks; chunk++) {
        struct pt_arrivals *own = &round.chunks[chunk];
        own->tokens.first = round.all.tokens.count;
        for (; place < dispatcher->chunk_ends[chunk]; place++) {
            const struct pt_expert_peer *sender =
                &routes->peers[sender_to(dispatcher, dispatcher->group->index, place)];
            own->tokens.count += sender->arrival == number ? sender->arriving.tokens : 0;
            own->copies += sender->arrival == number ? sender->arriving.copies : 0;
        }
        round.all.tokens.count += own->tokens.count;
        round.all.copies += own->copies;
    }
    return round;
}

/* Lists the messages of a chunk's peers, and returns how many there are. */
static int list_messages(const struct pt_routes *routes, int round, int chunk,
                         struct pt_tensor packed, struct pt_tensor arrived, bool outward)
{
    const struct pt_dispatcher *dispatcher = routes->dispatcher;
    int ranks = dispatcher->group->size, self = dispatcher->group->index, count = 0;
    int first = chunk == PT_ALL_CHUNKS ? 1 : dispatcher->chunk_ends[chunk - 1];
    int end = chunk == PT_ALL_CHUNKS ? ranks : dispatcher->chunk_ends[chunk];
    for (int place = 0, row = 0; place < end; place++) {
        int sender = sender_to(dispatcher, self, place);
        const struct pt_expert_peer *from = &routes->peers[sender];
        int arriving = from->arrival == round ? from->arriving.tokens : 0;
        row += arriving;
        if (place < first)
            continue;
        int receiver = (self + dispatcher->distances[place]) % ranks;
        const struct pt_expert_peer *to = &routes->peers[receiver];
        if (to->departure == round && to->packed.count > 0)
            dispatcher->messages[count++] = (struct pt_message){
                pt_rows(packed, to->packed.first, to->packed.count), receiver, outward};
        if (arriving > 0)
            dispatcher->messages[count++] =
                (struct pt_message){pt_rows(arrived, row - arriving, arriving), sender, !outward};
    }
    return count;
}

static struct pt_event move(const struct pt_routes *routes, int round, int chunk,
                            struct pt_tensor packed, struct pt_tensor arrived, bool outward)
{
    const struct pt_group *group = routes->dispatcher->group;
    struct pt_event event = {0};
    if (chunk != 0)
        event = pt_exchange(group, routes->dispatcher->messages,
                            list_messages(routes, round, chunk, packed, arrived, outward));
    /* A rank's own tokens are the first to arrive. */
    struct pt_span own = routes->peers[group->index].packed;
    packed = pt_rows(packed, own.first, own.count);
    arrived = pt_rows(arrived, 0, own.count);
    if (chunk <= 0 && round == 0 && own.count > 0)
        group->engine->ops->copy(group->engine->device, outward ? arrived : packed,
                                 outward ? packed : arrived);
    return event;
}

struct pt_event pt_expert_dispatch(const struct pt_routes *routes, int round, int chunk,
                                   struct pt_tensor to_arrived, struct pt_tensor from_packed)
{
    return move(routes, round, chunk, from_packed, to_arrived, true);
}

struct pt_event pt_expert_return(const struct pt_routes *routes, int round, int chunk,
                                 struct pt_tensor to_packed, struct pt_tensor from_arrived)
{
    return move(routes, round, chunk, to_packed, from_arrived, false);
}

void pt_download_expert_load(struct pt_dispatcher *dispatcher, struct pt_tensor load)
{
    const struct pt_engine *engine = dispatcher->group->engine;
    engine->backend->device->download(engine->device, dispatcher->load, load);
}

struct pt_expert_load pt_take_expert_load(struct pt_dispatcher *dispatcher)
{
    if (!dispatcher || !dispatcher->counted_passes)
        return (struct pt_expert_load){0};
    const struct pt_shard *shard = dispatcher->shard;
    double most = 0, all = 0, passes = (double)dispatcher->counted_passes;
    for (int64_t i = 0; i < (int64_t)shard->layers * shard->experts.count; i++) {
        most = dispatcher->load[i] > most ? dispatcher->load[i] : most;
        all += dispatcher->load[i];
    }
    /* With even routing, a rank gets as many copies as it sends. */
    double even = (double)shard->own_tokens.count * shard->job.model.specs[0].mlp.top_k;
    struct pt_expert_load load = {
        .expert = (float)(most * shard->experts.count / (even * shard->micro_batches)),
        .rank = (float)(all / (even * passes)),
        .rounds = (float)((double)dispatcher->counted_rounds / passes),
    };
    dispatcher->counted_passes = dispatcher->counted_rounds = 0;
    return load;
}
