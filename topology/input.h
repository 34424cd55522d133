/* Taking in files and names that others wrote. */
#ifndef PENTAD_TOPOLOGY_INPUT_H
#define PENTAD_TOPOLOGY_INPUT_H

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/*
 * As pt_file_read_text(), for what a tool printed or a person pasted. Lines then end in a bare
 * '\n', no-break spaces are plain ones, and escape sequences are gone: nvidia-smi writes them even
 * to a file. It may have 2,097,152 lines.
 */
int pt_input_read(const char *file, int64_t limit, char **text, struct pt_error *error);

/* Copies what fits, with '?' for all but printable ASCII: safe for a terminal, and for JSON. */
void pt_input_label(char *label, size_t size, const char *text, size_t length);

/* The same, for a whole string. */
void pt_input_copy(char *label, size_t size, const char *text);

#endif
