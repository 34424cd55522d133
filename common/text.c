#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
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

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

void pt_sort_names(const char **names, int count)
{
    if (count > 1)
        qsort(names, (size_t)count, sizeof *names, compare_names);
}

int pt_sort_distinct_names(const char **names, int count)
{
    int kept = 0;
    pt_sort_names(names, count);
    for (int i = 0; i < count; i++)
        if (!kept || strcmp(names[i], names[kept - 1]) != 0)
            names[kept++] = names[i];
    return kept;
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
    for (int i = 1; i <= number / i && count < PT_COUNT(divisors); i++)
        if (number % i == 0)
            divisors[count++] = i;
    /* Each of those above the square root is the partner of one below it. */
    for (int i = count - 1; i >= 0 && count < PT_COUNT(divisors); i--)
        if (number / divisors[i] != divisors[i])
            divisors[count++] = number / divisors[i];
    return pt_format_choices(text, size, divisors, count);
}

/* The bytes of the UTF-8 character at `text`; 0 if it is cut short, overlong or no character. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code >= 0xf8)
        return 0;
    size_t length = *code < 0xe0 ? 2 : *code < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

size_t pt_plain_character(const char *text)
{
    static const struct {
        uint32_t first, last;
    } controls[] = {
        {0x0000, 0x001f}, /* C0 */
        {0x007f, 0x009f}, /* DEL and C1 */
        {0x061c, 0x061c}, /* the Arabic letter mark */
        {0x200e, 0x200f}, /* marks of direction */
        {0x2028, 0x202e}, /* line and paragraph separators, embeddings and overrides */
        {0x2066, 0x2069}, /* isolates */
    };
    uint32_t code;
    size_t length = decode(text, &code);
    for (int i = 0; i < PT_COUNT(controls); i++)
        if (code >= controls[i].first && code <= controls[i].last)
            return 0;
    return length;
}

char *pt_make_plain(char *text)
{
    char *to = text;
    for (const char *from = text; *from;) {
        uint32_t code;
        size_t plain = pt_plain_character(from), whole = plain ? plain : decode(from, &code);
        memmove(to, plain ? from : "?", plain ? plain : 1);
        to += plain ? plain : 1;
        from += whole ? whole : 1;
    }
    *to = '\0';
    return text;
}

void pt_print_line(FILE *out, const char *format, ...)
{
    char usual[1024], *longer = NULL;
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(usual, sizeof usual, format, arguments);
    /* Out of memory, the start of the line is better than none of it. */
    if (length >= (int)sizeof usual && (longer = malloc((size_t)length + 1)))
        vsnprintf(longer, (size_t)length + 1, format, again);
    va_end(again);
    va_end(arguments);
    fprintf(out, "%s\n", pt_make_plain(longer ? longer : usual));
    free(longer);
}

void pt_put_shell_word(FILE *out, const char *word, size_t length)
{
    static const char bare[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./";
    if (length && strspn(word, bare) >= length) {
        fwrite(word, 1, length, out);
        return;
    }
    fputs("$'", out); /* in which even a control character can be written harmlessly */
    for (const char *end = word + length; word < end;) {
        size_t plain = *word == '\'' || *word == '\\' ? 0 : pt_plain_character(word);
        if (plain && word + plain <= end) {
            fwrite(word, 1, plain, out);
            word += plain;
        } else {
            fprintf(out, "\\x%02x", (unsigned char)*word++);
        }
    }
    fputc('\'', out);
}

int pt_text_width(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += ((unsigned char)*text & 0xc0) != 0x80;
    return width;
}
