/* Reading what users type, and wording what we tell them. */
#ifndef PENTAD_COMMON_TEXT_H
#define PENTAD_COMMON_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* True if all of `text` is a decimal integer in [low, high]. */
bool pt_parse_integer(const char *text, int64_t low, int64_t high, int64_t *value);

/* True if all of `text` is a finite number. */
bool pt_parse_real(const char *text, double *value);

bool pt_ends_with(const char *text, const char *suffix);

/* The name that `word` is probably a misspelling of, or NULL if none is close. */
const char *pt_nearest_name(const char *word, const char *const *names, int count);

/* Sorts as people count, n2 before n10, in any locale. Equal names end up side by side. */
void pt_sort_names(const char **names, int count);

/* Sorts, and drops repeats. Returns how many are left. */
int pt_sort_distinct_names(const char **names, int count);

/* Appends to the string in `text`, cutting off what does not fit. */
void pt_append(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills an array from the arguments of a variadic function. */
#define PT_FORMAT_INTO(array, format)                                                              \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf((array), sizeof(array), (format), arguments);                                    \
        va_end(arguments);                                                                         \
    } while (0)

/* Writes "1, 2, 4 or 8" and returns `text`. */
const char *pt_format_choices(char *text, size_t size, const int *values, int count);

/* Likewise for the divisors of `number`; the first 12, if there are more. */
const char *pt_format_divisors(char *text, size_t size, int number);

/*
 * Plain text is valid UTF-8 with no control character, line separator or bidirectional control. It
 * cannot drive a terminal, start a line or reorder its neighbours. Names from outside are made
 * plain on their way out.
 */

/* The bytes of the character at `text`; 0 if that is not plain, or is the end. */
size_t pt_plain_character(const char *text);

/* Puts one '?' for each character that is not plain, and for each stray byte. Returns `text`. */
char *pt_make_plain(char *text);

/* Prints one line of plain text, of any length, and the newline after it. */
void pt_print_line(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Writes a word that bash reads back as exactly these bytes. The word itself is plain text. */
void pt_put_shell_word(FILE *out, const char *word, size_t length);

/* How many characters plain text has. Tables take each to fill one column. */
int pt_text_width(const char *text);

#endif
