/* How a model is divided: parameters, schedules and memory, with no backend. */
#include "tests/common/unit.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "model/memory.h"
#include "model/modules/embedding.h"
#include "topology/layout/grid.h"

static const struct pt_model small = {
    .layers = 7,
    .hidden = 10,
    .vocabulary = 67,
    .specs[0].attention.heads = 6,
    .specs[0].attention.kv_heads = 2,
    .specs[0].attention.head_dim = 4,
    .specs[0].mlp.width = 13,
    .positions = 24,
};

static const struct pt_model deep = {
    .layers = 48,
    .hidden = 256,
    .vocabulary = 512,
    .specs[0].attention.heads = 4,
    .specs[0].attention.kv_heads = 1,
    .specs[0].attention.head_dim = 64,
    .specs[0].mlp.width = 896,
    .specs[0].mlp.gated = true,
};

static struct pt_spec spec_of(const char *text, int world)
{
    struct pt_spec spec;
    struct pt_error error;
    assert_int_equal(pt_spec_parse(text, &spec, &error), 0);
    assert_int_equal(pt_spec_resolve(&spec, world, &error), 0);
    return spec;
}

static struct pt_workload workload_of(const struct pt_model *model, const struct pt_spec *spec)
{
    return (struct pt_workload){.model = *model,
                                .degrees = spec->degrees,
                                .seq = 24,
                                .batch = 12,
                                .mbs = 1,
                                .zero = 1,
                                .schedule = pt_spec_schedule(spec),
                                .vpp = pt_spec_vpp(spec),
                                .dtype = PT_BF16};
}

static struct pt_workload job_of(const struct pt_model *model, const char *layout, int world)
{
    struct pt_spec spec = spec_of(layout, world);
    return workload_of(model, &spec);
}

static struct pt_shard shard_of(const struct pt_model *model, const struct pt_spec *spec, int rank)
{
    struct pt_workload job = workload_of(model, spec);
    struct pt_degrees at = pt_grid_coordinates(spec, rank);
    struct pt_shard shard;
    struct pt_error error;
    assert_int_equal(pt_shard_init(&shard, &job, &at, &error), 0);
    return shard;
}

/* A sum of hashes, equal for two sets of elements only if the sets are. */
static uint64_t fingerprint(const struct pt_segment *piece)
{
    struct pt_canonical tensor = piece->tensor;
    uint64_t key =
        pt_mix64(((pt_tensor_number(tensor.name) * 2 + tensor.bias) * 99 + tensor.layer) * 99 +
                 tensor.expert);
    uint64_t sum = 0;
    for (int64_t row = piece->first_row; row < piece->first_row + piece->rows; row++)
        for (int64_t col = piece->first_col; col < piece->first_col + piece->cols; col++)
            sum += pt_mix64(key + 9999 * row + col);
    return sum;
}

struct census {
    const struct pt_model *model;
    uint64_t sum;
};

static int add_whole_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    (void)error;
    struct census *census = context;
    struct pt_shape shape = tensor.shape;
    census->sum +=
        fingerprint(&(struct pt_segment){.tensor = tensor, .rows = shape.rows, .cols = shape.cols});
    return 0;
}

static uint64_t owned_of_bucket(const struct pt_spec *spec, int rank, const struct pt_shard *shard,
                                const struct pt_parameters *all, const struct pt_bucket *bucket)
{
    int replicas = 0, index = 0;
    for (int other = 0; other < spec->world; other++) {
        struct pt_degrees at = pt_grid_coordinates(spec, other);
        bool shares = pt_replica_group_number(&shard->job, bucket->group, &at) ==
                      pt_replica_group_number(&shard->job, bucket->group, &shard->at);
        replicas += shares;
        index += shares && other < rank;
    }
    assert_int_equal(replicas, bucket->replicas);

    uint64_t sum = 0;
    for (int i = 0; i < bucket->segments.count; i++) {
        struct pt_segment pieces[3];
        int count = pt_segment_clip(&all->segments[bucket->segments.first + i],
                                    pt_bucket_part(bucket, index), pieces);
        while (count--)
            sum += fingerprint(&pieces[count]);
    }
    return sum;
}

static void assert_owned_once(const struct pt_model *model, const char *layout, int world)
{
    struct pt_spec spec = spec_of(layout, world);
    struct census census = {.model = model};
    struct pt_error error;
    pt_canonical_each(model, add_whole_tensor, &census, &error);
    for (int rank = 0; rank < world; rank++) {
        struct pt_shard shard = shard_of(model, &spec, rank);
        struct pt_parameters all;
        assert_int_equal(pt_parameters_describe(&all, &shard, &error), 0);
        for (int i = 0; i < all.bucket_count; i++)
            census.sum -= owned_of_bucket(&spec, rank, &shard, &all, &all.buckets[i]);
        pt_parameters_free(&all);
    }
    assert_int_equal(census.sum, 0);
}

static void every_element_has_one_owner(void **state)
{
    (void)state;
    for (int features = 0; features < 32; features++) {
        struct pt_model model = small;
        model.tied = features & 1;
        model.specs[0].mlp.gated = features & 2;
        model.specs[0].attention.qk_norm = features & 16  ? PT_QK_NORM_ALL_HEADS
                                           : features & 2 ? PT_QK_NORM_EACH_HEAD
                                                          : PT_NO_QK_NORM;
        model.specs[0].attention.qkv_bias = model.layer_norm = model.learned_positions =
            features & 4;
        model.specs[0].mlp.experts = model.specs[0].mlp.top_k = features & 8 ? 6 : 0;
        model.specs[0].mlp.bias = model.specs[0].attention.qkv_bias && !model.specs[0].mlp.experts;
        assert_owned_once(&model, "", 1);
        assert_owned_once(&model, "tp=2,pp=3,dp=3", 18);
        assert_owned_once(&model, "tp=2,pp=2,vpp=3", 8);
        assert_owned_once(&model, "tp=6,cp=2,pp=2,order=pp-cp-dp-tp", 48);
        if (model.specs[0].mlp.experts)
            assert_owned_once(&model, "tp=2,cp=3,pp=2,ep=3", 24);
    }
}

static void spare_layers_avoid_the_last_stage(void **state)
{
    (void)state;
    static const struct pt_span expected[] = {{0, 1}, {1, 1}, {2, 2}, {4, 2}, {6, 1}};
    struct pt_spec spec = spec_of("pp=5", 5);
    for (int rank = 0; rank < 5; rank++) {
        struct pt_shard shard = shard_of(&small, &spec, rank);
        struct pt_span layers = pt_chunk_layers(&shard, 0);
        assert_memory_equal(&layers, &expected[rank], sizeof layers);
    }
}

static void parameters_are_counted_as_published(void **state)
{
    (void)state;
    struct pt_model mixtral = {.layers = 32,
                               .hidden = 4096,
                               .vocabulary = 32000,
                               .specs[0].attention.heads = 32,
                               .specs[0].attention.kv_heads = 8,
                               .specs[0].attention.head_dim = 128,
                               .specs[0].mlp.width = 14336,
                               .specs[0].mlp.experts = 8,
                               .specs[0].mlp.gated = true};
    assert_int_equal(pt_model_parameter_count(&mixtral), 46702792704);
}

static struct pt_memory_plan plan_of(const struct pt_workload *job)
{
    struct pt_shard shard;
    struct pt_parameters all;
    struct pt_schedule schedule;
    struct pt_memory_plan plan;
    struct pt_error error;
    assert_int_equal(pt_shard_init(&shard, job, &(struct pt_degrees){0}, &error), 0);
    assert_int_equal(pt_parameters_describe(&all, &shard, &error), 0);
    assert_int_equal(pt_schedule_build(&schedule, &shard.pipeline, 0, &error), 0);
    pt_memory_plan(&plan, &shard, &all, &schedule);
    pt_schedule_free(&schedule);
    pt_parameters_free(&all);
    return plan;
}

static void each_zero_stage_cuts_one_more_array(void **state)
{
    (void)state;
    struct pt_workload job = job_of(&deep, "dp=4", 4);
    struct pt_memory_plan plans[4];
    for (job.zero = 0; job.zero < 4; job.zero++)
        plans[job.zero] = plan_of(&job);
    assert_int_equal(plans[0].optimizer, 6 * plans[0].weights);
    assert_int_equal(plans[1].optimizer * 4, plans[0].optimizer);
    assert_int_equal(plans[1].total - plans[1].optimizer, plans[0].total - plans[0].optimizer);
    /* A quarter, and two windows of one unit each. */
    assert_in_range(plans[2].gradients, plans[0].gradients / 4, plans[0].gradients / 3);
    assert_int_equal(plans[2].weights, plans[0].weights);
    assert_int_equal(plans[3].weights * 2, plans[2].gradients);
    assert_int_equal(plans[3].activations, plans[0].activations);
}

static void recomputation_saves_activations(void **state)
{
    (void)state;
    struct pt_workload job = job_of(&deep, "", 1);
    int64_t none = plan_of(&job).activations;
    job.recompute = PT_RECOMPUTE_SELECTIVE;
    assert_in_range(plan_of(&job).activations, none / 2, none * 3 / 4);
    job.recompute = PT_RECOMPUTE_FULL;
    assert_in_range(plan_of(&job).activations, 1, none / 8);
}

static void the_head_never_holds_all_logits(void **state)
{
    (void)state;
    struct pt_workload job = job_of(&deep, "", 1);
    assert_int_equal(plan_of(&job).buffers[PT_HEAD][PT_LOGITS].spec.rows, job.seq / 2);
    job.seq = 1 << 17;
    assert_int_equal(plan_of(&job).buffers[PT_HEAD][PT_LOGITS].spec.rows, 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_element_has_one_owner),
        cmocka_unit_test(spare_layers_avoid_the_last_stage),
        cmocka_unit_test(parameters_are_counted_as_published),
        cmocka_unit_test(each_zero_stage_cuts_one_more_array),
        cmocka_unit_test(recomputation_saves_activations),
        cmocka_unit_test(the_head_never_holds_all_logits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
