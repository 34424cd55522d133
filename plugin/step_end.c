#include "plugin/step_end.h"

#include <signal.h>
#include <slurm/slurm.h>
#include <stdlib.h>

#include "plugin/relay.h"

extern slurm_conf_t slurm_conf __attribute__((weak)); /* see venue.c */

static struct sigaction before;
static volatile sig_atomic_t terminated;

/*
 * Through KillOnBadExit, which srun looks at only if the user has given neither --kill-on-bad-exit
 * nor SLURM_KILL_BAD_EXIT. That variable would have to be set before srun shows us its options,
 * and the tasks' own steps would inherit it.
 */
void pt_step_end_on_failure(void)
{
    const char *layout = getenv(PT_RELAY_LAYOUT);
    slurm_conf_t *conf = &slurm_conf;
    if (conf && layout && *layout && !getenv(PT_RELAY_REFUSED))
        conf->kill_on_bad_exit = 1;
}

static void note_termination(int number)
{
    (void)number;
    terminated = 1;
}

/* With a handler, since the launcher would inherit a mask. */
void pt_defer_termination(void)
{
    struct sigaction action = {.sa_handler = note_termination, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, &before);
}

void pt_allow_termination(void)
{
    sigaction(SIGTERM, &before, NULL);
    if (terminated)
        raise(SIGTERM);
}
