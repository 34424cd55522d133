#include "topology/input.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int read_stream(FILE *in, char **text, struct pt_error *error)
{
    size_t length = 0;
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        char *grown = realloc(*text, capacity + 1);
        if (!grown)
            return pt_out_of_memory(error);
        *text = grown;
        length += fread(grown + length, 1, capacity - length, in);
        grown[length] = '\0';
        if (ferror(in))
            return pt_refuse(error, "%s; name a readable file", strerror(errno));
        if (strlen(grown) != length)
            return pt_refuse(error, "this is binary or UTF-16; save it as UTF-8 text");
        if (length < capacity)
            return 0;
        if (capacity >= (size_t)PT_MAX_INPUT_MIB << 20)
            return pt_refuse(error, "the limit is %d MiB; is this the right file?",
                             PT_MAX_INPUT_MIB);
    }
}

static void normalise(char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    const char *from = strncmp(text, mark, strlen(mark)) ? text : text + strlen(mark);
    for (; *from; from++) {
        if (*from != '\r')
            *text++ = *from;
        else if (from[1] != '\n')
            *text++ = '\n';
    }
    *text = '\0';
}

int pt_input_read(const char *file, char **text, struct pt_error *error)
{
    FILE *in = fopen(file, "re");
    if (!in)
        return pt_refuse(error, "%s: %s; check the path", file, strerror(errno));
    *text = NULL;
    int status = read_stream(in, text, error);
    fclose(in);
    if (status) {
        free(*text);
        pt_error_prefix(error, "%s", file);
        return -1;
    }
    normalise(*text);
    return 0;
}

void pt_input_label(char *label, size_t size, const char *text, size_t length)
{
    size_t i = 0;
    for (; i < length && i < size - 1; i++)
        label[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    label[i] = '\0';
}
