/* Who can change the files that slurmd loads and that tasks run. */
#ifndef PENTAD_LAUNCHER_DOCTOR_SLURM_PERMISSIONS_H
#define PENTAD_LAUNCHER_DOCTOR_SLURM_PERMISSIONS_H

#include "launcher/doctor/slurm/setup.h"

/*
 * Whether this process may run code that plugstack.conf names, itself or through srun. Root may
 * not if anyone else could have chosen that code; the check is then recorded as skipped.
 */
bool pt_slurm_may_run_launcher(struct pt_check *check, const struct pt_slurm *slurm);
bool pt_slurm_may_load_plugins(struct pt_check *check, const struct pt_slurm *slurm);

#endif
