/* By the user namespace, since Slurm's own job_container/tmpfs changes the mount namespace too. */
#include "plugin/container.h"

#include <sys/stat.h>

static ino_t host;

/* 0 if it is not known. */
static ino_t user_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/user", &status) ? 0 : status.st_ino;
}

void pt_container_note_host(void)
{
    host = user_namespace();
}

bool pt_container_entered(void)
{
    ino_t own = user_namespace();
    return host && own && own != host;
}
