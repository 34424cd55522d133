#include "topology/node/sources.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"

/* nvidia-smi's header is underlined, and a paste often keeps the codes for that without their
 * escape. */
static void blank_leftover_codes(char *line)
{
    for (char *at = line; (at = strchr(at, '[')); at++) {
        size_t digits = strspn(at + 1, "0123456789;");
        if (!digits || tolower((unsigned char)at[1 + digits]) != 'm')
            continue;
        memset(at, ' ', digits + 2);
        for (char *after = at;
             after > line && after[-1] != ' ' && !isalnum((unsigned char)after[-1]);)
            *--after = ' ';
    }
}

/* Bars, stars and backquotes are Markdown's. */
bool pt_smi_next_line(struct pt_smi_text *lines, struct pt_smi_line *line)
{
    for (line->count = 0; !line->count && lines->rest;) {
        char *text = strsep(&lines->rest, "\n");
        line->number = ++lines->count;
        blank_leftover_codes(text);
        if (!text[strspn(text, " \t|:+-")])
            continue;
        for (char *word; line->count < PT_SMI_MAX_WORDS && (word = strsep(&text, " \t|*`"));)
            if (*word)
                line->words[line->count++] = word;
    }
    return line->count;
}

int pt_smi_find(const struct pt_smi_line *line, const char *word)
{
    for (int i = 0; i < line->count; i++)
        if (!strcasecmp(line->words[i], word))
            return i;
    return -1;
}

void pt_smi_drop(struct pt_smi_line *line, int count)
{
    line->count -= count;
    memmove(line->words, line->words + count, line->count * sizeof *line->words);
}

bool pt_smi_start_at(struct pt_smi_line *line, const char *word)
{
    int at = pt_smi_find(line, word);
    if (at >= 0)
        pt_smi_drop(line, at);
    return at >= 0;
}

int pt_smi_number(const char *word, const char *prefix)
{
    int64_t number;
    size_t length = strlen(prefix);
    bool matches = !strncasecmp(word, prefix, length) && isdigit((unsigned char)word[length]);
    return matches && pt_parse_integer(word + length, 0, INT32_MAX, &number) ? (int)number : -1;
}
