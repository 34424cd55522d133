/* How Slurm is set up on this machine, which is where each check in this directory starts. */
#ifndef PENTAD_LAUNCHER_DOCTOR_SLURM_SETUP_H
#define PENTAD_LAUNCHER_DOCTOR_SLURM_SETUP_H

#include "launcher/doctor/check.h"
#include "launcher/doctor/slurm/conf.h"
#include "topology/site.h"

#define PT_PLUGIN_FILE "pentad.so"
#define PT_APPLY_FILE "pentad-apply.so"

/* It lasts as long as the check's process, and is never freed. */
struct pt_slurm {
    char conf_path[PATH_MAX];
    char srun[PATH_MAX], slurmd[PATH_MAX]; /* "" if not found */
    struct pt_slurm_conf conf;
    struct pt_plugstack stack;
    const struct pt_plugstack_line *ours; /* the first line for our plugin, or NULL */
    struct pt_site site;                  /* that line's arguments, unless they are wrong */
    struct pt_error wrong_arguments;      /* its message is "" if they are right */
};

/*
 * Returns NULL if the files cannot be read, and also with no message if there is no slurm.conf.
 * Sets SLURM_CONF, so that Slurm's programs read the same file and do not ask DNS for a server.
 */
const struct pt_slurm *pt_slurm_read(const struct pt_check *check, struct pt_error *error);

/* Likewise, but unless our plugin is enabled, records why the check is skipped and returns NULL. */
const struct pt_slurm *pt_slurm_with_plugin(struct pt_check *check);

/* Writes the path of the library that Slurm's programs share. It lies among Slurm's plugins. */
bool pt_slurm_library(const struct pt_slurm *slurm, char path[PATH_MAX]);

/* Looks for a line's plugin as Slurm does. False if there is no such file. */
bool pt_slurm_locate(const struct pt_slurm *slurm, const struct pt_plugstack_line *line,
                     char path[PATH_MAX]);

/* "FILE:LINE". */
#define PT_PLACE(line) PT_SAY("%s:%d", (line)->file, (line)->number)

/* Who can change the files that slurmd loads and that tasks run. */

/*
 * Whether this process may run code that plugstack.conf names, itself or through srun. Root may
 * not if anyone else could have chosen that code; the check is then recorded as skipped.
 */
bool pt_slurm_may_run_launcher(struct pt_check *check, const struct pt_slurm *slurm);
bool pt_slurm_may_load_plugins(struct pt_check *check, const struct pt_slurm *slurm);

#endif
