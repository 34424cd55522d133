/* The self-test itself, on copies of the cpu backend with one fault each. */
#include "worker/tools/selftest/selftest.h"

#include <math.h>

#include "tests/kernels/cpu.h"

enum { OPERATIONS = sizeof(struct pt_compute_api) / sizeof(void (*)(void)) };

/* Neither a backend's functions nor the report carry a context. */
static const struct pt_compute_api *real;
static struct {
    int passed, failed;
} tally;

static void report(const char *operation, int cases, double worst, bool passed)
{
    assert_true(operation[0] && cases > 0 && passed == (worst <= 1));
    tally.passed += passed;
    tally.failed += !passed;
}

static int run(const struct pt_backend *backend, struct pt_error *error)
{
    struct pt_self_test test = {backend, open_cpu("1"), .world = 1, .report = report};
    tally.passed = tally.failed = 0;
    int result = pt_self_test_run(&test, error);
    backend->device->close(test.device);
    return result;
}

/* Only the operation that is faulty fails, the rest still run, and the message has the cause. */
static void assert_caught(const struct pt_compute_api *api, const char *where, const char *what)
{
    struct pt_backend backend = *load_cpu();
    struct pt_error error;
    backend.compute = api;
    assert_int_equal(run(&backend, &error), -1);
    assert_int_equal(error.status, PT_FAILED);
    assert_contains(error.message, where);
    assert_contains(error.message, what);
    assert_int_equal(tally.failed, 1);
    assert_int_equal(tally.passed, OPERATIONS - 1);
}

#define ASSERT_CAUGHT(operation, faulty, what)                                                     \
    do {                                                                                           \
        struct pt_compute_api api = *real;                                                         \
        api.operation = faulty;                                                                    \
        assert_caught(&api, #operation " (", what);                                                \
    } while (0)

static float *last_of(struct pt_tensor tensor)
{
    return (float *)pt_rows(tensor, tensor.rows - 1, 1).data + tensor.cols - 1;
}

static void a_faithful_copy_passes_in_every_operation(void **state)
{
    (void)state;
    struct pt_backend copy = *load_cpu();
    struct pt_error error;
    for (copy.alignment = 1; copy.alignment <= 8; copy.alignment *= 8) {
        assert_succeeds(run(&copy, &error), error);
        assert_int_equal(tally.passed, OPERATIONS);
    }
}

static void cpu_against_itself_is_refused(void **state)
{
    (void)state;
    struct pt_error error;
    assert_int_equal(run(load_cpu(), &error), -1);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, "--backend");
}

static void one_element_off(struct pt_device *device, const struct pt_matmul *op)
{
    real->matmul(device, op);
    if (op->out.rows > 100)
        *last_of(op->out) += 1e-4F;
}

static void one_nan(struct pt_device *device, const struct pt_norm *op)
{
    real->norm(device, op);
    if (op->out.cols > 10000)
        *last_of(op->out) = NAN;
}

static void last_term_dropped(struct pt_device *device, const struct pt_sum *op)
{
    struct pt_sum shorter = *op;
    shorter.x.rows -= op->x.rows > 10000;
    real->sum(device, &shorter);
}

static void last_key_dropped(struct pt_device *device, const struct pt_attention_backward *op)
{
    struct pt_attention_backward shorter = *op;
    shorter.block.keys.count -= op->accumulate && op->block.keys.count > 256;
    real->attention_backward(device, &shorter);
}

static void wrong_values_are_caught(void **state)
{
    (void)state;
    ASSERT_CAUGHT(matmul, one_element_off, "is wrong: [128, 128]");
    ASSERT_CAUGHT(norm, one_nan, "is nan");
    ASSERT_CAUGHT(sum, last_term_dropped, "total");
    ASSERT_CAUGHT(attention_backward, last_key_dropped, "accumulate");
}

static void past_the_row(struct pt_device *device, struct pt_tensor out, struct pt_tensor x)
{
    real->copy(device, out, x);
    if (out.rows > 1 && out.stride > out.cols)
        ((float *)out.data)[out.cols] = 0;
}

static void past_the_end(struct pt_device *device, struct pt_tensor out, float value)
{
    out.rows++;
    real->fill(device, out, value);
}

static void past_the_range(struct pt_device *device, const struct pt_attention *op)
{
    struct pt_attention wider = *op;
    if (op->block.mask.offset && !op->accumulate)
        wider.block.queries = (struct pt_row_range){0, op->block.length};
    real->attention(device, &wider);
}

static void input_as_scratch(struct pt_device *device, const struct pt_activation *op)
{
    real->activation(device, op);
    if (op->x.rows > 0)
        *last_of(op->x) = 0;
}

static void stray_writes_are_caught(void **state)
{
    (void)state;
    ASSERT_CAUGHT(copy, past_the_row, "outside its window");
    ASSERT_CAUGHT(fill, past_the_end, "outside its window");
    ASSERT_CAUGHT(attention, past_the_range, "out of range");
    ASSERT_CAUGHT(activation, input_as_scratch, "is an input");
}

static void nan_repeats_an_expert(struct pt_device *device, const struct pt_routing *op)
{
    real->route(device, op);
    if (op->choices.rows > 0 && isnan(*(float *)op->weights.data))
        memset(op->choices.data, 0, (size_t)op->choices.cols * sizeof(int32_t));
}

static void steps_on_any_norm(struct pt_device *device, const struct pt_adamw *op)
{
    struct pt_adamw careless = *op;
    float finite = 9;
    careless.sum_squares.data = &finite;
    real->adamw(device, &careless);
}

static void steps_on_any_loss(struct pt_device *device, const struct pt_adamw *op)
{
    struct pt_adamw careless = *op;
    float finite = 5;
    careless.loss.data = &finite;
    real->adamw(device, &careless);
}

static void bad_numbers_must_be_handled(void **state)
{
    (void)state;
    ASSERT_CAUGHT(route, nan_repeats_an_expert, "breaks the contract");
    ASSERT_CAUGHT(adamw, steps_on_any_norm, "infinite norm");
    ASSERT_CAUGHT(adamw, steps_on_any_loss, "infinite loss");
}

static int out_of_memory(struct pt_device *device, int64_t bytes, void **data,
                         struct pt_error *error)
{
    (void)device, (void)bytes, (void)data;
    return pt_fail(error, "the device is full");
}

static int broken(struct pt_device *device, struct pt_error *error)
{
    (void)device;
    return pt_fail(error, "the device fell off the bus");
}

static void a_failing_device_fails_every_operation(void **state)
{
    (void)state;
    struct pt_backend backend = *load_cpu();
    struct pt_device_api full = *backend.device, lost = *backend.device;
    struct pt_error error;
    full.allocate = out_of_memory;
    lost.synchronize = broken;

    backend.device = &full;
    assert_int_equal(run(&backend, &error), -1);
    assert_contains(error.message, "the device is full");
    assert_int_equal(tally.failed, OPERATIONS);

    backend.device = &lost;
    assert_int_equal(run(&backend, &error), -1);
    assert_contains(error.message, "fell off the bus");
    assert_int_equal(tally.failed, OPERATIONS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faithful_copy_passes_in_every_operation),
        cmocka_unit_test(cpu_against_itself_is_refused),
        cmocka_unit_test(wrong_values_are_caught),
        cmocka_unit_test(stray_writes_are_caught),
        cmocka_unit_test(bad_numbers_must_be_handled),
        cmocka_unit_test(a_failing_device_fails_every_operation),
    };
    real = load_cpu()->compute;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
