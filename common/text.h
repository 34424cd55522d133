/* Reading what users type, and wording what we tell them. */
#ifndef PENTAD_COMMON_TEXT_H
#define PENTAD_COMMON_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* True if all of `text` is a decimal integer in [low, high]. */
bool pt_parse_integer(const char *text, int64_t low, int64_t high, int64_t *value);

/* True if all of `text` is a finite number. */
bool pt_parse_real(const char *text, double *value);

bool pt_ends_with(const char *text, const char *suffix);

/* The name that `word` is probably a misspelling of, or NULL if none is close. */
const char *pt_nearest_name(const char *word, const char *const *names, int count);

/* Appends to the string in `text`, cutting off what does not fit. */
void pt_append(char *text, size_t size, const char *format, ...) PT_PRINTF(3, 4);

/* Writes "1, 2, 4 or 8" and returns `text`. */
const char *pt_format_choices(char *text, size_t size, const int *values, int count);

/* Likewise for the divisors of `number`; the first 12, if there are more. */
const char *pt_format_divisors(char *text, size_t size, int number);

#endif
