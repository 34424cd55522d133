/* The default backend, on made-up /dev and /sys, with the stand-in for NVML in topology/node. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "tests/common/scratch.h"
#include "tests/common/unit.h"
#include "worker/parallel/engine.h"

static struct pt_error error;

static void add_file(const char *name, const char *text)
{
    char path[PATH_MAX];
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(path, sizeof path, "%.*s", (int)(slash - name), name);
        mkdir(path, 0700);
    }
    scratch_write_text(name, text);
}

/* Three machines. The first has a graphics card of another make, and NVIDIA's audio device. */
static int make_machines(void **state)
{
    if (scratch_enter(state))
        return -1;
    add_file("plain/sys/bus/pci/devices/0/vendor", "0x1002\n");
    add_file("plain/sys/bus/pci/devices/0/class", "0x030000\n");
    add_file("plain/sys/bus/pci/devices/1/vendor", "0x10de\n");
    add_file("plain/sys/bus/pci/devices/1/class", "0x040300\n");
    add_file("gpu/sys/bus/pci/devices/0/vendor", "0x10de\n");
    add_file("gpu/sys/bus/pci/devices/0/class", "0x030200\n");
    add_file("driver/dev/nvidiactl", "");
    return 0;
}

static int clear_variables(void **state)
{
    static const char *const names[] = {"PENTAD_BACKEND", "CUDA_VISIBLE_DEVICES",
                                        "SLURM_JOB_ID",   "SLURM_GPUS_ON_NODE",
                                        "NVML_STAND_IN",  "NVML_STAND_IN_INIT"};
    (void)state;
    for (int i = 0; i < PT_COUNT(names); i++)
        unsetenv(names[i]);
    return 0;
}

static void *nvml;

/* Once it is loaded, its soname finds it. */
static int load_nvml(void **state)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/topology/.libs/libnvidia-ml.so.1",
             getenv("PENTAD_BUILDDIR"));
    nvml = dlopen(path, RTLD_NOW);
    return nvml ? clear_variables(state) : -1;
}

static int unload_nvml(void **state)
{
    (void)state;
    return dlclose(nvml);
}

static const char *chosen(const char *machine)
{
    const char *name = NULL;
    return pt_default_backend(machine, &name, &error) ? error.message : name;
}

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(without_nvml_a_running_driver_decides)
{
    if (dlopen("libnvidia-ml.so.1", RTLD_NOW))
        skip();
    assert_string_equal(chosen("plain"), "cpu");
    assert_string_equal(chosen("gpu"), "cpu");
    assert_string_equal(chosen("driver"), "cuda");
}

TEST(a_gpu_is_found_unless_it_is_hidden_or_denied)
{
    static const char *const hidden[] = {"", "-1", "NoDevFiles"};
    setenv("NVML_STAND_IN", "", 1);
    assert_string_equal(chosen("plain"), "cpu");
    setenv("NVML_STAND_IN", "!!", 1);
    assert_string_equal(chosen("gpu"), "cpu");
    setenv("NVML_STAND_IN", "!-", 1);
    assert_string_equal(chosen("gpu"), "cuda");
    for (int i = 0; i < PT_COUNT(hidden); i++) {
        setenv("CUDA_VISIBLE_DEVICES", hidden[i], 1);
        assert_string_equal(chosen("gpu"), "cpu");
    }
    setenv("PENTAD_BACKEND", "mine", 1);
    assert_string_equal(chosen("gpu"), "mine");
}

TEST(a_gpu_that_cannot_be_used_is_no_reason_for_the_cpu)
{
    assert_string_equal(chosen("plain"), "cpu");
    assert_contains(chosen("gpu"), "cannot be used (the driver is not running)");
    setenv("NVML_STAND_IN", "L", 1);
    assert_contains(chosen("plain"), "cannot be used (fallen off the bus)");
    setenv("NVML_STAND_IN_INIT", "18", 1);
    assert_contains(chosen("gpu"), "cannot be used");
    assert_int_equal(error.status, PT_BAD_INPUT);
}

TEST(a_slurm_task_takes_only_what_its_job_was_given)
{
    setenv("NVML_STAND_IN", "--", 1);
    setenv("SLURM_JOB_ID", "7", 1);
    assert_string_equal(chosen("gpu"), "cpu");
    setenv("SLURM_GPUS_ON_NODE", "2", 1);
    assert_string_equal(chosen("gpu"), "cuda");
    setenv("SLURM_GPUS_ON_NODE", "1", 1);
    assert_contains(chosen("gpu"), "Slurm gave this job 1 of the node's 2 GPUs");
    setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    assert_string_equal(chosen("gpu"), "cuda");
}

#define WITH_NVML(test) cmocka_unit_test_setup_teardown(test, load_nvml, unload_nvml)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_NVML(a_gpu_is_found_unless_it_is_hidden_or_denied),
        WITH_NVML(a_gpu_that_cannot_be_used_is_no_reason_for_the_cpu),
        WITH_NVML(a_slurm_task_takes_only_what_its_job_was_given),
        cmocka_unit_test_setup(without_nvml_a_running_driver_decides, clear_variables),
    };
    return cmocka_run_group_tests(tests, make_machines, scratch_leave);
}
