#include "topology/input.h"

#include "common/file.h"

enum { MAX_BYTES = 32 << 20 };

int pt_input_read(const char *file, char **text, struct pt_error *error)
{
    if (pt_file_read_text(file, MAX_BYTES, text, error))
        return -1;
    char *to = *text;
    for (const char *from = *text; *from; from++) {
        if (from[0] == '\xc2' && from[1] == '\xa0') {
            *to++ = ' ';
            from++;
        } else if (*from != '\r') {
            *to++ = *from;
        } else if (from[1] != '\n') {
            *to++ = '\n';
        }
    }
    *to = '\0';
    return 0;
}

void pt_input_label(char *label, size_t size, const char *text, size_t length)
{
    size_t i = 0;
    for (; i < length && i < size - 1; i++)
        label[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    label[i] = '\0';
}
