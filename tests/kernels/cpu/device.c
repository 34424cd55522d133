/* The cpu backend as a device: its threads, its memory and its failures. */
#include <sched.h>

#include "tests/kernels/cpu.h"

/* Returns 0 if the device does not open. */
static long threads_with(const char *setting, int local_size, struct pt_error *error)
{
    const struct pt_device_api *api = load_cpu()->device;
    struct pt_device *device;
    struct pt_device_info info;
    setenv("OMP_NUM_THREADS", setting, 1);
    if (api->open(&(struct pt_device_options){.local_size = local_size}, &device, error))
        return 0;
    api->describe(device, &info);
    api->close(device);
    assert_true(info.free_bytes > 0);
    return strtol(info.name + strlen("CPU, "), NULL, 10);
}

static void threads_follow_the_binding(void **state)
{
    (void)state;
    struct pt_error error;
    cpu_set_t all, one, after;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(threads_with("", 1, &error), CPU_COUNT(&all));
    assert_int_equal(threads_with("", CPU_SETSIZE, &error), 1);

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(threads_with("", 1, &error), 1);
    assert_int_equal(threads_with("", 2, &error), 1);
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_true(CPU_EQUAL(&one, &after));
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

static void omp_num_threads_wins(void **state)
{
    (void)state;
    struct pt_error error;
    assert_int_equal(threads_with("7", 64, &error), 7);
    assert_int_equal(threads_with("3,2", 1, &error), 3);
    assert_int_equal(threads_with("many", 1, &error), 0);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, "OMP_NUM_THREADS is 'many'");
}

/* Returns the device's name, or why it does not open. */
static const char *opened_with(const char *isa)
{
    static struct pt_error error;
    static struct pt_device_info info;
    const struct pt_device_api *api = load_cpu()->device;
    struct pt_device *device;
    setenv("OMP_NUM_THREADS", "1", 1);
    setenv("PENTAD_CPU_ISA", isa, 1);
    int result = api->open(&(struct pt_device_options){.local_size = 1}, &device, &error);
    unsetenv("PENTAD_CPU_ISA");
    if (result)
        return error.message;
    api->describe(device, &info);
    api->close(device);
    return info.name;
}

static void the_widest_instructions_are_the_default(void **state)
{
    (void)state;
    assert_contains(opened_with(""), isa_names[isa_count() - 1]);
    assert_contains(opened_with("Portable"), "CPU, 1 thread, portable,");
    assert_contains(opened_with("avx512"), isa_count() == 3 ? ", avx512," : "cannot run");
    assert_contains(opened_with("sse"), "PENTAD_CPU_ISA is 'sse'; set it to");
}

/* AddressSanitizer would otherwise abort on a request that is too large. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

static void memory_is_aligned_or_refused(void **state)
{
    (void)state;
    const struct pt_device_api *api = load_cpu()->device;
    struct pt_device *device = open_cpu("1");
    struct pt_error error;
    void *data = NULL;
    for (int bytes = 0; bytes < 3; bytes++) {
        assert_succeeds(api->allocate(device, bytes, &data, &error), error);
        assert_true(data && (uintptr_t)data % 256 == 0);
        api->release(device, data);
    }
    assert_int_equal(api->allocate(device, INT64_MAX / 2, &data, &error), -1);
    assert_contains(error.message, "--mem");
    api->close(device);
}

static void the_first_failure_sticks(void **state)
{
    (void)state;
    const struct pt_backend *cpu = load_cpu();
    struct pt_device *device = open_cpu("1");
    struct pt_error error;
    float value = 1;
    struct pt_tensor one = pt_tensor_at(&value, PT_FP32, 1, 1);
    struct pt_tensor wide = pt_reshape(one, 1, (int64_t)INT_MAX + 1);
    cpu->compute->matmul(device, &(struct pt_matmul){.out = wide, .a = one, .b = wide});
    cpu->compute->route(device, &(struct pt_routing){.probabilities = pt_reshape(one, 1, 513)});
    cpu->compute->fill(device, one, 2);
    assert_true(value == 1);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(cpu->device->synchronize(device, &error), -1);
        assert_contains(error.message, "BLAS");
    }
    cpu->device->close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_follow_the_binding),
        cmocka_unit_test(omp_num_threads_wins),
        cmocka_unit_test(the_widest_instructions_are_the_default),
        cmocka_unit_test(memory_is_aligned_or_refused),
        cmocka_unit_test(the_first_failure_sticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
