#include "worker/data/conversations.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "kernels/compute.h"

enum { GLANCE_BYTES = 32768, WINDOW_BYTES = 32768 };

static enum pt_guess guess_text(const char *path)
{
    static const char *const keys[] = {"\"messages\"", "\"conversations\"", "\"completion\""};
    char head[GLANCE_BYTES + 1] = "";
    struct pt_file file;
    struct pt_error ignored; /* tokenizing reports it */
    bool failed = pt_file_open(path, O_RDONLY, &file, &ignored) ||
                  pt_file_read(&file, 0, head, pt_min(file.size, GLANCE_BYTES), &ignored);
    pt_file_close(&file);
    char first = head[strspn(head, " \t\r\n\xef\xbb\xbf")];
    bool json = first == '{' || first == '[';
    for (int i = 0; json && i < PT_COUNT(keys); i++)
        if (strstr(head, keys[i]))
            return PT_LIKELY_CONVERSATIONS;
    enum pt_text_format format = pt_text_format(path);
    bool plain = failed || format == PT_TEXT_PLAIN || format == PT_TEXT_PACKED ||
                 (json && strstr(head, "\"text\""));
    return plain ? PT_PLAIN : PT_PERHAPS_CONVERSATIONS;
}

enum pt_guess pt_conversations_guess(const struct pt_listing *listing)
{
    if (listing->count == 0)
        return PT_PLAIN;
    const char *path = listing->sources[0].paths[0];
    if (listing->sources[0].text)
        return guess_text(path);
    char mask[PATH_MAX];
    struct pt_error too_long;
    bool masked = pt_ends_with(path, ".bin") && !pt_tokens_beside(path, ".mask", mask, &too_long) &&
                  pt_path_exists(mask);
    return masked ? PT_LIKELY_CONVERSATIONS : PT_PLAIN;
}

static int append(const char *index, const int32_t *lengths, int64_t more, int64_t tokens,
                  struct pt_conversation **list, int64_t *count, struct pt_error *error)
{
    if (*count + more >= INT32_MAX)
        return pt_refuse(error, "%s takes the data past 2^31 conversations; use fewer", index);
    struct pt_conversation *longer = reallocarray(*list, *count + more + 1, sizeof *longer);
    if (!longer)
        return pt_out_of_memory(error);
    *list = longer;
    bool empty = more == 0;
    for (int64_t i = 0; i < more; i++) {
        longer[(*count)++] = (struct pt_conversation){lengths[i], .trained = 1};
        empty |= lengths[i] < 1;
        tokens -= lengths[i];
    }
    if (empty || tokens)
        return pt_refuse(error,
                         "%s is damaged: its conversations do not add up to the .bin; copy or "
                         "tokenize the data again",
                         index);
    return 0;
}

int pt_conversations_list(const char *path, int64_t tokens, struct pt_conversation **list,
                          int64_t *count, struct pt_error *error)
{
    char name[PATH_MAX];
    struct pt_file index = {0};
    int32_t *lengths = NULL;
    int64_t more = 0;
    bool failed = pt_tokens_beside(path, ".idx", name, error) ||
                  pt_file_open(name, O_RDONLY, &index, error) ||
                  pt_megatron_read_lengths(&index, &lengths, &more, error) ||
                  append(name, lengths, more, tokens, list, count, error);
    free(lengths);
    pt_file_close(&index);
    return failed ? -1 : 0;
}

/* The mask's bytes from `first` to `end`. It only moves forward. */
struct mask_window {
    int64_t first, end;
    uint8_t bytes[WINDOW_BYTES];
};

/* Makes it hold the token's bit, and reads none beyond those of `end` tokens. */
static int slide(struct mask_window *window, const struct pt_file *mask, int64_t token, int64_t end,
                 struct pt_error *error)
{
    if (token / 8 < window->end)
        return 0;
    window->first = token / 8;
    window->end = pt_min(window->first + WINDOW_BYTES, pt_ceil_div(end, 8));
    return pt_file_read(mask, window->first, window->bytes, window->end - window->first, error);
}

/* The token's bit, and above it the rest of its byte. */
static unsigned bits_from(const struct mask_window *window, int64_t token)
{
    return window->bytes[token / 8 - window->first] >> token % 8;
}

int pt_conversations_count_trained(const struct pt_tokens *tokens, int seq,
                                   struct pt_conversation **next, struct pt_error *error)
{
    struct mask_window window = {0};
    for (int64_t start = 0; start < tokens->array.count; start += (*next)++->length) {
        int64_t end = start + pt_min((*next)->length, seq);
        int32_t trained = 0;
        /* No token comes before the first, so it is no target. */
        for (int64_t at = start + 1; at < end; at += 8 - at % 8) {
            if (slide(&window, &tokens->mask, at, tokens->array.count, error))
                return -1;
            unsigned wanted = (1U << pt_min(end - at, 8)) - 1;
            trained += __builtin_popcount(bits_from(&window, at) & wanted);
        }
        (*next)->trained = trained;
    }
    return 0;
}

int pt_conversations_read_mask(const struct pt_tokens *tokens, int64_t first, int64_t count,
                               int32_t *targets, struct pt_error *error)
{
    struct mask_window window = {0};
    for (int64_t i = 0; i < count; i++) {
        if (slide(&window, &tokens->mask, first + i, first + count, error))
            return -1;
        if (!(bits_from(&window, first + i) & 1))
            targets[i] = PT_IGNORED_TARGET;
    }
    return 0;
}
