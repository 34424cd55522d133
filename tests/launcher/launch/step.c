/* From records to a placement, on nodes that no sandbox can stand in for. */
#include "launcher/launch/step.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/common/unit.h"

enum { TASKS = 2 };

/* What each of a DGX H100's two tasks finds. */
struct finding {
    const char *visible, *step_gpus, *cpus;
};

struct fixture {
    struct pt_blob ours[TASKS], all[TASKS];
    struct pt_summary summary;
    struct pt_census census;
    struct pt_step step;
    struct pt_error error;
};

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct fixture));
    return *state ? 0 : -1;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    pt_step_free(&fixture->step);
    pt_census_free(&fixture->census);
    for (int task = 0; task < TASKS; task++)
        free(fixture->ours[task].data);
    free(fixture->all[0].data);
    free(fixture);
    return 0;
}

static int place(struct fixture *fixture, const char *layout, const struct finding findings[TASKS])
{
    struct pt_node node;
    struct pt_spec spec;
    assert_int_equal(pt_spec_parse(layout, &spec, &fixture->error), 0);
    assert_int_equal(pt_node_read("dgx-h100", &node, &fixture->error), 0);
    for (int gpu = 0; gpu < node.gpu_count; gpu++)
        snprintf(node.gpus[gpu].uuid, PT_UUID_SIZE, "GPU-%d0ab", gpu);
    struct pt_host host = {.name = "n1", .node = &node, .tasks = spec.per_node ? 1 : TASKS};
    struct pt_error *error = &fixture->error;
    for (int task = 0; task < TASKS; task++) {
        const struct pt_record record = {.fields = {[PT_FIELD_VISIBLE] = findings[task].visible,
                                                    [PT_FIELD_STEP_GPUS] = findings[task].step_gpus,
                                                    [PT_FIELD_CPUS] = findings[task].cpus}};
        assert_int_equal(pt_record_encode(&record, NULL, &fixture->ours[task], error), 0);
    }
    bool failed = pt_summarize(&host, fixture->ours, (int[]){0, 1}, &fixture->summary, error) ||
                  pt_record_encode(&fixture->summary.record, NULL, &fixture->all[0], error) ||
                  pt_census_read(fixture->all, TASKS, &fixture->summary, &fixture->census, error) ||
                  pt_step_place(&spec, &fixture->census, &fixture->step, error);
    pt_node_free(&node);
    return failed ? -1 : 0;
}

static void assert_visible(const struct pt_step *step, const char *expected)
{
    char list[PT_DEVICE_LIST_SIZE];
    const struct pt_placed_host *placed = &step->placement.placed[0];
    pt_devices_format(step->devices, placed->gpus, placed->gpu_count, list);
    assert_string_equal(list, expected);
}

static void assert_warned(const struct pt_step *step, const char *words)
{
    assert_int_equal(step->placement.warnings.count, 1);
    assert_contains(step->placement.warnings.messages[0], words);
}

static void ordinals_restart_under_cgroups(void **state)
{
    struct fixture *fixture = *state;
    const struct finding both = {"0,1", "6,7", "56-63"};
    assert_int_equal(place(fixture, "tp=2,strict", (struct finding[]){both, both}), 0);
    assert_int_equal(fixture->step.placement.ranks[0].gpu, 6);
    assert_int_equal(fixture->step.placement.ranks[1].gpu, 7);
    assert_visible(&fixture->step, "0,1");
}

static void uuids_keep_their_form(void **state)
{
    struct fixture *fixture = *state;
    const struct finding both = {"GPU-30ab,GPU-10ab", "", "0-7"};
    assert_int_equal(place(fixture, "tp=2,strict", (struct finding[]){both, both}), 0);
    assert_int_equal(fixture->step.placement.ranks[0].gpu, 1);
    assert_visible(&fixture->step, "GPU-10ab,GPU-30ab");
}

static void tasks_walled_in_with_their_gpus_are_refused(void **state)
{
    struct fixture *fixture = *state;
    const struct finding findings[] = {{"0", "2", "0-3"}, {"0", "3", "4-7"}};
    assert_int_equal(place(fixture, "tp=2", findings), -1);
    assert_int_equal(fixture->error.status, PT_BAD_INPUT);
    assert_contains(fixture->error.message, "--gpu-bind=none");
}

static void unknown_gpus_are_passed_on(void **state)
{
    struct fixture *fixture = *state;
    const struct finding both = {"GPU-b,GPU-a", "", "0-7"};
    assert_int_equal(place(fixture, "dp=2", (struct finding[]){both, both}), 0);
    assert_visible(&fixture->step, "GPU-b,GPU-a");
    assert_warned(&fixture->step, "GPU-b,GPU-a are not among the 8");
}

static void tasks_pool_their_cores(void **state)
{
    struct fixture *fixture = *state;
    const struct finding findings[] = {{"0,7", "0,7", "56-59"}, {"0,7", "0,7", "0-1,4-5"}};
    assert_int_equal(place(fixture, "tp=2,strict", findings), 0);

    char text[64];
    struct pt_cpuset cpus;
    pt_step_cpus(&fixture->step, 0, &cpus);
    assert_string_equal(pt_cpuset_format(&cpus, text, sizeof text), "0-1,4-5");
    pt_step_cpus(&fixture->step, 1, &cpus);
    assert_string_equal(pt_cpuset_format(&cpus, text, sizeof text), "56-59");
}

static void a_per_node_task_gets_the_cores_of_all_its_ranks(void **state)
{
    struct fixture *fixture = *state;
    /* GPUs 0 and 1 are near the first socket, which ends at CPU 55. */
    const struct finding only = {"0,1", "0,1", "48-63"};
    assert_int_equal(place(fixture, "per-node,tp=2", (struct finding[]){only, only}), 0);
    assert_int_equal(fixture->step.placement.spec.world, 2);

    char text[64];
    struct pt_cpuset cpus;
    pt_step_cpus(&fixture->step, 0, &cpus);
    assert_string_equal(pt_cpuset_format(&cpus, text, sizeof text), "48-55");
}

static void one_core_each_is_warned_of(void **state)
{
    struct fixture *fixture = *state;
    const struct finding findings[] = {{"0,1", "0,1", "0"}, {"0,1", "0,1", "1"}};
    assert_int_equal(place(fixture, "tp=2", findings), 0);
    assert_warned(&fixture->step, "--cpus-per-task");
}

static void far_cores_are_an_error_under_strict(void **state)
{
    struct fixture *fixture = *state;
    const struct finding both = {"0,1", "0,1", "100-107"};
    assert_int_equal(place(fixture, "tp=2,strict", (struct finding[]){both, both}), -1);
    assert_contains(fixture->error.message, "no core near");
}

static void records_cut_short_or_of_another_release_are_refused(void **state)
{
    (void)state;
    struct pt_record record = {.fields[PT_FIELD_PORT] = "20000"};
    struct pt_error failure = {PT_BAD_INPUT, "wrong"}, error;
    struct pt_blob blob;
    assert_int_equal(pt_record_encode(&record, &failure, &blob, &error), 0);
    assert_int_equal(pt_record_decode(blob, &record, &error), 0);
    assert_string_equal(record.fields[PT_FIELD_PORT], "20000");
    assert_int_equal(pt_record_read(blob, 0, &record, &error), -1);
    assert_int_equal(error.status, PT_BAD_INPUT);

    for (size_t size = 0; size < blob.size; size++)
        assert_int_equal(pt_record_decode((struct pt_blob){blob.data, size}, &record, &error), -1);
    blob.data[0] = 'x';
    assert_int_equal(pt_record_decode(blob, &record, &error), -1);
    assert_contains(error.message, "install the same");
    free(blob.data);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(ordinals_restart_under_cgroups),
        WITH_FIXTURE(uuids_keep_their_form),
        WITH_FIXTURE(tasks_walled_in_with_their_gpus_are_refused),
        WITH_FIXTURE(unknown_gpus_are_passed_on),
        WITH_FIXTURE(tasks_pool_their_cores),
        WITH_FIXTURE(a_per_node_task_gets_the_cores_of_all_its_ranks),
        WITH_FIXTURE(one_core_each_is_warned_of),
        WITH_FIXTURE(far_cores_are_an_error_under_strict),
        cmocka_unit_test(records_cut_short_or_of_another_release_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
