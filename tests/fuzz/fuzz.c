#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char directory[PATH_MAX];

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

char *fuzz_string(const uint8_t *data, size_t size)
{
    char *text = strndup(size ? (const char *)data : "", size);
    FUZZ_REQUIRE(text);
    return text;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_directory(void)
{
    nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void enter_directory(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(directory, sizeof directory, "%s/pentad-fuzz-XXXXXX",
             parent && *parent ? parent : "/tmp");
    FUZZ_REQUIRE(mkdtemp(directory) && !chdir(directory) && !atexit(remove_directory));
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
    if (!directory[0])
        enter_directory();
    /* ext4 flushes a file that is truncated and written again. */
    unlink(name);
    int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    FUZZ_REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size && !close(file));
    return name;
}

void fuzz_check_refusal(const struct pt_error *error)
{
    FUZZ_REQUIRE(error->status == PT_BAD_INPUT || error->status == PT_FAILED);
    FUZZ_REQUIRE(error->message[0]);
    for (const char *at = error->message; *at; at++)
        FUZZ_REQUIRE((unsigned char)*at >= ' ' && *at != 0x7f);
}
