/* What comes with a model apart from its weights. It is read once, so a run cannot lose it. */
#ifndef PENTAD_WORKER_CHECKPOINT_ORIGIN_H
#define PENTAD_WORKER_CHECKPOINT_ORIGIN_H

#include <limits.h>

#include "model/model.h"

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
};

/* `model` is as for --model: a directory, or a config file. Free it even if this fails. */
int pt_origin_read(struct pt_origin *origin, const char *model, struct pt_error *error);
void pt_origin_free(struct pt_origin *origin);

/* Gives the model a head of its own, in the config's text too. */
int pt_origin_untie(struct pt_origin *origin, struct pt_error *error);

#endif
