/* The plugin inside srun, sbatch and salloc. */
#ifndef PENTAD_PLUGIN_CLIENT_H
#define PENTAD_PLUGIN_CLIENT_H

#include <slurm/spank.h>
#include <stdbool.h>

#include "common/error.h"
#include "plugin/gpus.h"
#include "topology/layout/spec.h"
#include "topology/site.h"

enum pt_option { PT_OPTION_LAYOUT, PT_OPTION_MODEL, PT_OPTION_REPORT, PT_OPTION_COUNT };

struct pt_client {
    int layouts; /* how often the option was given; in sbatch and salloc, less an inherited one */
    char *values[PT_OPTION_COUNT]; /* the last of each that Slurm has passed us, or NULL */
    bool typed[PT_OPTION_COUNT];   /* on srun's own command line, rather than inherited */
    bool heterogeneous;
    bool runs_launcher;          /* the command is `pentad run` or `pentad doctor` */
    bool names_mpi;              /* there is an --mpi */
    bool has_pmix;               /* for certain, since we turned it on */
    int job_tasks;               /* of the allocation that srun runs in; 0 if unknown */
    int job_nodes;               /* likewise */
    bool wanted;                 /* once checked: there is a layout, and it is not off */
    const char *text, *defaults; /* what `spec` was read from; borrowed */
    struct pt_spec spec;
    struct pt_gpu_outcome gpus;
};

/* "parallel-layout" and so on. */
const char *pt_option_name(enum pt_option option);

/* Whether --parallel-layout=help is the whole command line. */
bool pt_client_only_asks_for_help(void);

/* In sbatch and salloc, before any option. */
void pt_client_begin_allocation(struct pt_client *client);

/* In srun, before Slurm reads its options: turns PMIx on if the site and the step want it. */
void pt_client_begin(struct pt_client *client, const struct pt_site *site);

/* After Slurm has read the options, and before it asks for resources: completes those too. */
int pt_client_check(struct pt_client *client, const char *defaults, bool is_srun,
                    struct pt_error *error);

/* In srun, after the check: whether the tasks may need srun to meet at. */
bool pt_client_needs_meeting(const struct pt_client *client, const struct pt_site *site);

/* In srun, after the check: leaves the request where the nodes will find it. */
int pt_client_relay(const struct pt_client *client, const struct pt_site *site,
                    struct pt_error *error);

/* In srun, once the step exists: checks the degrees, or withdraws the layout from a helper step. */
int pt_client_fit(const struct pt_client *client, spank_t spank, struct pt_error *error);

#endif
