/* manifest.json: what a checkpoint is of, and the checksums of its small files. */
#ifndef PENTAD_WORKER_CHECKPOINT_MANIFEST_H
#define PENTAD_WORKER_CHECKPOINT_MANIFEST_H

#include <limits.h>
#include <stdbool.h>

#include "topology/layout/spec.h"

#define PT_MANIFEST_FILE "manifest.json"
#define PT_INDEX_FILE "index.bin"
#define PT_LOOKUP_FILE "lookup.bin"
#define PT_FAULTY_FILE "faulty-gpu" /* empty; it says why the checkpoint is set aside */
#define PT_CONFIG_FILE "config.json"
#define PT_DATA_FILE "state-%05lld.bin"

enum { PT_CHECKPOINT_FORMAT = 2, PT_MANIFEST_SETTINGS_SIZE = 1024 };

/* How far a run has come. */
struct pt_position {
    int64_t step;    /* steps done */
    int64_t updates; /* those of them that were not skipped */
    int64_t samples; /* the number of the next one */
    int64_t first;   /* the sample at which the run began on its present data */
    int64_t tokens;  /* in all the steps done, without padding */
};

/* Whose checkpoint it is. The first two are random, and never 0. */
struct pt_lineage {
    uint64_t run;     /* from the first step on, as long as it stays in one directory */
    uint64_t branch;  /* new with each --resume-from */
    uint64_t parent;  /* the id of the checkpoint that the branch began at, or 0 */
    uint64_t weights; /* the digest of the first weights; 0 if they were random */
    uint64_t stamp;   /* pt_import_stamp() of their files */
};

struct pt_manifest {
    int format; /* that it was read from */
    uint64_t id;
    struct pt_lineage lineage;
    struct pt_position position;
    int64_t steps; /* of the whole run; 0 if unknown */

    char settings[PT_MANIFEST_SETTINGS_SIZE]; /* from pt_options_record() */
    int64_t seq;                              /* the unit of the position's samples */
    char dtype[16];
    int64_t lora_rank, lora_targets; /* as in pt_lora */
    char lora_alpha[32];
    uint64_t data_identity, data_sizes, data_contents;
    int64_t data_tokens, held_out_tokens;
    int64_t byte_sources; /* how many of the data's sources are text, read as bytes */

    /* The --resume-from and --skip-batches that this line of checkpoints has obeyed already. */
    char resumed_from[PATH_MAX];
    int64_t skipped_batches;

    uint64_t export;                /* a checksum of that option, or 0 */
    char model_path[PATH_MAX];      /* pt_origin.directory */
    char layout[PT_SPEC_TEXT_SIZE]; /* for people */
    int64_t regions, pieces;
    uint64_t index_checksum, config_checksum, companions_checksum;
};

/* The caller frees the text. */
int pt_manifest_format(const struct pt_manifest *manifest, char **text, struct pt_error *error);

/* If it fails, `newer` says whether the text is sound but of a later format. */
int pt_manifest_parse(const char *text, struct pt_manifest *manifest, bool *newer,
                      struct pt_error *error);

/* Reads the one in a checkpoint's directory. `newer` is as above. */
int pt_manifest_read(const char *checkpoint, struct pt_manifest *manifest, bool *newer,
                     struct pt_error *error);

/* Whether `earlier` is on the way that led to `later`, and so may stand in for it. */
bool pt_manifest_leads_to(const struct pt_manifest *earlier, const struct pt_manifest *later);

/*
 * Names who may replace an export: this branch, in this directory of checkpoints. A copy of the
 * directory has the same branch, but goes its own way.
 */
uint64_t pt_lineage_owner(const struct pt_lineage *lineage, const char *directory);

/* The seed of a region's checksums. */
uint64_t pt_manifest_seed(const struct pt_manifest *manifest, int64_t region);

#endif
