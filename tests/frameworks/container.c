/*
 * A stand-in for pyxis, which does to a task what pyxis does for a PyTorch image: it lays the
 * image's variables over the task's, copies Slurm's task numbers into RANK and LOCAL_RANK, and
 * moves the task into a mount namespace. There the directory that is its one argument is empty.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

SPANK_PLUGIN(container, 1)

static bool copy_variable(spank_t spank, const char *from, const char *to)
{
    char value[32];
    return !spank_getenv(spank, from, value, sizeof value) && !spank_setenv(spank, to, value, 1);
}

static bool overwrite_variables(spank_t spank)
{
    return !spank_setenv(spank, "MASTER_ADDR", "from-the-image", 1) &&
           !spank_setenv(spank, "ROCR_VISIBLE_DEVICES", "from-the-image", 1) &&
           !spank_setenv(spank, "PYTORCH_VERSION", "2.0", 1) &&
           copy_variable(spank, "SLURM_PROCID", "RANK") &&
           copy_variable(spank, "SLURM_LOCALID", "LOCAL_RANK");
}

static bool hide(const char *directory)
{
    return !unshare(CLONE_NEWUSER | CLONE_NEWNS) &&
           !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
           !mount("tmpfs", directory, "tmpfs", MS_RDONLY, NULL);
}

int slurm_spank_task_init(spank_t spank, int ac, char *argv[])
{
    if (ac == 1 && overwrite_variables(spank) && hide(argv[0]))
        return 0;
    perror("container");
    _exit(1);
}
