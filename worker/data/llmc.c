/* llm.c's shards: 256 32-bit words, of which three are used, and then the tokens. */
#include "worker/data/tokens.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "common/arithmetic.h"

enum { HEADER_BYTES = 1024 };

struct header {
    uint32_t magic, version, count;
};

static const struct variant {
    uint32_t magic, version;
    int width;
} variants[] = {
    {20240520, 1, 2}, /* GPT-2's tokenizer */
    {20240801, 7, 4}, /* Llama 3's */
};

static int describe(const struct header *header, const struct variant *variant,
                    struct pt_tokens *tokens, struct pt_error *error)
{
    const struct pt_file *file = &tokens->file;
    if (header->version != variant->version)
        return pt_refuse(error,
                         "%s is an llm.c file of version %" PRIu32
                         ", not a shard of version %" PRIu32
                         "; write it again with llm.c's data scripts",
                         file->path, header->version, variant->version);
    int64_t size = HEADER_BYTES + (int64_t)header->count * variant->width;
    if (file->size != size)
        return pt_refuse(error,
                         "%s is %s: it has %" PRId64 " bytes, and its header's %" PRIu32
                         " tokens make %" PRId64 "; copy or tokenize it again",
                         file->path, file->size < size ? "truncated" : "damaged", file->size,
                         header->count, size);
    tokens->array = (struct pt_token_array){.format = PT_TOKENS_LLMC,
                                            .offset = HEADER_BYTES,
                                            .count = header->count,
                                            .width = (int16_t)variant->width};
    return 0;
}

int pt_llmc_describe(struct pt_tokens *tokens, struct pt_error *error)
{
    struct header header = {0};
    if (pt_file_read(&tokens->file, 0, &header, pt_min(sizeof header, tokens->file.size), error))
        return -1;
    for (int i = 0; i < PT_COUNT(variants); i++)
        if (header.magic == variants[i].magic)
            return describe(&header, &variants[i], tokens, error);
    const char *path = tokens->file.path;
    if (!fnmatch("*-[0-9]*-of-[0-9]*.bin", path, 0))
        return pt_refuse(error,
                         "%s has no header and no .idx of its own; if it is one piece of a "
                         "Megatron .bin, join the pieces in order with cat, into a new .bin that "
                         "is named like their .idx, and give that file alone",
                         path);
    return pt_refuse(error,
                     "%s has neither an llm.c header nor a Megatron .idx beside it, so what it "
                     "holds is unknown; restore its .idx if it had one, or run pentad-tokenize on "
                     "the original text",
                     path);
}
