#include "tests/common/unit.h"

#include "worker/optim/lr_schedule.h"

#define assert_lr(schedule, step, steps, expected)                                                 \
    assert_float_equal((float)pt_learning_rate(&(schedule), (step), (steps)), (expected), 1e-6F)

static void cosine_runs_from_the_warm_up_to_the_floor(void **state)
{
    (void)state;
    struct pt_lr_schedule cosine = {PT_LR_COSINE, 4, 2, 10, 0};
    assert_lr(cosine, 1, 40, 0.4F);
    assert_lr(cosine, 10, 40, 4);
    assert_lr(cosine, 20, 40, 3.5F);
    assert_lr(cosine, 40, 40, 2);
    cosine.decay = 10;
    assert_lr(cosine, 15, 40, 3);
    assert_lr(cosine, 30, 40, 2);
}

static void wsd_decays_in_the_last_fifth(void **state)
{
    (void)state;
    struct pt_lr_schedule wsd = {PT_LR_WSD, 4, 0, 10, 0};
    assert_lr(wsd, 80, 100, 4);
    assert_lr(wsd, 85, 100, 3);
    assert_lr(wsd, 100, 100, 0);
    wsd.decay = 1000; /* longer than the run: it starts when the warm-up ends */
    assert_lr(wsd, 55, 100, 2);
}

static void linear_follows_a_warm_up_that_is_a_fraction_rounded_up(void **state)
{
    (void)state;
    struct pt_lr_schedule linear = {PT_LR_LINEAR, 4, 0, 0.03, 0};
    assert_lr(linear, 1, 42, 2);
    assert_lr(linear, 2, 42, 4);
    assert_lr(linear, 12, 42, 3);
    assert_lr(linear, 42, 42, 0);
    linear.warmup = 1; /* a step, and not the whole run */
    assert_lr(linear, 2, 5, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cosine_runs_from_the_warm_up_to_the_floor),
        cmocka_unit_test(wsd_decays_in_the_last_fifth),
        cmocka_unit_test(linear_follows_a_warm_up_that_is_a_fraction_rounded_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
