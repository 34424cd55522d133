#include "tests/common/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/common/scratch.h"
#include "tests/worker/data/corpus.h"

enum { HEADER_WORDS = 256 };

void corpus_write(const char *path, int first_token, int count)
{
    int32_t *words = test_calloc(HEADER_WORDS + count, sizeof *words);
    memcpy(words, (int32_t[]){20240801, 7, count}, 3 * sizeof *words);
    for (int i = 0; i < count; i++)
        words[HEADER_WORDS + i] = first_token + i;
    scratch_write(path, words, (HEADER_WORDS + count) * sizeof *words);
    test_free(words);
}

struct pt_dataset *corpus_try(const char *line, struct pt_dataset_options options,
                              struct pt_error *error)
{
    char copy[256], *rest = copy, *words[sizeof copy], **next = words;
    snprintf(copy, sizeof copy, "%s", line);
    struct pt_sources sources = {0};
    while (rest) {
        char *source = strsep(&rest, "|");
        struct pt_source_words *given = &sources.words[sources.count++];
        *given = (struct pt_source_words){.first = strsep(&source, " "), .others = next};
        for (; source; given->other_count++)
            *next++ = strsep(&source, " ");
    }
    struct pt_listing listing;
    options.listing = &listing;
    options.seq = options.seq ? options.seq : SEQ;
    options.vocabulary = options.vocabulary ? options.vocabulary : VOCABULARY;
    struct pt_dataset *dataset;
    bool failed = pt_listing_make(&sources, false, &listing, error) ||
                  pt_dataset_open(&options, &dataset, error);
    pt_listing_free(&listing);
    return failed ? NULL : dataset;
}

struct pt_dataset *corpus_open(const char *line, struct pt_dataset_options options)
{
    struct pt_error error;
    struct pt_dataset *dataset = corpus_try(line, options, &error);
    if (!dataset)
        fail_msg("%s", error.message);
    return dataset;
}

void corpus_assert_refused(const char *line, const char *part)
{
    struct pt_error error = {0};
    if (corpus_try(line, IN_ORDER, &error))
        fail_msg("%s is accepted, instead of \"%s\"", line, part);
    assert_int_equal(error.status, PT_BAD_INPUT);
    assert_contains(error.message, part);
}

int32_t corpus_start_of(struct pt_dataset *dataset, int64_t number)
{
    int32_t tokens[SEQ + 1];
    struct pt_error error;
    if (pt_dataset_read(dataset, number, tokens, &error))
        fail_msg("%s", error.message);
    for (int i = 1; i <= SEQ; i++)
        assert_int_equal(tokens[i], tokens[0] + i);
    return tokens[0];
}
