/* The statistics of dropout's mask. Every bound is five standard deviations. */
#include "kernels/dropout.h"

#include <math.h>

#include "common/arithmetic.h"
#include "tests/common/unit.h"

enum { KEY, SAMPLE, HEAD, ROW, COLUMN, AXES };

struct element {
    int64_t at[AXES];
};

enum { ELEMENTS = 1 << 20 };

/* Small neighbouring numbers on every axis, as in a real run: the hardest case for a hash. */
static struct element element_number(int i)
{
    return (struct element){{i >> 18, i >> 15 & 7, i >> 12 & 7, i >> 6 & 63, i & 63}};
}

static bool dropped(float probability, struct element e)
{
    struct pt_dropout_mask mask = {.probability = probability, .key = (uint64_t)e.at[KEY]};
    uint32_t head = pt_dropout_head_seed(mask, e.at[SAMPLE], (int)e.at[HEAD]);
    uint32_t row = pt_dropout_row_seed(mask, head, (int)e.at[ROW]);
    return pt_dropout_factor(pt_dropout_rate_of(probability), row, (int)e.at[COLUMN]) == 0;
}

static struct element moved(struct element e, int axis, int64_t distance)
{
    e.at[axis] += distance;
    return e;
}

/* `sum` is of ELEMENTS uncorrelated terms, each with a mean of 0. */
static void assert_chance(double sum, double variance, const char *what, int axis)
{
    double deviations = sum / sqrt(ELEMENTS * variance);
    if (!(fabs(deviations) < 5))
        fail_msg("%s, axis %d: %.1f standard deviations", what, axis, deviations);
}

static void the_rate_is_the_probability(void **state)
{
    (void)state;
    static const float probabilities[] = {0.001F, 0.1F, 0.5F, 0.9F};
    for (int j = 0; j < PT_COUNT(probabilities); j++) {
        double p = probabilities[j], sum = 0;
        for (int i = 0; i < ELEMENTS; i++)
            sum += dropped(probabilities[j], element_number(i)) - p;
        assert_chance(sum, p * (1 - p), "the rate", -1);
    }
    for (int i = 0; i < ELEMENTS; i++)
        assert_false(dropped(0, element_number(i)));
    assert_true(pt_dropout_rate_of(nextafterf(1, 0)).threshold == 0xffffff00U);
    assert_true(pt_dropout_rate_of(0.75F).boost == 4);
}

static void assert_uncorrelated(int axis, int64_t distance, int other, int64_t other_distance)
{
    const double p = 0.1F;
    double sum = 0;
    for (int i = 0; i < ELEMENTS; i++) {
        struct element e = element_number(i);
        sum += (dropped((float)p, e) - p) *
               (dropped((float)p, moved(moved(e, axis, distance), other, other_distance)) - p);
    }
    assert_chance(sum, pow(p * (1 - p), 2), "a correlation", axis);
}

static void neighbours_are_independent_along_every_axis(void **state)
{
    (void)state;
    static const int64_t distances[] = {1, 2, 8, 1 << 16};
    for (int axis = 0; axis < AXES; axis++)
        for (int i = 0; i < PT_COUNT(distances); i++)
            assert_uncorrelated(axis, distances[i], axis, 0);
    assert_uncorrelated(KEY, (int64_t)1 << 32, KEY, 0);
    assert_uncorrelated(SAMPLE, (int64_t)1 << 32, SAMPLE, 0);
}

/* A mask that was the sum, or the xor, of a function of each axis would fail. */
static void no_axis_makes_up_for_another(void **state)
{
    (void)state;
    for (int axis = 0; axis < AXES; axis++) {
        for (int other = 0; other < axis; other++) {
            assert_uncorrelated(axis, 1, other, 1);
            assert_uncorrelated(axis, 1, other, -1);
            double sum = 0;
            for (int i = 0; i < ELEMENTS; i++) {
                struct element e = element_number(i), next = moved(e, axis, 1);
                bool odd = dropped(0.5F, e) ^ dropped(0.5F, moved(e, other, 1)) ^
                           dropped(0.5F, next) ^ dropped(0.5F, moved(next, other, 1));
                sum += odd ? 1 : -1;
            }
            assert_chance(sum, 1, "the parity of a square", axis);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_is_the_probability),
        cmocka_unit_test(neighbours_are_independent_along_every_axis),
        cmocka_unit_test(no_axis_makes_up_for_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
