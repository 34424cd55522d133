/* Software stacks: what each does, and the three constants that are fitted to it. */
#ifndef PENTAD_PLANNER_COST_SOFTWARE_H
#define PENTAD_PLANNER_COST_SOFTWARE_H

#include "topology/layout/spec.h"

enum {
    PT_SOFTWARE_NAME_SIZE = 96,
    PT_MAX_CALIBRATED = 64,
    PT_FEWEST_RUNS = 5, /* that a stack's constants may be fitted to */
};

/* No constant is further from 1 than this factor. */
#define PT_CONSTANT_RANGE 20.0

enum pt_constant {
    PT_KERNEL_SPEED,  /* of its products and attention, as a multiple of the model's */
    PT_NETWORK_SPEED, /* of its transfers, likewise */
    PT_LAUNCH_SPEED,  /* at which its host code issues operations, likewise */
    PT_CONSTANT_COUNT,
};

struct pt_software {
    char name[PT_SOFTWARE_NAME_SIZE];
    const struct pt_habits *habits;
    double constants[PT_CONSTANT_COUNT]; /* if not fitted, the median of those that are */
    int runs;                            /* that they were fitted to; else 0 */
};

struct pt_calibration {
    struct pt_software stacks[PT_MAX_CALIBRATED];
    int count;
};

/*
 * The built-in calibration, and over it the site's: `path`, or if that is NULL the file that
 * PENTAD_CALIBRATION names, if any.
 */
int pt_calibration_read(const char *path, struct pt_calibration *calibration,
                        struct pt_error *error);

/* The software that stack= names. With none named, a typical PyTorch trainer. */
struct pt_software pt_software_of(const struct pt_calibration *calibration, enum pt_stack stack);

/* The software that a table of runs names. One that we do not know is a stack of its own. */
struct pt_software pt_software_named(const struct pt_calibration *calibration,
                                     const char *framework, bool unfused_attention);

/* Adds the stack, or replaces the one of its name. */
int pt_calibration_put(struct pt_calibration *calibration, const struct pt_software *software,
                       struct pt_error *error);

/* Puts these stacks in the file, in one step. It keeps its others, and must be a calibration. */
int pt_calibration_write(const char *path, const struct pt_calibration *calibration,
                         struct pt_error *error);

#endif
