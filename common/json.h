/*
 * Writing JSON, with Jansson. NULL stands for a value that memory ran out for. Like json_pack()'s
 * "o", every function here takes over the values that it is given and passes a NULL on, so a whole
 * document needs one check, when it is written.
 */
#ifndef PENTAD_COMMON_JSON_H
#define PENTAD_COMMON_JSON_H

#include <jansson.h>
#include <stdio.h>

#include "common/error.h"

/* For any text from outside, which need not be UTF-8. It is made plain. NULL gives null. */
json_t *pt_json_text(const char *text);

json_t *pt_json_number(double value);    /* null for infinity and NaN, which JSON lacks */
json_t *pt_json_positive(double value);  /* or else null */
json_t *pt_json_count(json_int_t count); /* null for 0, which stands for unknown */

/* These add to their first argument, and return it. */
json_t *pt_json_append(json_t *list, json_t *value);
json_t *pt_json_set(json_t *object, const char *key, json_t *value);
json_t *pt_json_merge(json_t *object, json_t *more);

/* The text and a newline, for the caller to free; NULL after an error. `flags` are Jansson's. */
char *pt_json_format(json_t *value, size_t flags, struct pt_error *error);

/* Writes that text, and flushes. */
int pt_json_print(FILE *out, json_t *value, size_t flags, struct pt_error *error);

#endif
