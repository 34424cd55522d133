#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/json_size.h"
#include "worker/data/tokens.h"

enum { MOST_BYTES = 256 << 20, MOST_VALUES = 1 << 23, MOST_IDS = 1 << 24 };

struct pt_vocabulary {
    const char *tokenizer;
    int size;
    json_t *file;       /* the tokenizer, once it is read */
    const char **names; /* [MOST_IDS] by id, into `file`; most of it is never touched */
    json_t *admitted;   /* the last record's "vocabulary", or JSON's null for bytes */
    char admitted_path[PATH_MAX];
};

struct record {
    const char *tokenizer, *digest;
    json_t *vocabulary, *ranges, *special;
    json_int_t largest;
};

int pt_vocabulary_open(const char *tokenizer, int size, struct pt_vocabulary **vocabulary,
                       struct pt_error *error)
{
    if (!(*vocabulary = malloc(sizeof **vocabulary)))
        return pt_out_of_memory(error);
    **vocabulary = (struct pt_vocabulary){.tokenizer = tokenizer, .size = size};
    return 0;
}

void pt_vocabulary_close(struct pt_vocabulary *vocabulary)
{
    if (!vocabulary)
        return;
    json_decref(vocabulary->file);
    json_decref(vocabulary->admitted);
    free(vocabulary->names);
    free(vocabulary);
}

static void name_id(struct pt_vocabulary *vocabulary, json_int_t id, const char *name)
{
    if (id >= 0 && id < MOST_IDS)
        vocabulary->names[id] = name;
}

static const char *name_of(const struct pt_vocabulary *vocabulary, json_int_t id)
{
    return id >= 0 && id < MOST_IDS ? vocabulary->names[id] : NULL;
}

static int read_tokenizer(struct pt_vocabulary *vocabulary, struct pt_error *error)
{
    char *text;
    if (pt_json_read_text(vocabulary->tokenizer, MOST_BYTES, MOST_VALUES, &text, error))
        return -1;
    /* Jansson cannot hold a null character in a key. pentad-tokenize makes the same change. */
    for (char *at = text; (at = strstr(at, "\\u0000")); at += 2)
        at[2] = at[3] = at[4] = 'f', at[5] = 'd';
    vocabulary->file = json_loads(text, 0, NULL);
    free(text);
    json_t *vocab = json_object_get(json_object_get(vocabulary->file, "model"), "vocab"), *entry;
    if (!vocab)
        return pt_refuse(error, "%s is damaged or no tokenizer; fetch the model's own again",
                         vocabulary->tokenizer);
    if (!(vocabulary->names = calloc(MOST_IDS, sizeof *vocabulary->names)))
        return pt_out_of_memory(error);
    const char *name;
    size_t i;
    json_object_foreach(vocab, name, entry) name_id(vocabulary, json_integer_value(entry), name);
    json_array_foreach(vocab, i, entry) /* Unigram's */
        name_id(vocabulary, (json_int_t)i, json_string_value(json_array_get(entry, 0)));
    json_t *added = json_object_get(vocabulary->file, "added_tokens");
    json_array_foreach(added, i, entry)
        name_id(vocabulary, json_integer_value(json_object_get(entry, "id")),
                json_string_value(json_object_get(entry, "content")));
    return 0;
}

/* FNV-1a of the names of the ids in the record's ranges, each with its null byte. */
static bool has_same_ordinary_tokens(const struct pt_vocabulary *vocabulary,
                                     const struct record *record)
{
    uint64_t digest = 0xcbf29ce484222325;
    json_int_t id = 0;
    json_t *range;
    size_t i;
    json_array_foreach(record->ranges, i, range)
    {
        json_int_t first, end;
        if (json_unpack(range, "[II]", &first, &end) || first < id)
            return false;
        for (id = first; id < end; id++) {
            const char *name = name_of(vocabulary, id);
            if (!name)
                return false;
            do
                digest = (digest ^ (unsigned char)*name) * 0x100000001b3;
            while (*name++);
        }
    }
    return digest == strtoull(record->digest, NULL, 16);
}

static int compare_with_model(struct pt_vocabulary *vocabulary, const char *path,
                              const struct record *record, struct pt_error *error)
{
    if (!vocabulary->names && read_tokenizer(vocabulary, error))
        return -1;
    bool same = json_equal(record->vocabulary, vocabulary->admitted) ||
                has_same_ordinary_tokens(vocabulary, record);
    const char *name;
    json_t *id;
    json_object_foreach(record->special, name, id)
    {
        const char *own = name_of(vocabulary, json_integer_value(id));
        same = same && own && !strcmp(own, name);
    }
    if (same)
        return 0;
    return pt_refuse(error,
                     "%s was made with the tokenizer of %s, whose tokens are not those of this "
                     "model's %s; give the original text instead, or run pentad-tokenize on it "
                     "with this model's",
                     path, record->tokenizer, vocabulary->tokenizer);
}

static int admit(struct pt_vocabulary *vocabulary, const char *path, json_t *meaning,
                 struct pt_error *error)
{
    json_t *earlier = vocabulary->admitted;
    if (!vocabulary->tokenizer && earlier && !json_equal(meaning, earlier))
        return pt_refuse(error,
                         "%s and %s %s; run pentad-tokenize on the text of both, with one "
                         "tokenizer",
                         vocabulary->admitted_path, path,
                         json_is_null(meaning) || json_is_null(earlier)
                             ? "would mix a tokenizer's tokens with text that is read as bytes"
                             : "were made with different tokenizers");
    vocabulary->admitted = json_incref(meaning);
    json_decref(earlier);
    snprintf(vocabulary->admitted_path, sizeof vocabulary->admitted_path, "%s", path);
    return 0;
}

static int check_record(struct pt_vocabulary *vocabulary, const char *path, json_t *json,
                        struct pt_error *error)
{
    struct record record;
    if (json_unpack(json, "{s:s, s:o, s:o, s:I}", "tokenizer", &record.tokenizer, "vocabulary",
                    &record.vocabulary, "special", &record.special, "largest", &record.largest) ||
        json_unpack(record.vocabulary, "{s:o, s:s}", "ranges", &record.ranges, "digest",
                    &record.digest))
        return pt_refuse(error, "the .idx of %s is damaged at its end; copy or tokenize it again",
                         path);
    if (vocabulary->tokenizer && compare_with_model(vocabulary, path, &record, error))
        return -1;
    if (record.largest >= vocabulary->size)
        return pt_refuse(error,
                         "%s has the token %lld from the tokenizer of %s, outside the model's "
                         "vocabulary of %d; use the tokenizer that belongs to this model",
                         path, (long long)record.largest, record.tokenizer, vocabulary->size);
    return admit(vocabulary, path, record.vocabulary, error);
}

int pt_vocabulary_admit(struct pt_vocabulary *vocabulary, const char *path, const char *record,
                        struct pt_error *error)
{
    if (!record)
        return admit(vocabulary, path, json_null(), error);
    json_t *json = json_loads(record, 0, NULL);
    int status = check_record(vocabulary, path, json, error);
    json_decref(json);
    return status;
}
