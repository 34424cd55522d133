#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"

enum { MAX_WORD = 48 };

bool pt_parse_integer(const char *text, int64_t low, int64_t high, int64_t *value)
{
    char *end;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (errno || end == text || *end || parsed < low || parsed > high)
        return false;
    *value = parsed;
    return true;
}

bool pt_parse_real(const char *text, double *value)
{
    char *end;
    double parsed = strtod(text, &end);
    if (end == text || *end || !isfinite(parsed))
        return false;
    *value = parsed;
    return true;
}

bool pt_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && !strcmp(text + length - tail, suffix);
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, over the first MAX_WORD letters. */
static int64_t edit_distance(const char *a, const char *b)
{
    int m = (int)strnlen(a, MAX_WORD), n = (int)strnlen(b, MAX_WORD);
    int64_t cost[MAX_WORD + 1][MAX_WORD + 1] = {{0}};
    for (int i = 0; i <= m; i++) {
        for (int j = 0; j <= n; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = pt_min(pt_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                                cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                cost[i][j] = pt_min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[m][n];
}

const char *pt_nearest_name(const char *word, const char *const *names, int count)
{
    const char *nearest = NULL;
    int64_t least = 2 + (int64_t)strnlen(word, MAX_WORD) / 4;
    for (int i = 0; i < count; i++) {
        int64_t distance = edit_distance(word, names[i]);
        if (distance < least) {
            least = distance;
            nearest = names[i];
        }
    }
    return nearest;
}

void pt_append(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

const char *pt_format_choices(char *text, size_t size, const int *values, int count)
{
    text[0] = '\0';
    for (int i = 0; i < count; i++)
        pt_append(text, size, "%s%d", i == 0 ? "" : i == count - 1 ? " or " : ", ", values[i]);
    return text;
}

const char *pt_format_divisors(char *text, size_t size, int number)
{
    int divisors[12], count = 0;
    for (int64_t i = 1; i <= number && count < PT_COUNT(divisors); i++)
        if (number % i == 0)
            divisors[count++] = (int)i;
    return pt_format_choices(text, size, divisors, count);
}
