/* manifest.json: what a checkpoint is of, and the checksums of its small files. */
#ifndef PENTAD_WORKER_CHECKPOINT_MANIFEST_H
#define PENTAD_WORKER_CHECKPOINT_MANIFEST_H

#include <limits.h>
#include <stdbool.h>

#include "topology/layout/spec.h"
#include "worker/position.h"

#define PT_MANIFEST_FILE "manifest.json"
#define PT_INDEX_FILE "index.bin"
#define PT_CONFIG_FILE "config.json"
#define PT_DATA_FILE "state-%05lld.bin"

enum { PT_CHECKPOINT_FORMAT = 1 };

struct pt_manifest {
    uint64_t id;
    struct pt_position position;

    /* What decides which tokens a sample number means. */
    int64_t seq, batch, seed;
    bool shuffle;
    uint64_t data_identity;
    int64_t data_tokens;
    bool document_mask;

    /* The --resume-from and --skip-batches that this line of checkpoints has obeyed already. */
    char resumed_from[PATH_MAX];
    int64_t skipped_batches;

    char model_path[PATH_MAX];      /* the folder with the tokenizer's files, or "" */
    char layout[PT_SPEC_TEXT_SIZE]; /* for people */
    int64_t regions, pieces;
    uint64_t index_checksum, config_checksum;
};

/* The caller frees the text. */
int pt_manifest_format(const struct pt_manifest *manifest, char **text, struct pt_error *error);

/* If it fails, `newer` says whether the text is sound but of a later format. */
int pt_manifest_parse(const char *text, struct pt_manifest *manifest, bool *newer,
                      struct pt_error *error);

/* The seed of a region's checksums. */
uint64_t pt_manifest_seed(const struct pt_manifest *manifest, int64_t region);

#endif
