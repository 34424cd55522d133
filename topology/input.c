#include "topology/input.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"

enum { MAX_LINES = 1 << 21 };

#define NO_BREAK_SPACE "\u00a0"

/* The length of the escape sequence at `text`, after ECMA-48. It never takes in a line's end. */
static size_t escape_length(const char *text)
{
    const char *at = text + 1;
    if (*at == ']') { /* a window's title, which prompts set */
        at += strcspn(at, "\a\033\n");
        return at - text + (*at == '\a');
    }
    char last_inner = *at == '[' ? '?' : '/';
    for (at += *at == '['; *at >= ' ' && *at <= last_inner;)
        at++;
    return at - text + (*at >= '0' && *at <= '~');
}

static int simplify(const char *file, char *text, struct pt_error *error)
{
    char *to = text;
    int line = 1;
    for (const char *from = text; *from;) {
        if (*from == '\r' && from[1] && from[1] != '\n')
            return pt_refuse(error,
                             "%s:%d: a carriage return has no line feed after it; save a copy "
                             "whose lines end in LF or CRLF",
                             file, line);
        if (*from == '\n' && line++ > MAX_LINES)
            return pt_refuse(error,
                             "%s has more than %d lines, which is the limit; check that it is the "
                             "right file",
                             file, MAX_LINES);
        if (*from == '\r') {
            from++;
        } else if (*from == '\033') {
            from += escape_length(from);
        } else if (!strncmp(from, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE))) {
            from += strlen(NO_BREAK_SPACE);
            *to++ = ' ';
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
    return 0;
}

int pt_input_read(const char *file, int64_t limit, char **text, struct pt_error *error)
{
    if (pt_file_read_text(file, limit, text, error))
        return -1;
    if (!simplify(file, *text, error))
        return 0;
    free(*text);
    *text = NULL;
    return -1;
}

void pt_input_label(char *label, size_t size, const char *text, size_t length)
{
    size_t i = 0;
    for (; i < length && i < size - 1; i++)
        label[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    label[i] = '\0';
}

void pt_input_copy(char *label, size_t size, const char *text)
{
    pt_input_label(label, size, text, strlen(text));
}
