/*
 * Ring attention alone, forward and backward, over all the ranks of a job.
 *
 *   ring BACKEND builtin|library DIRECTORY [CASE...]
 *
 * DIRECTORY is tests/fixtures/attention. The cpu backend is compared with PyTorch's results there,
 * and any other with the cpu backend's over whole sequences. With `library`, the backend's library
 * is offered every block. Each rank prints a line for each case.
 */
#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/parallel/job.h"
#include "worker/parallel/ring_attention.h"

#define PYTORCH_TOLERANCE 1e-4 /* absolute */
#define BF16_TOLERANCE 0.03    /* of an element's size plus its tensor's root mean square */

enum { MOST_TENSORS = 32, MOST_RANKS = 8 };

/* As generate.py numbers them. */
enum noise { Q, K, V, DOUT, SINKS, SIGNS };

enum result { OUT, DQ, DK, DV, DSINKS, RESULTS };
static const char *const result_names[RESULTS] = {"out", "dq", "dk", "dv", "dsinks"};

struct test_case {
    const char *name;
    int sequences, length, heads, kv_heads, head_dim, value_size, window, sinks;
    double scale;
    json_t *documents;
};

/* One case on one backend. */
struct run {
    const struct test_case *test;
    const struct pt_group *group;
    struct pt_ring ring;
    struct pt_tensor allocated[MOST_TENSORS];
    int allocations;
    int blocks, taken[2];              /* by the library, forward and backward */
    struct pt_tensor results[RESULTS]; /* fp32, on the host */
};

static struct pt_error error;

static _Noreturn void end_with(const struct pt_error *failure, bool report)
{
    if (report)
        fprintf(stderr, "ring: %s\n", failure->message);
    _exit(EXIT_FAILURE);
}

static void require(bool fine)
{
    if (!fine)
        end_with(&error, true);
}

static float noise(enum noise stream, int64_t index)
{
    return (float)(pt_mix64((uint64_t)stream << 32 | (uint64_t)index) >> 56) / 64 - 2;
}

static struct pt_tensor on_host(enum pt_dtype type, int64_t rows, int64_t cols)
{
    void *data = calloc(rows * cols, pt_dtype_size(type));
    if (!data)
        abort();
    return pt_tensor_at(data, type, rows, cols);
}

static float *row_of(struct pt_tensor host, int64_t row)
{
    return (float *)host.data + row * host.stride;
}

/* Where one of this rank's rows is among those of the whole sequences. */
static int64_t whole_row(const struct run *run, int64_t row)
{
    int length = run->test->length / run->group->size;
    struct pt_shard shard = {
        .job.degrees.cp = run->group->size, .at.cp = run->group->index, .length = length};
    return row / length * run->test->length + pt_context_position(&shard, (int)(row % length));
}

/* It holds NaN, which shows what is never written. */
static struct pt_tensor on_device(struct run *run, enum pt_dtype type, int64_t rows, int64_t cols)
{
    const struct pt_engine *engine = run->group->engine;
    if (run->allocations == MOST_TENSORS)
        abort();
    struct pt_tensor *tensor = &run->allocated[run->allocations++];
    require(!pt_engine_allocate(engine, type, rows * cols, tensor, &error));
    if (type != PT_INT32)
        engine->ops->fill(engine->device, *tensor, NAN);
    return pt_reshape(*tensor, rows, cols);
}

static void upload_noise(struct run *run, struct pt_tensor to, enum noise stream)
{
    const struct pt_engine *engine = run->group->engine;
    struct pt_tensor host = on_host(to.type, to.rows, to.cols);
    for (int64_t i = 0; i < pt_tensor_count(host); i++) {
        int64_t row = stream == SINKS ? 0 : whole_row(run, i / to.cols);
        float value = noise(stream, row * to.cols + i % to.cols);
        /* The last bytes of a little-endian fp32 are its bf16. */
        int64_t size = pt_dtype_size(to.type);
        memcpy((char *)host.data + i * size, (char *)&value + sizeof value - size, size);
    }
    struct pt_tensor dense = stream == SINKS ? to : on_device(run, to.type, to.rows, to.cols);
    pt_engine_upload(engine, dense, host.data);
    if (stream != SINKS)
        engine->ops->copy(engine->device, to, dense);
    free(host.data);
}

static int32_t position_of(const struct test_case *test, int64_t row)
{
    int64_t position = row;
    for (size_t i = 0; position >= json_integer_value(json_array_get(test->documents, i)); i++)
        position -= json_integer_value(json_array_get(test->documents, i));
    return (int32_t)position;
}

static void upload_positions(struct run *run, struct pt_attention_block *block)
{
    struct pt_tensor host = on_host(PT_INT32, 1, block->q.rows);
    int32_t *positions = host.data;
    for (int64_t row = 0; row < host.cols; row++) {
        positions[row] = position_of(run->test, whole_row(run, row));
        block->mask.documents += positions[row] == 0 || row % block->length == 0;
    }
    block->mask.positions = on_device(run, PT_INT32, 1, host.cols);
    pt_engine_upload(run->group->engine, block->mask.positions, positions);
    free(positions);
}

/* Queries, keys and values lie side by side, as in a model. */
static void describe(struct run *run)
{
    const struct test_case *test = run->test;
    enum pt_dtype type = run->group->engine->backend->compute_type;
    int length = test->length / run->group->size;
    int64_t rows = (int64_t)test->sequences * length, heads = test->heads,
            kv_heads = test->kv_heads;
    int64_t q = heads * test->head_dim, out = heads * test->value_size;
    int64_t k = kv_heads * test->head_dim, v = kv_heads * test->value_size;
    struct pt_tensor qkv = on_device(run, type, rows, q + k + v);
    struct pt_tensor dqkv = on_device(run, type, rows, q + k + v);
    run->ring = (struct pt_ring){
        .group = run->group,
        .own = {.block = {.q = pt_cols(qkv, 0, q),
                          .k = pt_cols(qkv, q, k),
                          .v = pt_cols(qkv, q + k, v),
                          .head_dim = test->head_dim,
                          .value_size = test->value_size,
                          .scale = (float)test->scale,
                          .length = length,
                          .queries = {0, length},
                          .keys = {0, length},
                          .mask.window = test->window},
                .dq = pt_cols(dqkv, 0, q),
                .dk = pt_cols(dqkv, q, k),
                .dv = pt_cols(dqkv, q + k, v),
                .out = on_device(run, type, rows, out),
                .dout = on_device(run, type, rows, out),
                .lse = on_device(run, PT_FP32, rows, heads),
                .delta = on_device(run, PT_FP32, rows, heads)},
        .kv = on_device(run, type, 2 * rows, k + v),
        .dkv = on_device(run, PT_FP32, 3 * rows, k + v),
        .sum = on_device(run, PT_FP32, rows, pt_max(q, out)),
    };
}

static void upload_inputs(struct run *run)
{
    const struct pt_engine *engine = run->group->engine;
    struct pt_attention_backward *own = &run->ring.own;
    upload_noise(run, own->block.q, Q);
    upload_noise(run, own->block.k, K);
    upload_noise(run, own->block.v, V);
    upload_noise(run, own->dout, DOUT);
    if (json_array_size(run->test->documents))
        upload_positions(run, &own->block);
    if (!run->test->sinks)
        return;
    own->block.sinks = on_device(run, own->out.type, 1, run->test->heads);
    own->dsinks = on_device(run, PT_FP32, 1, run->test->heads);
    upload_noise(run, own->block.sinks, SINKS);
    engine->ops->fill(engine->device, own->dsinks, 0);
}

/* Returns the bytes of workspace that the block needs. */
static int64_t offer_block(struct run *run, const struct pt_ring_block *block)
{
    const struct pt_engine *engine = run->group->engine;
    const struct pt_library_api *library = engine->backend->library;
    const struct pt_library_request request = {.most_workspace = INT64_C(1) << 30};
    struct pt_library_choice choices[2];
    int64_t workspace = 0;
    library->prepare_attention(engine->device, &block->forward, &request, &choices[0]);
    library->prepare_attention_backward(engine->device, &block->backward, &request, &choices[1]);
    run->blocks++;
    for (int pass = 0; pass < 2; pass++) {
        if (choices[pass].verdict == PT_LIBRARY_WRONG)
            require(!pt_fail(&error, "%s: %s", run->test->name, choices[pass].reason));
        if (choices[pass].verdict == PT_LIBRARY_USED) {
            run->taken[pass]++;
            workspace = pt_max(workspace, choices[pass].workspace);
        }
    }
    return workspace;
}

static void offer_to_library(struct run *run)
{
    int64_t workspace = 1;
    for (int turn = 0; turn < run->group->size; turn++) {
        struct pt_ring_block blocks[PT_RING_MOST_BLOCKS];
        for (int i = 0, count = pt_ring_blocks(&run->ring, turn, blocks); i < count; i++)
            workspace = pt_max(workspace, offer_block(run, &blocks[i]));
    }
    run->ring.own.block.workspace = on_device(run, PT_INT32, 1, pt_ceil_div(workspace, 4));
}

static struct pt_tensor download(struct run *run, struct pt_tensor from)
{
    const struct pt_engine *engine = run->group->engine;
    struct pt_tensor host = on_host(PT_FP32, from.rows, from.cols), dense = from;
    if (from.type != PT_FP32 || from.stride != from.cols) {
        dense = on_device(run, PT_FP32, from.rows, from.cols);
        engine->ops->copy(engine->device, dense, from);
    }
    require(!pt_engine_fetch(engine, host.data, dense, &error));
    return host;
}

/* The same ranks twice, since a ring's communicator is only for its exchanges. */
struct groups {
    struct pt_group ring, sums;
};

static struct run attend(const struct test_case *test, const struct groups *groups, bool library)
{
    const struct pt_group *group = &groups->ring;
    struct run run = {.test = test, .group = group};
    const struct pt_attention_backward *own = &run.ring.own;
    describe(&run);
    upload_inputs(&run);
    if (library)
        offer_to_library(&run);
    pt_ring_forward(&run.ring);
    pt_ring_backward(&run.ring);
    if (test->sinks)
        pt_wait(group->engine, pt_all_reduce(&groups->sums, own->dsinks));
    const struct pt_tensor results[RESULTS] = {own->out, own->dq, own->dk, own->dv, own->dsinks};
    for (enum result i = 0; i < RESULTS && results[i].data; i++)
        run.results[i] = download(&run, results[i]);
    while (run.allocations > 0)
        pt_engine_release(group->engine, run.allocated[--run.allocations]);
    return run;
}

static void free_results(struct run *run)
{
    for (enum result i = 0; i < RESULTS; i++)
        free(run->results[i].data);
}

/* Replaces each head's elements by signed sums, of which the result has `cols`: see generate.py. */
static void fold(struct pt_tensor *x, int heads, int64_t cols)
{
    struct pt_tensor folded = on_host(PT_FP32, x->rows, cols);
    int64_t size = x->cols / heads, sums = cols / heads;
    for (int64_t row = 0; row < x->rows; row++)
        for (int64_t col = 0; col < x->cols; col++)
            row_of(folded, row)[col / size * sums + col % size % sums] +=
                noise(SIGNS, col % size) < 0 ? -row_of(*x, row)[col] : row_of(*x, row)[col];
    free(x->data);
    *x = folded;
}

static double root_mean_square(struct pt_tensor x)
{
    double squares = 0;
    for (int64_t i = 0; i < pt_tensor_count(x); i++)
        squares += pow(((float *)x.data)[i], 2);
    return sqrt(squares / (double)pt_tensor_count(x));
}

/* Returns the largest error, as a share of what is allowed. `wanted` has whole sequences. */
/*
 * A library rounds each block's term, and each query head's, to bf16 before they are added. Where
 * they cancel, what is left is an ulp of the terms, which are about as large as the row's largest.
 */
static double rounding_of_terms(const struct run *run, struct pt_tensor wanted, int64_t row)
{
    double largest = 0;
    for (int64_t col = 0; run->taken[0] && col < wanted.cols; col++)
        largest = fmax(largest, fabsf(row_of(wanted, row)[col]));
    return 0x1p-8 * largest;
}

static double compare(const struct run *run, enum result which, struct pt_tensor wanted,
                      double absolute, double relative)
{
    struct pt_tensor got = run->results[which];
    double worst = 0, terms = 0;
    for (int64_t i = 0; i < pt_tensor_count(got); i++) {
        int64_t row = which == DSINKS ? 0 : whole_row(run, i / got.cols), col = i % got.cols;
        double a = ((float *)got.data)[i], b = row_of(wanted, row)[col];
        terms = col ? terms : rounding_of_terms(run, wanted, row);
        double share = fabs(a - b) / (absolute + terms + relative * fabs(b));
        if (!(share <= 1))
            require(!pt_fail(&error, "%s: %s[%lld, %lld] is %g instead of %g", run->test->name,
                             result_names[which], (long long)row, (long long)col, a, b));
        worst = fmax(worst, share);
    }
    return worst;
}

static struct pt_tensor read_expected(struct pt_safetensors *file, const char *test,
                                      enum result which)
{
    char name[128];
    snprintf(name, sizeof name, "%s.%s", test, result_names[which]);
    int index = pt_safetensors_find(file, name);
    require(index >= 0 || !pt_fail(&error, "PyTorch's %s is missing", name));
    const struct pt_stored_tensor *stored = pt_safetensors_tensor(file, index);
    struct pt_tensor host = on_host(PT_FP32, stored->rows, stored->cols);
    struct pt_stored_box all = {0, host.rows, 0, host.cols};
    require(!pt_safetensors_read(file, index, &all, host.data, &error));
    return host;
}

static double compare_with_pytorch(struct run *run, struct pt_safetensors *expected)
{
    double worst = 0;
    for (enum result i = 0; i < RESULTS && run->results[i].data; i++) {
        struct pt_tensor wanted = read_expected(expected, run->test->name, i);
        if (i != DSINKS)
            fold(&run->results[i], i <= DQ ? run->test->heads : run->test->kv_heads, wanted.cols);
        worst = fmax(worst, compare(run, i, wanted, PYTORCH_TOLERANCE, 0));
        free(wanted.data);
    }
    return worst;
}

static double compare_with_cpu(const struct run *run, const struct pt_engine *cpu)
{
    struct groups alone = {{.engine = cpu, .size = 1}, {.engine = cpu, .size = 1}};
    struct run reference = attend(run->test, &alone, false);
    double worst = 0;
    for (enum result i = 0; i < RESULTS && run->results[i].data; i++) {
        double absolute = BF16_TOLERANCE * root_mean_square(reference.results[i]);
        worst = fmax(worst, compare(run, i, reference.results[i], absolute, BF16_TOLERANCE));
    }
    free_results(&reference);
    return worst;
}

static struct test_case parse_case(json_t *line)
{
    struct test_case test;
    json_error_t problem;
    if (json_unpack_ex(line, &problem, JSON_STRICT, "{ss si si si si si si sF si sb so}", "name",
                       &test.name, "sequences", &test.sequences, "length", &test.length, "heads",
                       &test.heads, "kv_heads", &test.kv_heads, "head_size", &test.head_dim,
                       "value_size", &test.value_size, "scale", &test.scale, "window", &test.window,
                       "sinks", &test.sinks, "documents", &test.documents))
        require(!pt_fail(&error, "cases.jsonl: %s", problem.text));
    return test;
}

struct suite {
    struct groups groups;
    struct pt_engine cpu; /* unless that is the backend under test */
    bool library;
    struct pt_safetensors *expected;
};

static void run_case(const struct suite *suite, const struct test_case *test)
{
    struct run run = attend(test, &suite->groups, suite->library);
    double worst = suite->cpu.device ? compare_with_cpu(&run, &suite->cpu)
                                     : compare_with_pytorch(&run, suite->expected);
    printf("%s: rank %d is within %.2f of the tolerance", test->name, run.group->index, worst);
    if (suite->library)
        printf("; of %d blocks, the library took %d forward and %d backward", run.blocks,
               run.taken[0], run.taken[1]);
    printf("\n");
    fflush(stdout);
    free_results(&run);
}

static bool is_chosen(const char *name, char **chosen)
{
    for (char **word = chosen; *word; word++)
        if (!strcmp(*word, name))
            return true;
    return !*chosen;
}

static void run_cases(struct suite *suite, const char *directory, char **chosen)
{
    char path[PATH_MAX], *text = NULL;
    require(!pt_path_format(path, &error, "%s/expected.safetensors", directory) &&
            !pt_safetensors_open(path, &suite->expected, &error) &&
            !pt_path_format(path, &error, "%s/cases.jsonl", directory) &&
            !pt_file_read_text(path, 1 << 20, &text, &error));
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        json_t *json = json_loads(line, 0, NULL);
        struct test_case test = parse_case(json);
        if (is_chosen(test.name, chosen))
            run_case(suite, &test);
        json_decref(json);
    }
    free(text);
    require(!pt_safetensors_close(suite->expected, &error));
}

static struct pt_group join(const struct pt_engine *engine, const struct pt_job *job,
                            enum pt_lane lane, enum pt_stream stream, enum pt_usage usage)
{
    static const int members[MOST_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7};
    struct pt_group group = {.engine = engine,
                             .stream = stream,
                             .lane = lane,
                             .size = job->spec.world,
                             .index = job->rank};
    struct pt_membership membership = {pt_lane_name(lane), members, group.size,
                                       group.index,        usage,   NULL};
    require(group.size <= MOST_RANKS || !pt_fail(&error, "use at most %d ranks", MOST_RANKS));
    if (group.size > 1)
        require(!engine->backend->collective->join(engine->device, &membership, &group.communicator,
                                                   &error));
    return group;
}

int main(int argc, char **argv)
{
    struct suite suite = {.library = argc > 2 && !strcmp(argv[2], "library")};
    if (argc < 4 || (!suite.library && strcmp(argv[2], "builtin") != 0))
        require(!pt_fail(&error, "usage: ring BACKEND builtin|library DIRECTORY [CASE...]"));
    struct pt_job job;
    struct pt_engine engine;
    require(!pt_job_join(&job, end_with, &error) &&
            !pt_engine_open(&engine, argv[1], &job.local, &error));
    if (suite.library && !(engine.backend->library && engine.backend->library->prepare_attention))
        require(!pt_fail(&error, "the %s backend has no library for attention", engine.name));
    if (strcmp(engine.name, "cpu") != 0)
        require(!pt_engine_open(&suite.cpu, "cpu", &job.local, &error));
    require(!pt_engine_connect(&engine, &job.rendezvous, &error));
    suite.groups.ring = join(&engine, &job, PT_LANE_CONTEXT, PT_STREAM_CONTEXT, PT_USAGE_RING);
    suite.groups.sums = join(&engine, &job, PT_LANE_WORLD, PT_STREAM_COMPUTE, PT_USAGE_SMALL);
    run_cases(&suite, argv[3], argv + 4);
    pt_engine_close(&engine);
    if (suite.cpu.device)
        pt_engine_close(&suite.cpu);
    require(!pt_store_barrier(job.store, &error));
    pt_job_leave(&job);
    return EXIT_SUCCESS;
}
