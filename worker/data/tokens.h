/* One file of tokens. Every format comes down to an array of integers at some offset. */
#ifndef PENTAD_WORKER_DATA_TOKENS_H
#define PENTAD_WORKER_DATA_TOKENS_H

#include <glob.h>

#include "common/file.h"

/*
 * In vocabulary.c. Refuses tokens that mean something else to this model. pentad-tokenize records
 * in each .idx what its ids stand for, and a tokenizer that reads them alike is as good.
 */
struct pt_vocabulary;

/*
 * `tokenizer` is the model's tokenizer.json, which is read only if a file has a record. With NULL,
 * the files need only agree with each other. `size` is the model's vocab_size.
 */
int pt_vocabulary_open(const char *tokenizer, int size, struct pt_vocabulary **vocabulary,
                       struct pt_error *error);
void pt_vocabulary_close(struct pt_vocabulary *vocabulary);

/* For a token file with this record, or with NULL for text that is read as bytes. */
int pt_vocabulary_admit(struct pt_vocabulary *vocabulary, const char *path, const char *record,
                        struct pt_error *error);

/*
 * Notices that a file has changed since the run began, at the cost of one stat for each read. This
 * travels between ranks, so it has no padding.
 */
struct pt_fingerprint {
    int64_t size;
    int64_t modified, changed; /* mtime and ctime, in ns; the latter is 0 if it proves nothing */
    uint64_t digest : 62;
    uint64_t whole : 1;   /* the digest is of every byte, and so the times do not matter */
    uint64_t foreign : 1; /* rank 0's, whose file may be another copy with other times */
};

/* In ns, by the clock that dates files. */
int64_t pt_file_clock(void);

/*
 * Call it after a read: a writer changes the times before the bytes. Renews the fingerprint if only
 * the times have changed. `began` is when this rank opened the data.
 */
int pt_fingerprint_check(const struct pt_file *file, struct pt_fingerprint *fingerprint,
                         int64_t began, struct pt_error *error);

enum pt_token_format {
    PT_TOKENS_MEGATRON,
    PT_TOKENS_LLMC,
    PT_TOKENS_TEXT,
    PT_TOKENS_CONVERSATIONS, /* Megatron's, with a .mask */
    PT_TOKENS_PIECE,         /* of a Megatron .bin */
    PT_TOKENS_NUMPY,
    PT_TOKENS_DATATROVE,
    PT_TOKENS_BARE,
};

const char *pt_token_format_name(enum pt_token_format format);

/* A file's own, and that of its mask or, with `documents`, its index. */
enum { PT_FINGERPRINTS = 2 };

/* The array ends where its file does. This travels between ranks, so it has no padding. */
struct pt_token_array {
    int64_t count;
    int32_t offset; /* bytes before the first token */
    int16_t width;  /* bytes per token: 1, 2, 4 or 8 */
    uint8_t format; /* enum pt_token_format */
    bool is_signed;
};

struct pt_tokens {
    struct pt_file file;
    struct pt_token_array array;
    /* Megatron's .idx, which is open only if the documents are wanted. */
    struct pt_megatron_index {
        struct pt_file file;
        int64_t sequences, documents;
    } index;
    struct pt_file mask; /* of conversations */
};

enum pt_text_format {
    PT_NOT_TEXT,
    PT_TEXT_PLAIN,      /* .txt */
    PT_TEXT_PACKED,     /* .txt.gz and the like */
    PT_TEXT_JSON_LINES, /* packed or not */
    PT_TEXT_PARQUET,
    PT_TEXT_JSON, /* .json, which may be lines or some metadata */
};

/* Goes by the name alone. */
enum pt_text_format pt_text_format(const char *path);

/* Writes into PATH_MAX bytes which file holds the tokens: for an .idx or a prefix, the .bin. */
int pt_tokens_locate(const char *path, char *data, struct pt_error *error);

/* What rank 0 notes of a file, besides its array. */
struct pt_token_survey {
    struct pt_vocabulary *meanings;      /* optional; it must admit the file */
    int64_t *budget;                     /* bytes: a file that fits is read whole */
    struct pt_fingerprint *fingerprints; /* [PT_FINGERPRINTS] */
    bool documents;
    int width; /* of the tokens in a file that does not say; 0 to refuse one */
};

/* Finds that file's format, and checks the headers against the sizes. `survey` may be NULL. */
int pt_tokens_describe(const char *path, const struct pt_token_survey *survey,
                       struct pt_token_array *array, struct pt_error *error);

/*
 * Opens a file that was surveyed before, perhaps by another rank. With `documents`, it refuses one
 * that does not say where they start. `tokens` must be closed, and stays so if this fails.
 */
int pt_tokens_open(const char *path, const struct pt_token_array *array,
                   const struct pt_fingerprint *fingerprints, bool documents,
                   struct pt_tokens *tokens, struct pt_error *error);
void pt_tokens_close(struct pt_tokens *tokens);

/*
 * Reads `count` tokens from number `first` on, and refuses any outside [0, vocabulary). With a
 * vocabulary of 0, it refuses none and keeps the low 32 bits.
 */
int pt_tokens_read(const struct pt_tokens *tokens, int64_t first, int64_t count, int vocabulary,
                   int32_t *values, struct pt_error *error);

/* Writes into PATH_MAX bytes the path of a .bin, with another suffix such as ".idx". */
int pt_tokens_beside(const char *path, const char *suffix, char *other, struct pt_error *error);

/* In bare_tokens.c. Fills in the array of a file that has no index and no llm.c header. */
int pt_bare_describe(struct pt_tokens *tokens, int width, struct pt_error *error);

/* Whether the path is like NAME-00000-of-00020.bin. Then `whole`, of PATH_MAX bytes, is NAME.bin.
 */
bool pt_piece_of(const char *path, char *whole);

/* The pieces of that .bin, if there are any. Free them with globfree(). */
void pt_pieces_find(const char *whole, glob_t *pieces);

/* In megatron.c. The array of a .bin, of which only the path and the size are used. */
int pt_megatron_describe(const struct pt_file *index, const struct pt_file *data,
                         struct pt_token_array *array, struct pt_error *error);

/* Of an index with one sequence to a document: the lengths of all. Free them even if this fails. */
int pt_megatron_read_lengths(const struct pt_file *index, int32_t **lengths, int64_t *count,
                             struct pt_error *error);

/* What pentad-tokenize wrote after the arrays, or NULL. Free it even if this fails. */
int pt_megatron_read_record(const struct pt_file *index, char **record, struct pt_error *error);

/* Reads the header of tokens->index, which is open, and checks its first and last bounds. */
int pt_megatron_check_documents(struct pt_tokens *tokens, struct pt_error *error);

/* For `count` tokens from number `first` on: how many of those before it share its document. */
int pt_megatron_read_positions(const struct pt_tokens *tokens, int64_t first, int64_t count,
                               int32_t *positions, struct pt_error *error);

#endif
