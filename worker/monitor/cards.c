#include "worker/monitor/cards.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "planner/cost/device.h"
#include "worker/tools/benchmark/exercise.h"

enum { WORDS = sizeof(struct pt_card) / sizeof(int32_t) };

/* Long enough to come near the peak, and short enough that no run notices. */
static const double PRODUCT_SECONDS = 0.002;

int pt_card_find_peak(struct pt_card *card, const struct pt_engine *engine, struct pt_error *error)
{
    struct pt_device_info device;
    struct pt_device_kinds kinds;
    struct pt_error unknown;
    engine->backend->device->describe(engine->device, &device);
    if (pt_device_kinds_read(NULL, &kinds, error))
        return -1;
    const struct pt_device_kind *kind = pt_device_kind_find(&kinds, device.name, &unknown);
    bool single = engine->backend->compute_type == PT_FP32;
    card->peak = kind ? kind->peak[single ? PT_PRECISION_32 : PT_PRECISION_16] : 0;
    pt_device_kinds_free(&kinds);
    if (card->peak > 0)
        return 0;

    struct pt_exercise product;
    if (pt_exercise_open(&product, engine, PT_EXERCISE_PRODUCT, PRODUCT_SECONDS, error))
        return -1;
    card->peak = 2 * pow((double)product.out.rows, 3) / product.seconds;
    card->peak_is_measured = true;
    pt_exercise_close(&product);
    return 0;
}

static uint64_t hash_work(const struct pt_trainer *trainer)
{
    const struct pt_shard *shard = &trainer->shard;
    const int work[] = {shard->layers, shard->micro_batches, shard->first_stage, shard->last_stage};
    struct pt_device_info device;
    trainer->engine->backend->device->describe(trainer->engine->device, &device);
    uint64_t hash = 0;
    for (int i = 0; i < PT_COUNT(work); i++)
        hash = pt_mix64(hash + work[i]);
    for (const char *letter = device.name; *letter; letter++)
        hash = pt_mix64(hash + (unsigned char)*letter);
    return hash;
}

static void fill_in(struct pt_card *card, const struct pt_trainer *trainer)
{
    const struct pt_mesh *mesh = &trainer->mesh;
    const struct pt_group *groups[PT_DIMENSION_COUNT] = {
        [PT_TP] = &mesh->tensor,
        [PT_CP] = &mesh->context,
        [PT_DP] = &mesh->copies[PT_COPIES_DATA],
        [PT_PP] = &mesh->pipeline,
        [PT_EP] = &mesh->expert,
    };
    snprintf(card->node, sizeof card->node, "%.*s", (int)sizeof card->node - 1, trainer->job->node);
    card->attention = trainer->attention;
    card->work = hash_work(trainer);
    card->planned_gib = (float)trainer->memory.total * 0x1p-30F;
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        card->groups[i] = groups[i]->size > 1 ? groups[i]->first : -1;
}

int pt_cards_gather(struct pt_card *card, const struct pt_trainer *trainer, struct pt_card **all,
                    struct pt_error *error)
{
    const struct pt_engine *engine = trainer->engine;
    const struct pt_group *world = &trainer->mesh.world;
    struct pt_tensor cards;
    fill_in(card, trainer);
    if (world->index == 0 && !(*all = calloc(world->size, sizeof **all)))
        return pt_out_of_memory(error);
    if (pt_engine_allocate(engine, PT_INT32, (int64_t)world->size * WORDS, &cards, error))
        return -1;
    struct pt_tensor own = pt_cols(cards, (int64_t)world->index * WORDS, WORDS);
    pt_engine_upload(engine, own, card);
    pt_all_gather(world, cards, own);
    if (world->index == 0)
        engine->backend->device->download(engine->device, *all, cards);
    if (engine->backend->device->synchronize(engine->device, error))
        return -1;
    pt_engine_release(engine, cards);
    return 0;
}
