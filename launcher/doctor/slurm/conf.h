/* plugstack.conf, and what concerns a plugin in slurm.conf, read by Slurm's rules. */
#ifndef PENTAD_LAUNCHER_DOCTOR_SLURM_CONF_H
#define PENTAD_LAUNCHER_DOCTOR_SLURM_CONF_H

#include <limits.h>
#include <stdbool.h>

#include "common/error.h"

/* A setting that the file leaves out is "". */
struct pt_slurm_conf {
    char cluster[PATH_MAX];
    char plugstack[PATH_MAX]; /* never "" */
    char plugin_directories[PATH_MAX];
    char slurm_user[PATH_MAX], slurmd_user[PATH_MAX];
};

int pt_slurm_conf_read(const char *path, struct pt_slurm_conf *conf, struct pt_error *error);

enum { PT_PLUGSTACK_MAX_FILES = 256, PT_PLUGSTACK_MAX_LINES = 256 };

/* A line that names a plugin, or one with a mistake. */
struct pt_plugstack_line {
    const char *file;
    int number;
    const char *mistake; /* "cause; fix", or NULL */
    bool required;
    const char *plugin; /* as written; NULL if Slurm ignores the line */
    int argument_count;
    char **arguments;
    char **words; /* owns the strings of `plugin` and `arguments` */
};

/* All zeros is empty. */
struct pt_plugstack {
    int file_count, line_count;
    char *files[PT_PLUGSTACK_MAX_FILES]; /* in the order in which they were opened */
    struct pt_plugstack_line lines[PT_PLUGSTACK_MAX_LINES]; /* in the order of loading */
};

/*
 * Follows `include` lines. A missing file is an empty one. Fails where Slurm would give up or
 * hang. Free the stack even after a failure.
 */
int pt_plugstack_read(const char *path, struct pt_plugstack *stack, struct pt_error *error);

/* The first line after `after`, which may be NULL, whose plugin has this file name; or NULL. */
const struct pt_plugstack_line *pt_plugstack_find(const struct pt_plugstack *stack,
                                                  const char *name,
                                                  const struct pt_plugstack_line *after);

void pt_plugstack_free(struct pt_plugstack *stack);

#endif
