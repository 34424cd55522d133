/*
 * The options of srun, sbatch or salloc, by their long names, as Slurm has read them from the line,
 * the script and the environment. SPANK does not offer them, so this goes the way of a cli_filter
 * plugin: functions that are the same from 22.05 to 26.05, on a structure that we never look into.
 */
#ifndef PENTAD_PLUGIN_SLURM_OPTIONS_H
#define PENTAD_PLUGIN_SLURM_OPTIONS_H

#include <stdbool.h>

#include "common/error.h"

enum { PT_SLURM_VALUE_SIZE = 256 };

/* Whether this program exports them. If not, call nothing else here. */
bool pt_options_available(void);

bool pt_options_has(const char *name);

/* Whether the option with this letter came from a variable, as a job's do to its steps. */
bool pt_options_inherited(char letter);

/* The value in force, even if Slurm derived it from another option; or "". Returns `text`. */
const char *pt_options_text(const char *name, char text[PT_SLURM_VALUE_SIZE]);

/* 0 unless it was given. */
int pt_options_number(const char *name);

void pt_options_set(const char *name, const char *format, ...) PT_PRINTF(2, 3);
void pt_options_unset(const char *name);

/* Counting the GPUs in Slurm's lists of generic resources. */

/* As in "gpu:a100:4,nic:1", "gres/gpu=4" or "gpu:4(IDX:0-1,4-5)". `list` may be NULL. */
int pt_gres_gpus(const char *list);

/* As in "4" or "a100:2,h100:2", the values of --gpus and its like. */
int pt_gres_count(const char *list);

#endif
