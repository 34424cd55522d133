/* Finding and refusing backend modules. */
#include <dlfcn.h>
#include <ftw.h>
#include <gnu/libc-version.h>
#include <unistd.h>

#include "tests/kernels/cpu.h"

static char directory[] = "/tmp/pentad-loader-XXXXXX";

static const char *module_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/pentad-backend-%s.so", directory, name);
    return path;
}

static int link_to_owner(const void *symbol, const char *name)
{
    Dl_info owner;
    char target[PATH_MAX];
    if (!dladdr(symbol, &owner) || !realpath(owner.dli_fname, target))
        return -1;
    return symlink(target, module_path(name));
}

static int link_to_built(const char *module, const char *name)
{
    const char *build = getenv("PENTAD_BUILDDIR");
    char built[PATH_MAX], target[PATH_MAX];
    snprintf(built, sizeof built, "%s/tests/kernels/.libs/%s.so", build ? build : ".", module);
    return realpath(built, target) ? symlink(target, module_path(name)) : -1;
}

/* The directory gets a true module, a library that is none, an empty file, and an old release's. */
static int make_directory(void **state)
{
    (void)state;
    char path[PATH_MAX];
    if (!mkdtemp(directory) || link_to_owner(load_cpu(), "twin") ||
        link_to_owner(gnu_get_libc_version(), "library") || link_to_built("old-backend", "old"))
        return -1;
    FILE *empty = fopen(module_path("empty"), "w");
    if (!empty || fclose(empty))
        return -1;
    snprintf(path, sizeof path, ":%s/missing::%s:%s", directory, directory, directory);
    return setenv("PENTAD_BACKEND_PATH", path, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_directory(void **state)
{
    (void)state;
    return nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

static void assert_refused(const char *name, const char *reason)
{
    const struct pt_backend *backend = NULL;
    struct pt_error error;
    assert_int_equal(pt_backend_load(name, &backend, &error), -1);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, reason);
    assert_null(backend);
}

static void every_directory_of_the_path_is_tried(void **state)
{
    (void)state;
    const struct pt_backend *backend = NULL;
    struct pt_error error;
    assert_succeeds(pt_backend_load("twin", &backend, &error), error);
    assert_true(backend && backend->compute_type == PT_FP32);
}

static void an_unknown_name_lists_the_modules(void **state)
{
    (void)state;
    assert_refused("twine", "no backend 'twine' in /tmp/pentad-loader-");
    assert_refused("twine", "one of empty, library, old, twin, ");
    assert_refused("", "no backend ''");
    assert_refused("../twin", "no backend '../twin'");
}

static void a_module_that_does_not_load_says_why(void **state)
{
    (void)state;
    assert_refused("empty", "cannot load /tmp/pentad-loader-");
    assert_refused("library", "exports no pentad_backend");
    assert_refused("old", "belongs to pentad 0.0.0, and this is " PACKAGE_VERSION);
}

static void a_module_of_this_release_for_another_interface_is_refused(void **state)
{
    (void)state;
    assert_int_equal(link_to_built("old-interface", "interface"), 0);
    assert_int_equal(link_to_built("old-operations", "operations"), 0);
    assert_refused("interface",
                   "belongs to pentad " PACKAGE_VERSION ", and this is " PT_BACKEND_VERSION);
    assert_refused("operations", "built for another list of operations");
    assert_int_equal(unlink(module_path("interface")) || unlink(module_path("operations")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_directory_of_the_path_is_tried),
        cmocka_unit_test(an_unknown_name_lists_the_modules),
        cmocka_unit_test(a_module_that_does_not_load_says_why),
        cmocka_unit_test(a_module_of_this_release_for_another_interface_is_refused),
    };
    return cmocka_run_group_tests(tests, make_directory, remove_directory);
}
