#include "plugin/venue.h"

#include <limits.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/rendezvous/rendezvous.h"

/*
 * slurm.conf as srun has read it. The type is public, and the plugin loads only into the release
 * that it was built for. The public way to the same would cost every launch a call to slurmctld.
 */
extern slurm_conf_t slurm_conf __attribute__((weak));

/* srun answers SIGTERM by killing all of the step's components, unless told to ignore it. */
static void end_step(void)
{
    kill(getpid(), SIGTERM);
}

int pt_venue_open(const struct pt_site *site, struct pt_server **server, struct pt_error *error)
{
    struct pt_rendezvous_options options = {
        .ports = site->port_range,
        .end_step = end_step,
        .kind = pt_site_wants_tcp(site) ? PT_INVITATION_BINDING : PT_INVITATION_OFFERED};
    const slurm_conf_t *conf = &slurm_conf;
    if (conf && conf->srun_port_range && conf->srun_port_range[0])
        options.ports = (struct pt_ports){conf->srun_port_range[0], conf->srun_port_range[1]};

    char host[HOST_NAME_MAX + 1];
    if (conf && conf->comm_params && strcasestr(conf->comm_params, "NoInAddrAny") &&
        !gethostname(host, sizeof host))
        options.address = host;
    if (!pt_rendezvous_open(&options, server, error))
        return 0;
    pt_error_prefix(error, "srun has no port for its tasks to meet at");
    return -1;
}

#ifdef HAVE_PMIX
/*
 * After a tree fence, Slurm 22.05's PMIx servers fetch data on demand. What they have fetched for
 * us then hides what the program's MPI_Init publishes.
 */
static bool fences_by_tree(void)
{
    const char *direct = getenv("SLURM_PMIX_DIRECT_CONN"), *fence = getenv("SLURM_PMIX_FENCE");
    if (fence && !strcmp(fence, "tree"))
        return true;
    return direct &&
           (!strcmp(direct, "0") || !strcasecmp(direct, "false") || !strcasecmp(direct, "no"));
}
#endif

bool pt_site_wants_tcp(const struct pt_site *site)
{
#ifdef HAVE_PMIX
    return !strcmp(site->exchange, "tcp") || fences_by_tree();
#else
    (void)site;
    return true;
#endif
}
