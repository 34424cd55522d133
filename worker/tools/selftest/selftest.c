#include "worker/tools/selftest/selftest.h"

#include <math.h>

#include "worker/tools/selftest/suites.h"

struct session {
    const struct pt_self_test *test;
    struct pt_side tested, reference; /* no reference for collectives, whose results are known */
    struct pt_team teams[PT_STREAM_COUNT];
    struct pt_error first_failure;
};

/* The worst error as a share of what is allowed; negative if the case was skipped. */
static double run_case(struct session *session, const struct pt_suite *suite,
                       const struct pt_mode *mode, int shape)
{
    struct pt_trial trial = {
        .number = (int)(mode - suite->modes) + shape * (3 * PT_COUNT(suite->modes) + 1),
        .shape = shape,
        .mode = mode->flags,
        .tested = session->tested.backend,
        .teams = session->teams,
    };
    if (session->reference.device)
        pt_trial_run(&trial, session->reference, suite->run);
    pt_trial_run(&trial, session->tested, suite->run);
    struct pt_error error;
    double worst = trial.skipped ? -1 : pt_trial_judge(&trial, &error);
    pt_trial_free(&trial);
    if (worst > 1 && session->first_failure.status == PT_OK) {
        pt_error_prefix(&error, "%s (%s, shape %d)", suite->operation, mode->name, shape);
        session->first_failure = error;
    }
    return worst;
}

static bool is_wanted(enum pt_self_test_size size, const struct pt_suite *suite, int mode,
                      int shape)
{
    if (shape >= suite->shapes - suite->large_shapes)
        return size == PT_SELF_TEST_TRAINING && !suite->modes[mode + 1].name;
    if (size != PT_SELF_TEST_SHORT)
        return true;
    bool listed = !suite->short_shapes[0] && shape == 2;
    for (const int *chosen = suite->short_shapes; *chosen; chosen++)
        listed |= shape == *chosen;
    return listed && !suite->library;
}

static void run_suites(struct session *session, const struct pt_suite *suites)
{
    const struct pt_self_test *test = session->test;
    for (const struct pt_suite *suite = suites; suite->operation; suite++) {
        int cases = 0;
        double worst = 0;
        for (int mode = 0; suite->modes[mode].name; mode++) {
            for (int shape = 0; shape < suite->shapes; shape++) {
                if (!is_wanted(test->size, suite, mode, shape))
                    continue;
                double error = run_case(session, suite, &suite->modes[mode], shape);
                cases += error >= 0;
                worst = fmax(worst, error);
            }
        }
        if (test->report && cases)
            test->report(suite->operation, cases, worst, worst <= 1);
    }
}

static int check_compute(struct session *session, const struct pt_backend *cpu,
                         struct pt_error *error)
{
    static const struct pt_suite *const lists[] = {
        pt_basic_suites,      pt_layer_suites,  pt_attention_suites,
        pt_vocabulary_suites, pt_expert_suites,
    };
    struct pt_device_options options = {.local_size = session->test->local_size};
    struct pt_device *device;
    if (cpu->device->open(&options, &device, error))
        return -1;
    session->reference = (struct pt_side){cpu, device};
    for (int i = 0; i < PT_COUNT(lists); i++)
        run_suites(session, lists[i]);
    session->reference = (struct pt_side){0};
    cpu->device->close(device);
    return 0;
}

static int check_collectives(struct session *session, struct pt_error *error)
{
    const struct pt_self_test *test = session->test;
    if (pt_join_teams(session->tested, test->rank, test->world, session->teams, error))
        return -1;
    run_suites(session, pt_collective_suites);
    return 0;
}

int pt_self_test_run(const struct pt_self_test *test, struct pt_error *error)
{
    const struct pt_backend *cpu;
    if (pt_backend_load("cpu", &cpu, error)) {
        pt_error_prefix(error, "the self-test needs the cpu backend as its reference");
        return -1;
    }
    if (test->backend == cpu && test->world == 1)
        return pt_refuse(error, "the self-test compares a backend with the cpu one, so this would "
                                "prove nothing; name another with --backend, such as cuda, or "
                                "start several ranks to check the collectives");

    struct session session = {.test = test, .tested = {test->backend, test->device}};
    int result =
        test->backend == cpu || test->collectives_only ? 0 : check_compute(&session, cpu, error);
    if (result == 0 && test->world > 1)
        result = check_collectives(&session, error);
    if (session.first_failure.status == PT_OK)
        return result;
    *error = session.first_failure;
    return -1;
}
