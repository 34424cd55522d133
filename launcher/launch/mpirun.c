#include "launcher/launch/mpirun.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/signals.h"
#include "launcher/launch/meet.h"
#include "launcher/launch/supervisor.h"
#include "launcher/process.h"

/* As variables rather than options, so that the user's own win. */
static const struct pt_setting defaults[] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_orte_execute_quiet", "1"}, /* a rank that fails says why itself */
    /* A busy mpirun can see a rank's exit before its MPI_Finalize, and fail a job that is done. */
    {"OMPI_MCA_orte_allowed_exit_without_sync", "1"},
    /* This machine alone, even inside a Slurm job, and with no need for ssh. */
    {"OMPI_MCA_ras", "^slurm"},
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    /* Shared memory, in the form that containers permit. Probing for a fabric takes seconds. */
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
};

static size_t count_words(const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return count;
}

int pt_mpirun(int ranks, const char *const *prefix, char *const *command, struct pt_error *error)
{
    char mpirun[PATH_MAX], count[16];
    if (!pt_find_program("mpirun", NULL, mpirun))
        return pt_fail(error, "-n needs Open MPI's mpirun, which is not on PATH; install "
                              "openmpi-bin, or start the ranks with srun");
    pt_fill_standard_streams();
    pt_unset_prefixed("PMIX_NAMESPACE=");
    pt_unset_prefixed("PMIX_SERVER_");
    if (pt_set_defaults(defaults, PT_COUNT(defaults), error) || pt_share_machine(ranks, error))
        return -1;
    /*
     * Not through mpirun's PMIx 4.2: it acknowledges PMIx_Finalize before it notes it. If it is
     * descheduled in between, it counts that rank as dead, and MPI_Init hangs.
     */
    if (pt_meet_locally(error))
        return -1;

    /* Started by its bare name: given a path, mpirun puts its own directory first on PATH. */
    snprintf(count, sizeof count, "%d", ranks);
    const char *const head[] = {"mpirun", "--oversubscribe", "--bind-to", "none", "-n", count,
                                NULL};
    const char *const *parts[] = {head, prefix, (const char *const *)command};
    size_t total = 0;
    for (int i = 0; i < PT_COUNT(parts); i++)
        total += count_words(parts[i]);
    char **argv = calloc(total + 1, sizeof *argv), **end = argv;
    if (!argv)
        return pt_out_of_memory(error);
    for (int i = 0; i < PT_COUNT(parts); i++)
        end = mempcpy(end, parts[i], count_words(parts[i]) * sizeof *argv);
    int status = pt_supervise(argv, error);
    free(argv);
    return status;
}
