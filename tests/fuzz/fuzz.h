/* What the fuzz targets share. Each feeds one kind of input to the code that users' input meets. */
#ifndef PENTAD_TESTS_FUZZ_FUZZ_H
#define PENTAD_TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* The input as a string, which the caller frees. */
char *fuzz_string(const uint8_t *data, size_t size);

/*
 * Writes a file in the working directory, and returns its name. The first call moves the process
 * into a temporary directory of its own, which is removed at exit.
 */
const char *fuzz_file(const char *name, const void *data, size_t size);

/* Requires what every refusal owes the user: a failing status, and one line that is plain text. */
void fuzz_check_refusal(const struct pt_error *error);

#endif
