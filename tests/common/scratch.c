#include "tests/common/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"
#include "tests/common/unit.h"

int scratch_enter(void **state)
{
    const char *parent = getenv("TMPDIR");
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/pentad-test-XXXXXX", parent ? parent : "/tmp");
    *state = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    return *state ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int scratch_leave(void **state)
{
    int result = chdir("/") ? -1 : nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

void scratch_patch(const char *path, long long offset, const void *data, size_t size)
{
    int descriptor = open(path, O_WRONLY | O_CREAT, 0600);
    assert_true(descriptor >= 0);
    assert_int_equal(pwrite(descriptor, data, size, offset), size);
    assert_int_equal(close(descriptor), 0);
}

void scratch_write(const char *path, const void *data, size_t size)
{
    unlink(path);
    scratch_patch(path, 0, data, size);
}

void scratch_write_text(const char *path, const char *text)
{
    scratch_write(path, text, strlen(text));
}

const char *source_path(char *path, const char *name)
{
    const char *root = getenv("PENTAD_SRCDIR");
    if (!root)
        fail_msg("PENTAD_SRCDIR is not set; run this through make check");
    snprintf(path, PATH_MAX, "%s/%s", root ? root : "", name);
    return path;
}

const char *shared_path(char *path, const char *name)
{
    if (!pt_path_is_directory(source_path(path, "../shared/data")))
        skip();
    size_t used = strlen(path);
    snprintf(path + used, PATH_MAX - used, "/%s", name);
    return path;
}
