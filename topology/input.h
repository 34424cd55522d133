/* Taking in files and names that others wrote. */
#ifndef PENTAD_TOPOLOGY_INPUT_H
#define PENTAD_TOPOLOGY_INPUT_H

#include <stddef.h>

#include "common/error.h"

/*
 * Reads a text file into a string for the caller to free. Its lines end in a bare '\n', and the
 * no-break spaces of text copied from a web page become plain ones.
 */
int pt_input_read(const char *file, char **text, struct pt_error *error);

/* Copies what fits, with '?' for all but printable ASCII: safe for a terminal, and for JSON. */
void pt_input_label(char *label, size_t size, const char *text, size_t length);

#endif
