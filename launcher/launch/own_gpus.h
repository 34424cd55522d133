/* What a task finds out about its own GPUs, from Slurm and from their driver. */
#ifndef PENTAD_LAUNCHER_LAUNCH_OWN_GPUS_H
#define PENTAD_LAUNCHER_LAUNCH_OWN_GPUS_H

#include "launcher/launch/devices.h"

/* What the record's fields point to. */
struct pt_own_gpus {
    char visible[PT_DEVICE_LIST_SIZE], usable[PT_USABLE_TEXT_SIZE];
};

/* Fills in the fields about GPUs. */
void pt_own_gpus_survey(struct pt_own_gpus *own, struct pt_record *record);

#endif
