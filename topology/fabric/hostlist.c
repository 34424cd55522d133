#include "topology/fabric/hostlist.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

#define SEPARATORS ", \t\n"
#define DIGITS "0123456789"

enum { MAX_DIGITS = 18 }; /* fits a long long */

/* "08-12": its width is that of the first number, as written. */
struct range {
    long long first, last;
    int width;
};

int pt_hostlist_add(struct pt_hostlist *list, const char *name, struct pt_error *error)
{
    if (list->count == PT_MAX_HOSTS)
        return pt_refuse(error, "there are more than %d names, which is the limit", PT_MAX_HOSTS);
    if (list->count == list->capacity) {
        int capacity = (int)pt_max(4, 2 * (int64_t)list->capacity);
        char **names = realloc(list->names, capacity * sizeof *names);
        if (!names)
            return pt_out_of_memory(error);
        list->names = names;
        list->capacity = capacity;
    }
    list->names[list->count] = strdup(name);
    if (!list->names[list->count])
        return pt_out_of_memory(error);
    list->count++;
    return 0;
}

void pt_hostlist_free(struct pt_hostlist *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    *list = (struct pt_hostlist){0};
}

/* Returns how many digits it read; 0 if there is no number. */
static int read_number(const char **text, long long *number)
{
    *text += strspn(*text, " ");
    size_t digits = strspn(*text, DIGITS);
    if (!digits || digits > MAX_DIGITS)
        return 0;
    *number = strtoll(*text, NULL, 10);
    *text += digits;
    *text += strspn(*text, " ");
    return (int)digits;
}

/* Leaves `text` at the ',' or ']' after the range. */
static int read_range(const char **text, struct range *range, struct pt_error *error)
{
    *range = (struct range){0};
    bool valid = (range->width = read_number(text, &range->first));
    range->last = range->first;
    if (valid && **text == '-') {
        ++*text;
        valid = read_number(text, &range->last);
    }
    if (!valid || (**text != ',' && **text != ']'))
        return pt_refuse(error, "brackets hold numbers and ranges, as in n[1-4,7]");
    if (range->last < range->first)
        return pt_refuse(error, "the range %lld-%lld runs backwards; write %lld-%lld", range->first,
                         range->last, range->last, range->first);
    return 0;
}

static int refuse_length(struct pt_error *error)
{
    return pt_refuse(error, "a name is over the limit of %d characters", PT_HOST_NAME_SIZE - 1);
}

/*
 * Adds every name that the first `length` characters of `name` and the item at `text` make.
 * Returns the end of the item, or NULL. Each level of recursion lengthens the name.
 */
static const char *expand_item(struct pt_hostlist *list, char name[PT_HOST_NAME_SIZE], int length,
                               const char *text, struct pt_error *error);

/* The names that a bracket's first number made, and where in them the rest of the item starts. */
struct tails {
    int first, count, offset;
};

static int add_tails(struct pt_hostlist *list, char name[PT_HOST_NAME_SIZE], int length,
                     const struct tails *tails, struct pt_error *error)
{
    for (int i = 0; i < tails->count; i++) {
        const char *tail = list->names[tails->first + i] + tails->offset;
        size_t size = strlen(tail) + 1;
        if (length + size > PT_HOST_NAME_SIZE)
            return refuse_length(error);
        memcpy(name + length, tail, size);
        if (pt_hostlist_add(list, name, error))
            return -1;
    }
    return 0;
}

/* What follows the bracket is read once, so the time taken is that of writing the names. */
static const char *expand_bracket(struct pt_hostlist *list, char name[PT_HOST_NAME_SIZE],
                                  int length, const char *text, struct pt_error *error)
{
    const char *close = strchr(text, ']'), *end = NULL;
    if (!close) {
        pt_error_set(error, PT_BAD_INPUT, "a '[' is never closed; add the ']'");
        return NULL;
    }
    struct tails tails = {.first = list->count};
    while (text < close) {
        struct range range;
        text++;
        if (read_range(&text, &range, error))
            return NULL;
        for (long long number = range.first; number <= range.last; number++) {
            int head = length + snprintf(name + length, PT_HOST_NAME_SIZE - length, "%0*lld",
                                         range.width, number);
            if (end ? add_tails(list, name, head, &tails, error)
                    : !(end = expand_item(list, name, head, close + 1, error)))
                return NULL;
            if (!tails.count)
                tails = (struct tails){tails.first, list->count - tails.first, head};
        }
    }
    return end;
}

static int append_literal(char name[PT_HOST_NAME_SIZE], int *length, const char **text,
                          struct pt_error *error)
{
    size_t count = strcspn(*text, "[" SEPARATORS);
    if (*length + count >= PT_HOST_NAME_SIZE)
        return refuse_length(error);
    for (; count; count--, ++*text) {
        if (**text < '!' || **text > '~' || strchr("]=\"", **text))
            return pt_refuse(error, "a name cannot hold the character 0x%02x; remove it",
                             (unsigned char)**text);
        name[(*length)++] = **text;
    }
    name[*length] = '\0';
    return 0;
}

static const char *expand_item(struct pt_hostlist *list, char name[PT_HOST_NAME_SIZE], int length,
                               const char *text, struct pt_error *error)
{
    if (append_literal(name, &length, &text, error))
        return NULL;
    if (*text == '[')
        return expand_bracket(list, name, length, text, error);
    return pt_hostlist_add(list, name, error) ? NULL : text;
}

int pt_hostlist_expand(struct pt_hostlist *list, const char *text, struct pt_error *error)
{
    while (*(text += strspn(text, SEPARATORS))) {
        char name[PT_HOST_NAME_SIZE];
        const char *end = expand_item(list, name, 0, text, error);
        if (!end) {
            pt_error_prefix(error, "hostlist '%.60s'", text);
            return -1;
        }
        text = end;
    }
    return 0;
}

/* The length of `name` without the number at its end. */
static int stem_length(const char *name)
{
    int length = (int)strlen(name), stem = length;
    while (stem > 0 && length - stem < MAX_DIGITS && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return stem;
}

/* How many names, from the first, differ only in their last number. */
static int count_family(const char *const *names, int count)
{
    int stem = stem_length(names[0]), size = 1;
    while (names[0][stem] && size < count && stem_length(names[size]) == stem &&
           names[size][stem] && !strncmp(names[size], names[0], stem))
        size++;
    return size;
}

/* How many names of a family, from the first, make one range. */
static int count_run(const char *const *names, int count, int stem)
{
    int width = (int)strlen(names[0] + stem), size = 1;
    for (long long first = strtoll(names[0] + stem, NULL, 10); size < count; size++) {
        char expected[MAX_DIGITS + 2];
        snprintf(expected, sizeof expected, "%0*lld", width, first + size);
        if (strcmp(names[size] + stem, expected) != 0)
            break;
    }
    return size;
}

static void write_family(FILE *out, const char *const *names, int count)
{
    int stem = stem_length(names[0]);
    fprintf(out, "%.*s", stem, names[0]);
    for (int i = 0, run; i < count; i += run) {
        run = count_run(names + i, count - i, stem);
        fprintf(out, "%c%s", i ? ',' : '[', names[i] + stem);
        if (run > 1)
            fprintf(out, "-%s", names[i + run - 1] + stem);
    }
    fputc(']', out);
}

char *pt_hostlist_compress(const char *const *names, int count)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (int i = 0, family; i < count; i += family) {
        family = count_family(names + i, count - i);
        fputs(i ? "," : "", out);
        if (family == 1)
            fputs(names[i], out);
        else
            write_family(out, names + i, family);
    }
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

struct pt_node_list pt_node_list_of(const char **names, int count)
{
    struct pt_node_list list = {.count = pt_sort_distinct_names(names, count)};
    char *text = pt_hostlist_compress(names, list.count);
    if (text && strlen(text) < sizeof list.text)
        snprintf(list.text, sizeof list.text, "%s", text);
    free(text);
    return list;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const struct pt_name *)a)->name, ((const struct pt_name *)b)->name);
}

static int compare_entries(const void *a, const void *b)
{
    int order = compare_names(a, b);
    return order ? order : ((const struct pt_name *)a)->index - ((const struct pt_name *)b)->index;
}

void pt_names_sort(struct pt_name *names, int count)
{
    qsort(names, count, sizeof *names, compare_entries);
}

int pt_names_find(const struct pt_name *names, int count, const char *name)
{
    const struct pt_name key = {.name = name};
    const struct pt_name *found = bsearch(&key, names, count, sizeof key, compare_names);
    return found ? found->index : -1;
}
