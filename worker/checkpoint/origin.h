/*
 * The model that a run began with. What comes with it apart from its weights is read once, so a run
 * cannot lose it; and a job that resumes must be given the same one.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_ORIGIN_H
#define PENTAD_WORKER_CHECKPOINT_ORIGIN_H

#include <limits.h>

#include "worker/checkpoint/import.h"
#include "worker/checkpoint/reader.h"
#include "worker/parallel/job.h"

enum { PT_MOST_COMPANIONS = 32 };

/* The tokenizer's files and the like. Zeroed, there are none. */
struct pt_companions {
    struct {
        void *bytes; /* NULL if there is no such file */
        int64_t size;
    } files[PT_MOST_COMPANIONS];
    int64_t size;
    uint64_t checksum; /* 0 for none */
};

/* Replaces them by those that `directory` has. Free them even if this fails. */
int pt_companions_read(struct pt_companions *companions, const char *directory,
                       struct pt_error *error);
int pt_companions_write(const struct pt_companions *companions, const char *directory,
                        struct pt_error *error);
/* Takes those of `others` that it lacks, and frees the rest. */
void pt_companions_fill(struct pt_companions *companions, struct pt_companions *others);
void pt_companions_free(struct pt_companions *companions);

struct pt_origin {
    char *config;
    struct pt_model model;
    char directory[PATH_MAX]; /* absolute; "" for a config with a name other than config.json */
    struct pt_companions companions;
    enum pt_dtype export_dtype; /* --export-dtype, which the caller sets once it has been read */
    bool merge;                 /* likewise --merge */
};

/* The one that --model stands for, as it is spelled there; "" for a config of another name. */
void pt_origin_find_directory(const char *model, char directory[PATH_MAX]);

/* `model` is as for --model: a directory, or a config file. Free it even if this fails. */
int pt_origin_read(struct pt_origin *origin, const char *model, struct pt_error *error);
void pt_origin_free(struct pt_origin *origin);

/* Gives the model a head of its own, in the config's text too. */
int pt_origin_untie(struct pt_origin *origin, struct pt_error *error);

/* Unties the head if that run did so with its saved weights. */
int pt_origin_untie_like(struct pt_origin *origin, const struct pt_checkpoint *then,
                         struct pt_error *error);

/*
 * Refuses a config of another shape, and lists in `changes` how its mathematics differs; "" if it
 * does not.
 */
int pt_origin_compare_configs(const struct pt_origin *origin, const struct pt_checkpoint *then,
                              struct pt_error *changes, struct pt_error *error);

/* The digest of the weights, on rank 0; never 0. Every rank calls it, and reads a part of them. */
int pt_origin_digest(const struct pt_import *import, const struct pt_job *job, uint64_t *digest,
                     struct pt_error *error);

/* Likewise in one process, for the weights in `directory`; 0 if it has none for that model. */
uint64_t pt_origin_digest_alone(const struct pt_model *model, const char *directory);

/* The digest of the run's first weights, as far as the checkpoint shows; `now` where it cannot. */
uint64_t pt_origin_first_weights(const struct pt_checkpoint *then, const struct pt_origin *origin,
                                 uint64_t now);

static inline enum pt_dtype pt_origin_export_dtype(const struct pt_origin *origin)
{
    return origin->export_dtype ? origin->export_dtype : PT_FP32;
}

/* Whether an export holds a whole model, and not an adapter. */
static inline bool pt_origin_exports_model(const struct pt_origin *origin)
{
    return !origin->model.lora.rank || origin->merge;
}

/* Adapters are first gathered in a file of their own. */
static inline double pt_origin_export_bytes(const struct pt_origin *origin)
{
    struct pt_counts counts = pt_model_counts(&origin->model, 0);
    double exported = pt_origin_exports_model(origin) ? counts.parameters : counts.adapters;
    return exported * (double)pt_dtype_size(pt_origin_export_dtype(origin)) +
           counts.adapters * sizeof(float) + (double)origin->companions.size;
}

/* Writes the config and the companions so that each release of transformers can read them. */
int pt_origin_export(const struct pt_origin *origin, const char *directory, struct pt_error *error);

struct json_t;

/* Takes the reference to `json`, which is NULL if memory was short. */
int pt_export_write_json(const char *directory, const char *name, struct json_t *json,
                         struct pt_error *error);

#endif
