/*
 * Finding pieces in a checkpoint's index. The index grows with the ranks that wrote it, so a large
 * one comes with a lookup file, through which a reader fetches only the pages that it needs.
 *
 * That file holds a checksum for each page, and then the inner levels of a search tree: every 64th
 * piece, every 4,096th, and so on. It is only a shortcut. If it is missing or disagrees with the
 * index, the index is read whole.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_LOOKUP_H
#define PENTAD_WORKER_CHECKPOINT_LOOKUP_H

#include "worker/checkpoint/index.h"
#include "worker/checkpoint/manifest.h"

/* The lookup file's size for this index, or 0 if it needs none. */
int64_t pt_lookup_size(const struct pt_index *index);

/* Writes the index and, if it needs one, its lookup file. `checksum` is that of the whole index. */
int pt_lookup_write(const struct pt_index *index, uint64_t checksum, const char *directory,
                    struct pt_error *error);

/* A file's image in memory, of which only some pages have been read. */
struct pt_paged_file {
    struct pt_file file;
    unsigned char *bytes;
    bool *present;
};

struct pt_lookup {
    struct pt_index index; /* its bytes are those of `pages` */
    uint64_t checksum;
    bool whole; /* all of it has been read and verified */
    struct pt_paged_file pages, shortcuts;
};

/*
 * Close it even if this fails. `damaged` is cleared if the fault is not in the files; in all later
 * failures it is.
 */
int pt_lookup_open(struct pt_lookup *lookup, const char *directory,
                   const struct pt_manifest *manifest, bool *damaged, struct pt_error *error);
void pt_lookup_close(struct pt_lookup *lookup);

/* How many pieces sort before `key`. */
int pt_lookup_seek(struct pt_lookup *lookup, const struct pt_index_piece *key, int64_t *before,
                   struct pt_error *error);

/* Reads and verifies a piece and its region, which `index` then holds. NULL after a failure. */
const struct pt_index_piece *pt_lookup_piece(struct pt_lookup *lookup, int64_t number,
                                             struct pt_error *error);

#endif
