/* Host matrices for tests of the cpu backend, and comparisons with formulas in double. */
#ifndef PENTAD_TESTS_KERNELS_CPU_MATRIX_H
#define PENTAD_TESTS_KERNELS_CPU_MATRIX_H

#include <math.h>

#include "common/arithmetic.h"
#include "tests/kernels/cpu.h"

#define AT(tensor, r, c) (((float *)(tensor).data)[(r) * (tensor).stride + (c)])
#define foreach(r, c, tensor)                                                                      \
    for (int64_t(r) = 0; (r) < (tensor).rows; (r)++)                                               \
        for (int64_t(c) = 0; (c) < (tensor).cols; (c)++)

/* The tolerance is absolute up to 1, and relative above. NaN fails. */
#define assert_near(got, wanted, tolerance)                                                        \
    do {                                                                                           \
        double got_ = (got), wanted_ = (wanted);                                                   \
        if (!(fabs(got_ - wanted_) <= fmax(1, fabs(wanted_)) * (tolerance)))                       \
            fail_msg("%s is %.9g instead of %.9g", #got, got_, wanted_);                           \
    } while (0)

static const struct pt_compute_api *cpu;
static struct pt_device *device;
static void *allocations[512];
static int allocation_count;

/* The state is an instruction set's name. */
static inline int open_device(void **state)
{
    setenv("PENTAD_CPU_ISA", *state, 1);
    cpu = load_cpu()->compute;
    device = open_cpu("4");
    return 0;
}

static inline int close_device(void **state)
{
    (void)state;
    load_cpu()->device->close(device);
    while (allocation_count > 0)
        free(allocations[--allocation_count]);
    return 0;
}

/* Runs each test on a new device, once for each instruction set that this processor has. */
static inline int run_on_each_isa(const struct CMUnitTest *tests, int count)
{
    static struct CMUnitTest runs[128];
    static char names[PT_COUNT(runs)][96];
    size_t total = 0;
    for (int isa = 0; isa < isa_count(); isa++)
        for (int i = 0; i < count; i++, total++) {
            if (total == PT_COUNT(runs))
                abort();
            snprintf(names[total], sizeof names[total], "%s, %s", tests[i].name, isa_names[isa]);
            runs[total] = (struct CMUnitTest){names[total], tests[i].test_func, open_device,
                                              close_device, (void *)isa_names[isa]};
        }
    return _cmocka_run_group_tests("tests", runs, total, NULL, NULL);
}

/* Random in [-1, 1), until the test ends. */
static inline struct pt_tensor dense(int64_t rows, int64_t cols)
{
    float *data = calloc((size_t)pt_max(1, rows * cols), sizeof *data);
    if (!data || allocation_count == PT_COUNT(allocations))
        abort();
    allocations[allocation_count++] = data;
    for (int64_t i = 0; i < rows * cols; i++)
        data[i] = (float)(pt_mix64((uint64_t)(i << 10 | allocation_count)) >> 40) * 0x1p-23F - 1;
    return pt_tensor_at(data, PT_FP32, rows, cols);
}

/* Likewise, but a window, with a stride unlike its neighbours'. */
static inline struct pt_tensor matrix(int64_t rows, int64_t cols)
{
    return pt_cols(dense(rows, cols + 1 + allocation_count % 5), 0, cols);
}

static inline struct pt_tensor scaled(struct pt_tensor x, float factor)
{
    foreach (r, c, x)
        AT(x, r, c) *= factor;
    return x;
}

static inline struct pt_tensor zeros(int64_t rows, int64_t cols)
{
    return scaled(matrix(rows, cols), 0);
}

static inline struct pt_tensor copy_of(struct pt_tensor x)
{
    struct pt_tensor copy = matrix(x.rows, x.cols);
    foreach (r, c, x)
        AT(copy, r, c) = AT(x, r, c);
    return copy;
}

static inline void assert_same(struct pt_tensor got, struct pt_tensor wanted, double tolerance)
{
    foreach (r, c, got)
        assert_near(AT(got, r, c), AT(wanted, r, c), tolerance);
}

/* One element of an operation's result, from its inputs. */
typedef double formula_fn(const void *operation, int64_t r, int64_t c);

static inline void assert_formula(struct pt_tensor out, formula_fn *formula, const void *operation,
                                  double tolerance)
{
    foreach (r, c, out)
        assert_near(AT(out, r, c), formula(operation, r, c), tolerance);
}

/* The sum of dout times the formula's result. */
struct loss {
    formula_fn *formula;
    const void *operation;
    struct pt_tensor dout;
};

static inline double evaluate(const struct loss *loss)
{
    double sum = 0;
    foreach (r, c, loss->dout)
        sum += AT(loss->dout, r, c) * loss->formula(loss->operation, r, c);
    return sum;
}

/* Central differences at up to 48 elements of the input x, spread from its first to its last. */
static inline void assert_gradient(struct pt_tensor dx, struct pt_tensor x, const struct loss *loss)
{
    int64_t count = pt_tensor_count(x), probes = pt_min(count, 48);
    for (int64_t probe = 0; probe < probes; probe++) {
        int64_t index = probe * (count - 1) / pt_max(1, probes - 1);
        int64_t r = index / x.cols, c = index % x.cols;
        float middle = AT(x, r, c), high = middle + 0x1p-10F, low = middle - 0x1p-10F;
        AT(x, r, c) = high;
        double rise = evaluate(loss);
        AT(x, r, c) = low;
        rise -= evaluate(loss);
        AT(x, r, c) = middle;
        assert_near(AT(dx, r, c), rise / ((double)high - low), 1e-5);
    }
}

#endif
