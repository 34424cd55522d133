/* The variables that give a placed task its GPUs and its NIC. */
#ifndef PENTAD_LAUNCHER_LAUNCH_DEVICE_VARIABLES_H
#define PENTAD_LAUNCHER_LAUNCH_DEVICE_VARIABLES_H

#include "launcher/launch/step.h"

struct pt_device_variables {
    int count;
    struct {
        const char *name;
        const char *value; /* NULL to remove it; may point into `list`, or into the step */
    } variables[8];
    char list[PT_DEVICE_LIST_SIZE];
};

void pt_device_variables(const struct pt_step *step, int task, struct pt_device_variables *out);

#endif
