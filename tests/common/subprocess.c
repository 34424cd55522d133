#include "common/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/common/unit.h"

static struct pt_subprocess_result result;
static struct pt_error error;

static void run_script(const char *script, struct pt_subprocess how)
{
    how.argv = (const char *[]){"sh", "-c", script, NULL};
    free(result.output);
    assert_int_equal(pt_subprocess_run(&how, &result, &error), 0);
}

static void call(int (*function)(const void *), struct pt_subprocess how)
{
    how.function = function;
    free(result.output);
    assert_int_equal(pt_subprocess_call(&how, &result, &error), 0);
}

/* The signal that ended the child whose id is the output. */
static int reap(void)
{
    int status;
    assert_true(waitpid((pid_t)strtol(result.output, NULL, 10), &status, 0) > 0);
    return WTERMSIG(status);
}

static void output_and_ending_are_reported(void **state)
{
    (void)state;
    run_script("echo out; exit 3", (struct pt_subprocess){0});
    assert_string_equal(result.output, "out\n");
    assert_int_equal(result.exit_status, 3);
    run_script("head -c 1000000 /dev/zero; kill -TERM $$", (struct pt_subprocess){0});
    assert_int_equal(result.size, 1000000);
    assert_int_equal(result.exit_status, -1);
    assert_string_equal(result.ending, "ended on signal 15 (Terminated)");
}

static void stderr_goes_where_it_is_sent(void **state)
{
    (void)state;
    const char *script = "echo out; echo '# err' >&2";
    run_script(script, (struct pt_subprocess){.stderr_mode = PT_STDERR_MERGE});
    assert_string_equal(result.output, "out\n# err\n");
    run_script(script, (struct pt_subprocess){.stderr_mode = PT_STDERR_DISCARD});
    assert_string_equal(result.output, "out\n");
    run_script(script, (struct pt_subprocess){.stderr_mode = PT_STDERR_TEE});
    assert_string_equal(result.output, "out\n");
    assert_string_equal(result.errors, "# err\n");
}

static void a_missing_program_is_an_error(void **state)
{
    (void)state;
    struct pt_subprocess how = {.argv = (const char *[]){"/nowhere/program", NULL}};
    free(result.output);
    assert_int_equal(pt_subprocess_run(&how, &result, &error), -1);
    assert_int_equal(result.start_errno, ENOENT);
}

static void variables_are_left_out_by_prefix(void **state)
{
    (void)state;
    run_script("echo $A_1 $B $BB",
               (struct pt_subprocess){.environment = (char *[]){"A_1=a", "B=b", "BB=bb", NULL},
                                      .unset = (const char *[]){"A_", "B=", NULL}});
    assert_string_equal(result.output, "bb\n");
}

static void an_isolated_child_gets_no_other_descriptor(void **state)
{
    (void)state;
    int file = open("/dev/zero", O_RDONLY);
    assert_int_equal(dup2(file, 42), 42);
    const char *script = "readlink /proc/self/fd/0 /proc/self/fd/42 >&3";
    run_script(script, (struct pt_subprocess){.output_fd = 3});
    assert_non_null(strstr(result.output, "/dev/zero"));
    run_script(script, (struct pt_subprocess){.output_fd = 3, .isolated = true});
    assert_string_equal(result.output, "/dev/null\n");
    close(42);
    close(file);
}

static void a_flood_is_cut_off(void **state)
{
    (void)state;
    run_script("printf 1234", (struct pt_subprocess){.output_limit = 4});
    assert_false(result.flooded);
    run_script("echo $$; exec yes", (struct pt_subprocess){.output_limit = 100000});
    assert_true(result.flooded && !result.late);
    assert_int_equal(reap(), SIGKILL);
}

static void a_grandchild_that_holds_the_pipe_is_not_waited_for(void **state)
{
    (void)state;
    run_script("sleep 600 & echo $!", (struct pt_subprocess){.stderr_mode = PT_STDERR_TEE});
    assert_int_equal(result.exit_status, 0);
    assert_int_equal(kill((pid_t)strtol(result.output, NULL, 10), SIGKILL), 0);
}

static int hang(const void *unused)
{
    (void)unused;
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    return pause();
}

static void a_late_child_is_killed_unless_it_is_spared(void **state)
{
    (void)state;
    call(hang, (struct pt_subprocess){.timeout = 2});
    assert_string_equal(result.ending, "did not end within 2 s");
    assert_int_equal(reap(), SIGKILL);
    call(hang, (struct pt_subprocess){.timeout = 2, .spared = true});
    assert_true(result.late && result.size);
    kill((pid_t)strtol(result.output, NULL, 10), SIGTERM);
    assert_int_equal(reap(), SIGTERM);
}

static int greet(const void *name)
{
    printf("hello, %s", (const char *)name);
    return 7;
}

static void a_function_gives_its_status_even_if_sigchld_was_ignored(void **state)
{
    (void)state;
    signal(SIGCHLD, SIG_IGN);
    call(greet, (struct pt_subprocess){.context = "parent"});
    assert_string_equal(result.output, "hello, parent");
    assert_int_equal(result.exit_status, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_and_ending_are_reported),
        cmocka_unit_test(stderr_goes_where_it_is_sent),
        cmocka_unit_test(a_missing_program_is_an_error),
        cmocka_unit_test(variables_are_left_out_by_prefix),
        cmocka_unit_test(an_isolated_child_gets_no_other_descriptor),
        cmocka_unit_test(a_flood_is_cut_off),
        cmocka_unit_test(a_grandchild_that_holds_the_pipe_is_not_waited_for),
        cmocka_unit_test(a_late_child_is_killed_unless_it_is_spared),
        cmocka_unit_test(a_function_gives_its_status_even_if_sigchld_was_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
