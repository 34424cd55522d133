/* Which GPUs a node's tasks have, from what their driver and Slurm say. */
#include "launcher/launch/node_records.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/common/scratch.h"
#include "tests/common/unit.h"

/* Of a preset's GPUs 1, 6 and 7. */
#define GPU_1 "0000:20:00.0,GPU-1111"
#define GPU_6 "0000:70:00.0,GPU-6666"
#define GPU_7 "0000:80:00.0,GPU-7777"

struct finding {
    const char *visible, *usable, *step_gpus, *on_node;
};

/* The GPUs of two tasks' node as "NAME=INDEX ...", or why it is refused. */
static void assert_found(const char *preset, struct finding first, struct finding second,
                         const char *expected)
{
    struct pt_node node;
    struct pt_error error;
    struct pt_devices devices = {0};
    assert_int_equal(pt_node_read(preset, &node, &error), 0);
    for (int task = 0; task < 2; task++) {
        const struct finding *own = task ? &second : &first;
        pt_devices_add(&devices, &node,
                       &(struct pt_record){.fields = {[PT_FIELD_VISIBLE] = own->visible,
                                                      [PT_FIELD_USABLE] = own->usable,
                                                      [PT_FIELD_STEP_GPUS] = own->step_gpus,
                                                      [PT_FIELD_GPUS_ON_NODE] = own->on_node}});
    }
    pt_node_free(&node);
    if (pt_devices_check(&devices, "n1", &error)) {
        assert_contains(error.message, expected);
        return;
    }
    char found[256] = "";
    for (int i = 0; i < devices.count; i++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%.12s=%d", i ? " " : "",
                 devices.devices[i].name, devices.devices[i].gpu);
    assert_string_equal(found, expected);
}

static void assert_both_find(const char *preset, struct finding both, const char *expected)
{
    assert_found(preset, both, both, expected);
}

static void the_driver_overrules_slurms_ordinals(void **state)
{
    (void)state;
    assert_both_find("dgx-h100", (struct finding){"0,1", GPU_1 "," GPU_7, "0,1", "2"}, "0=1 1=7");
    assert_both_find("dgx-h100", (struct finding){"GPU-77", GPU_1 "," GPU_7, "", ""}, "GPU-77=7");
    assert_both_find("mi300x", (struct finding){"0,1", GPU_7 "," GPU_6, "0,1", "2"}, "0=7 1=6");
}

static void a_driver_of_other_gpus_is_not_heeded(void **state)
{
    (void)state;
    assert_both_find("pretend", (struct finding){"0,1", GPU_7, "2,3", "2"}, "0=2 1=3");
}

static void tasks_without_a_list_are_not_without_gpus(void **state)
{
    (void)state;
    assert_both_find("dgx-h100", (struct finding){PT_ALL_GPUS, GPU_6 "," GPU_7, "", "2"},
                     "0=6 1=7");
    assert_both_find("pretend", (struct finding){PT_ALL_GPUS, "", "", "4"}, "0=0 1=1 2=2 3=3");
    assert_both_find("pretend", (struct finding){PT_ALL_GPUS, "", "", "2"}, "--gpus-per-node=2");
}

static void walls_show_with_or_without_a_driver(void **state)
{
    (void)state;
    assert_found("dgx-h100", (struct finding){"0", GPU_6, "6", "2"},
                 (struct finding){"1", GPU_7, "7", "2"}, "only its own GPU");
    assert_both_find("dgx-h100", (struct finding){"0,1", "", "0,1", "4"}, "only its own GPU");
    assert_found("dgx-h100", (struct finding){"0", GPU_6 "," GPU_7, "0", "2"},
                 (struct finding){"1", GPU_6 "," GPU_7, "1", "2"}, "0=6 1=7");
}

static void write_below(const char *path, const char *text)
{
    char directory[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(directory, sizeof directory, "%.*s", (int)(slash - path), path);
        mkdir(directory, 0700);
    }
    scratch_write_text(path, text);
}

static void amd_gpus_come_in_the_kernels_order(void **state)
{
    (void)state;
    static const char *const nodes[] = {
        "cpu_cores_count 48\nsimd_count 0\nlocation_id 0\ndrm_render_minor 0\n",
        "simd_count 1216\nlocation_id 62720\ndomain 0\ndrm_render_minor 128\nunique_id 171\n",
        "", /* as a device cgroup leaves it */
        "simd_count 1216\nlocation_id 5376\ndomain 0\ndrm_render_minor 144\nunique_id 2\n",
        "simd_count 152\nlocation_id 1283\ndomain 2\ndrm_render_minor 152\nunique_id 3\n",
    };
    for (int i = 0; i < 5; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "sys/class/kfd/kfd/topology/nodes/%d/properties", i);
        write_below(path, nodes[i]);
    }
    write_below("dev/dri/renderD128", "");
    write_below("dev/dri/renderD152", "");

    struct pt_usable usable = {0};
    pt_kfd_usable(".", &usable);
    assert_int_equal(usable.count, 2);
    assert_int_equal(usable.vendor, PT_AMD);
    assert_string_equal(usable.gpus[0].pci, "0000:f5:00.0");
    assert_string_equal(usable.gpus[0].uuid, "GPU-00000000000000ab");
    assert_string_equal(usable.gpus[1].pci, "0002:05:00.0");
}

static void hips_list_picks_from_rocrs(void **state)
{
    (void)state;
    char text[PT_DEVICE_LIST_SIZE];
    assert_string_equal(pt_devices_pick("4,5,GPU-ab", "2,0", text), "GPU-ab,4");
    assert_string_equal(pt_devices_pick("4,5", "1,2,0", text), "5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_overrules_slurms_ordinals),
        cmocka_unit_test(a_driver_of_other_gpus_is_not_heeded),
        cmocka_unit_test(tasks_without_a_list_are_not_without_gpus),
        cmocka_unit_test(walls_show_with_or_without_a_driver),
        cmocka_unit_test(amd_gpus_come_in_the_kernels_order),
        cmocka_unit_test(hips_list_picks_from_rocrs),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
