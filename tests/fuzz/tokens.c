/*
 * Training data. The parts are the words of --data, a line for each source, and then the files
 * a.idx, a.bin, b.bin and c.txt, which may also serve as the tokenizer. What opens must give
 * samples that follow on from each other, and with its documents, positions that count up from 0.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "worker/data/dataset.h"

enum { MOST_WORDS = 16, SEQ = 3, VOCABULARY = 200, SAMPLES = 12 };

/* So that no pattern walks the machine's own directories. */
static bool stays_in_directory(const char *word)
{
    return !strpbrk(word, "/~\\") && (word[0] != '.' || !word[1]);
}

static void split_words(char *text, char *words[MOST_WORDS], struct pt_sources *sources)
{
    int count = 0;
    sources->count = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        int first = count;
        for (char *word; count < MOST_WORDS && (word = strsep(&line, " "));)
            if (*word && stays_in_directory(word))
                words[count++] = word;
        if (count > first)
            sources->words[sources->count++] =
                (struct pt_source_words){words[first], words + first + 1, count - first - 1};
    }
}

static void check_sources(const struct pt_dataset *dataset)
{
    struct pt_dataset_info info = pt_dataset_describe(dataset);
    double shares = 0;
    for (int i = 0; i < info.sources; i++) {
        struct pt_source_info source = pt_dataset_describe_source(dataset, i);
        FUZZ_REQUIRE(source.name && source.files > 0 && source.samples > 0 && source.share > 0);
        shares += source.share;
        info.tokens -= source.tokens;
    }
    FUZZ_REQUIRE(info.sources == 0 || (info.tokens == 0 && fabs(shares - 1) < 1e-9));
}

static bool read_sample(struct pt_dataset *dataset, int64_t number, int32_t tokens[SEQ + 1])
{
    struct pt_error error;
    memset(tokens, 0xff, sizeof(int32_t[SEQ + 1]));
    if (pt_dataset_read(dataset, number, tokens, &error)) {
        fuzz_check_refusal(&error);
        FUZZ_REQUIRE(error.status == PT_BAD_INPUT); /* or it read past a file's end */
        return false;
    }
    for (int i = 0; i <= SEQ; i++)
        FUZZ_REQUIRE(tokens[i] >= 0 && tokens[i] < VOCABULARY);
    return true;
}

static void check_samples(struct pt_dataset *dataset, bool shuffled)
{
    struct pt_dataset_info info = pt_dataset_describe(dataset);
    int32_t tokens[SEQ + 1], next[SEQ + 1];
    for (int64_t number = pt_max(info.samples - SAMPLES, 0); number < info.samples; number++)
        if (read_sample(dataset, number, tokens) && read_sample(dataset, number + 1, next))
            FUZZ_REQUIRE(shuffled || info.sources != 1 || number + 1 == info.samples ||
                         tokens[SEQ] == next[0]);
    read_sample(dataset, INT64_MAX / 2, tokens);
}

static void check_positions(struct pt_dataset *dataset, int64_t number)
{
    int32_t positions[SEQ];
    struct pt_error error;
    memset(positions, 0xff, sizeof positions);
    if (pt_dataset_read_positions(dataset, number, positions, &error)) {
        fuzz_check_refusal(&error);
        FUZZ_REQUIRE(error.status == PT_BAD_INPUT);
        return;
    }
    for (int i = 0; i < SEQ; i++)
        FUZZ_REQUIRE(positions[i] == 0 || (i > 0 && positions[i] == positions[i - 1] + 1));
}

static void check_dataset(const struct pt_sources *sources, struct pt_dataset_options options)
{
    struct pt_dataset *dataset;
    struct pt_error error;
    struct pt_listing listing;
    options.listing = &listing;
    bool failed = pt_listing_make(sources, options.shuffle, &listing, &error) ||
                  pt_vocabulary_open(options.shuffle ? "c.txt" : NULL, VOCABULARY,
                                     &options.meanings, &error) ||
                  pt_dataset_open(&options, &dataset, &error);
    pt_vocabulary_close(options.meanings);
    pt_listing_free(&listing);
    if (failed) {
        fuzz_check_refusal(&error);
        return;
    }
    check_sources(dataset);
    check_samples(dataset, options.shuffle);
    for (int number = 0; options.documents && number < SAMPLES; number++)
        check_positions(dataset, number);
    pt_dataset_close(dataset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"a.idx", "a.bin", "b.bin", "c.txt"};
    static struct pt_sources sources;
    struct fuzz_part rest = {data, size}, arguments = fuzz_take(&rest);
    for (int i = 0; i < PT_COUNT(names); i++)
        fuzz_part_file(names[i], fuzz_take(&rest));
    char *text = fuzz_string(arguments.data, arguments.size), *words[MOST_WORDS];
    split_words(text, words, &sources);

    struct pt_dataset_options options = {.seq = SEQ, .vocabulary = VOCABULARY, .shuffle = size % 2};
    check_dataset(&sources, options);
    options.documents = true;
    check_dataset(&sources, options);
    free(text);
    return 0;
}
