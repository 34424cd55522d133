/*
 * usage: graphs.test [models]
 * The real cuDNN checks and compiles our graphs for a described H100, in about a second each.
 * Nothing is executed. The published models take longer than all the rest, so only CI asks for
 * them.
 */
#include "tests/common/unit.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "kernels/gpu/cuda/cudnn_graph.h"
#include "model/shard.h"
#include "tests/common/scratch.h"

enum { SEQUENCES = 2, LENGTH = 1024, LONGEST = 8192 };

/* Qwen2.5-1.5B's attention. */
static const struct pt_model qwen = {
    .layers = 1,
    .hidden = 1536,
    .vocabulary = 512,
    .specs[0].attention.heads = 12,
    .specs[0].attention.kv_heads = 2,
    .specs[0].attention.head_dim = 128,
    .specs[0].mlp.width = 512,
};

static struct pt_cudnn *cudnn;

/* A description's keys change between releases, so this takes the first that cuDNN accepts. */
static void require_cudnn(void)
{
    if (cudnn)
        return;
    char path[PATH_MAX];
    struct pt_error error = {0};
    glob_t found;
    assert_int_equal(glob(source_path(path, "tests/cudnn/h100-*.json"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc && !cudnn; i++) {
        char *text = NULL;
        assert_int_equal(pt_model_read_text(found.gl_pathv[i], &text, &error), 0);
        pt_cudnn_open_described(text, &cudnn, &error);
        free(text);
    }
    globfree(&found);
    const char *ci = getenv("CI");
    if (!cudnn && ci && !strcmp(ci, "true"))
        fail_msg("no description in tests/cudnn suits this release: %s", error.message);
    if (!cudnn)
        skip();
}

/* Gradients that are staged in the workspace are not fused. */
static void unfuse_gradients(struct pt_cudnn_problem *problem)
{
    problem->strides[PT_CUDNN_DQ] = (int64_t)problem->heads * problem->head_dim;
    problem->strides[PT_CUDNN_DK] = (int64_t)problem->kv_heads * problem->head_dim;
    problem->strides[PT_CUDNN_DV] = (int64_t)problem->kv_heads * problem->value_size;
}

/* Causal, with the queries, keys and values side by side in each row, and so their gradients. */
static struct pt_cudnn_problem problem_of(const struct pt_model *model, int sequences, int length)
{
    int size = model->specs[0].attention.head_dim;
    int value_size = model->specs[0].attention.latent.kv_rank
                         ? model->specs[0].attention.latent.value_dim
                         : size;
    int64_t fused = (int64_t)model->specs[0].attention.heads * size +
                    (int64_t)model->specs[0].attention.kv_heads * (size + value_size);
    int64_t out = (int64_t)model->specs[0].attention.heads * value_size;
    return (struct pt_cudnn_problem){
        .causal = true,
        .scale = 0.125F,
        .sequences = sequences,
        .length = length,
        .queries = length,
        .keys = length,
        .heads = model->specs[0].attention.heads,
        .kv_heads = model->specs[0].attention.kv_heads,
        .head_dim = size,
        .value_size = value_size,
        .strides = {fused, fused, fused, out, model->specs[0].attention.heads, out, fused, fused,
                    fused},
    };
}

/* Returns the workspace that cuDNN asks for. */
static int64_t build(struct pt_cudnn_problem problem, bool backward)
{
    struct pt_cudnn_graph *graph = NULL;
    struct pt_error error;
    require_cudnn();
    problem.backward = backward;
    if (pt_cudnn_build(cudnn, &problem, &graph, &error))
        fail_msg("%d heads of %d, %s: %s", problem.heads, problem.head_dim,
                 backward ? "backward" : "forward", error.message);
    int64_t bytes = pt_cudnn_workspace(graph);
    pt_cudnn_free(graph);
    return bytes;
}

static int64_t build_both(struct pt_cudnn_problem problem)
{
    int64_t forward = build(problem, false);
    return pt_max(forward, build(problem, true));
}

static struct pt_workload job_of(const struct pt_model *model, int sequences, int length)
{
    return (struct pt_workload){.model = *model,
                                .degrees = {.dp = 1, .tp = 1, .pp = 1, .cp = 1, .ep = 1},
                                .seq = length,
                                .batch = sequences,
                                .mbs = sequences,
                                .dtype = PT_BF16};
}

/* To cuDNN's own figure, the backend adds the stats, and the gradients if it stages them. */
static void assert_planned(const struct pt_workload *job, const struct pt_cudnn_problem *problem,
                           int64_t asked)
{
    const int64_t *strides = problem->strides;
    int64_t row = (int64_t)sizeof(float) * problem->heads;
    if (strides[PT_CUDNN_DQ] != strides[PT_CUDNN_Q])
        row += 2 * (strides[PT_CUDNN_DQ] + strides[PT_CUDNN_DK] + strides[PT_CUDNN_DV]);
    int64_t needed = asked + row * problem->sequences * problem->length;

    struct pt_shard shard;
    struct pt_error error;
    if (pt_shard_init(&shard, job, &(struct pt_degrees){0}, &error))
        fail_msg("%s", error.message);
    assert_in_range(shard.attention_workspace, needed - needed / 100, needed + needed / 100);
}

static void check_model(const struct pt_model *model, int sequences, int length)
{
    struct pt_cudnn_problem problem = problem_of(model, sequences, length);
    struct pt_workload job = job_of(model, sequences, length);
    assert_planned(&job, &problem, build_both(problem));
}

static void gqa_compiles_as_planned(void **state)
{
    (void)state;
    check_model(&qwen, SEQUENCES, LENGTH);
}

static void a_window_compiles(void **state)
{
    (void)state;
    struct pt_cudnn_problem problem = problem_of(&qwen, SEQUENCES, LENGTH);
    struct pt_workload job = job_of(&qwen, SEQUENCES, LENGTH);
    problem.window = 200;
    assert_planned(&job, &problem, build_both(problem));
}

static void packed_documents_compile_as_planned(void **state)
{
    (void)state;
    struct pt_cudnn_problem problem = problem_of(&qwen, SEQUENCES, LENGTH);
    struct pt_workload job = job_of(&qwen, SEQUENCES, LENGTH);
    problem.documents = 130;
    unfuse_gradients(&problem);
    job.document_mask = true;
    assert_planned(&job, &problem, build_both(problem));
}

/* The block on the diagonal is the largest. Another has half of the queries, and no mask. */
static void a_rings_blocks_compile_as_planned(void **state)
{
    (void)state;
    struct pt_cudnn_problem problem = problem_of(&qwen, SEQUENCES, LENGTH);
    struct pt_workload job = job_of(&qwen, SEQUENCES, 2 * LENGTH);
    job.degrees.cp = 2;
    unfuse_gradients(&problem);
    int64_t diagonal = build(problem, true);
    assert_planned(&job, &problem, diagonal);
    problem.causal = false;
    problem.queries = LENGTH / 2;
    assert_in_range(build_both(problem), 1, diagonal);
    problem.padded = true;
    problem.keys = 192;
    assert_in_range(build(problem, true), 1, diagonal);
}

static void the_deterministic_pass_keeps_every_score(void **state)
{
    (void)state;
    struct pt_cudnn_problem problem = problem_of(&qwen, SEQUENCES, LENGTH);
    problem.deterministic = true;
    assert_true(build(problem, true) >=
                (int64_t)2 * SEQUENCES * qwen.specs[0].attention.heads * LENGTH * LENGTH);
}

static void smaller_values_and_an_odd_length_compile(void **state)
{
    (void)state;
    struct pt_model latent = qwen;
    latent.specs[0].attention.head_dim = 192;
    latent.specs[0].attention.latent = (struct pt_latent_spec){.kv_rank = 512, .value_dim = 128};
    assert_true(build_both(problem_of(&latent, SEQUENCES, 77)) > 0);
}

static void a_refusal_gives_the_reason(void **state)
{
    (void)state;
    struct pt_cudnn_problem problem = problem_of(&qwen, SEQUENCES, 1);
    struct pt_cudnn_graph *graph = NULL;
    struct pt_error error;
    require_cudnn();
    problem.backward = true;
    assert_int_not_equal(pt_cudnn_build(cudnn, &problem, &graph, &error), 0);
    assert_contains(error.message, pt_cudnn_name(cudnn));
    assert_contains(error.message, "s_q = s_kv = 1");
}

static bool same_attention(const struct pt_model *a, const struct pt_model *b)
{
    return a->specs[0].attention.heads == b->specs[0].attention.heads &&
           a->specs[0].attention.kv_heads == b->specs[0].attention.kv_heads &&
           a->specs[0].attention.head_dim == b->specs[0].attention.head_dim;
}

/* The worker has no latent attention, and so no plan for its workspace. */
static void published_models_compile_as_planned(void **state)
{
    (void)state;
    char path[PATH_MAX];
    glob_t found;
    assert_int_equal(glob(shared_path(path, "models/*.json"), 0, NULL, &found), 0);
    struct pt_model *models = test_calloc(found.gl_pathc, sizeof *models);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct pt_error error;
        assert_int_equal(pt_model_read(found.gl_pathv[i], &models[i], &error), 0);
        size_t twin = 0;
        while (!same_attention(&models[twin], &models[i]))
            twin++;
        int length = (int)pt_min(models[i].positions, LONGEST);
        if (twin == i && models[i].specs[0].attention.latent.kv_rank)
            build_both(problem_of(&models[i], 1, length));
        else if (twin == i)
            check_model(&models[i], 1, length);
    }
    test_free(models);
    globfree(&found);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gqa_compiles_as_planned),
        cmocka_unit_test(a_window_compiles),
        cmocka_unit_test(packed_documents_compile_as_planned),
        cmocka_unit_test(a_rings_blocks_compile_as_planned),
        cmocka_unit_test(the_deterministic_pass_keeps_every_score),
        cmocka_unit_test(smaller_values_and_an_odd_length_compile),
        cmocka_unit_test(a_refusal_gives_the_reason),
    };
    const struct CMUnitTest models[] = {cmocka_unit_test(published_models_compile_as_planned)};
    int failed = argc > 1 && !strcmp(argv[1], "models") ? cmocka_run_group_tests(models, NULL, NULL)
                                                        : cmocka_run_group_tests(tests, NULL, NULL);
    pt_cudnn_close(cudnn);
    return failed;
}
