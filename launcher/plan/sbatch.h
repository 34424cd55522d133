/* `pentad plan --sbatch`: a plan, as a job script. */
#ifndef PENTAD_LAUNCHER_PLAN_SBATCH_H
#define PENTAD_LAUNCHER_PLAN_SBATCH_H

#include "launcher/render/prediction.h"

/* It runs the predicted layout on the model at the path `model`. */
int pt_print_sbatch(FILE *out, const struct pt_report *report, const char *model,
                    struct pt_error *error);

#endif
