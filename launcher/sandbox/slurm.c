#include "launcher/sandbox/slurm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/process.h"

#define SYSTEM_DIRECTORYS "/usr/local/sbin:/usr/sbin:/sbin"

enum { ANSWER_SECONDS = 60, ANSWER_SIZE = 4096 };

struct question {
    char program[PATH_MAX], answer[ANSWER_SIZE];
};

int pt_slurm_find_program(const char *name, char path[PATH_MAX], struct pt_error *error)
{
    char directories[PATH_MAX + sizeof "/../sbin:" SYSTEM_DIRECTORYS] = "";
    if (pt_find_program("srun", NULL, path))
        pt_append(directories, sizeof directories,
                  "%.*s/../sbin:", (int)(strrchr(path, '/') - path), path);
    pt_append(directories, sizeof directories, SYSTEM_DIRECTORYS);
    if (pt_find_program(name, directories, path))
        return 0;
    return pt_fail(error,
                   "the sandbox needs %s, which is not on PATH; install munge, slurmctld, slurmd "
                   "and slurm-client",
                   name);
}

/* Keeps what the program prints, however it ends: one that is broken is reported when it starts. */
static int ask(struct pt_keeper *keeper, const struct pt_cluster *cluster, const char *name,
               const char *option, struct question *question, struct pt_error *error)
{
    char log[PATH_MAX], *argv[] = {question->program, (char *)option, NULL};
    pid_t pid;
    unlink(pt_cluster_path(cluster, log, "answer"));
    if (pt_slurm_find_program(name, question->program, error) ||
        pt_keeper_start_daemon(keeper, &(struct pt_daemon_start){.argv = argv, .log = log}, &pid,
                               error))
        return -1;
    for (double deadline = pt_now() + ANSWER_SECONDS; waitpid(pid, NULL, WNOHANG) == 0;) {
        if (pt_now() > deadline)
            return pt_fail(error, "`%s %s` has not ended after %d s; check Slurm's installation",
                           question->program, option, ANSWER_SECONDS);
        if (!pt_keeper_pause(keeper, 1)) {
            *error = (struct pt_error){.status = PT_FAILED};
            return -1;
        }
    }
    FILE *file = fopen(log, "r");
    question->answer[file ? fread(question->answer, 1, ANSWER_SIZE - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return 0;
}

/* Reads "22.05" at the start of `text`; 0 if that is no release. */
static int parse_release(const char *text)
{
    static const char digits[] = "0123456789";
    if (strspn(text, digits) != 2 || text[2] != '.' || strspn(text + 3, digits) != 2)
        return 0;
    return PT_SLURM_RELEASE((int)strtol(text, NULL, 10), (int)strtol(text + 3, NULL, 10));
}

/* The version follows the package's name, as in "slurm-wlm 22.05.8". Warnings may come first. */
static int release_in(char *answer)
{
    for (char *line; (line = strsep(&answer, "\n"));) {
        const char *space = strchr(line, ' ');
        int release = space && !strncmp(line, "slurm", 5) ? parse_release(space + 1) : 0;
        if (release)
            return release;
    }
    return 0;
}

/* Leaves in `witness` the path of the first program that told the release. */
static int find_release(struct pt_keeper *keeper, const struct pt_cluster *cluster, int *release,
                        char witness[PATH_MAX], struct pt_error *error)
{
    static const char *const programs[] = {"srun", "slurmd", "slurmctld"};
    for (int i = 0; i < PT_COUNT(programs); i++) {
        struct question question;
        if (ask(keeper, cluster, programs[i], "-V", &question, error))
            return -1;
        int its = release_in(question.answer);
        if (its && *release && its != *release)
            return pt_fail(error,
                           "%s is of Slurm %d.%02d, but %s is of %d.%02d; put the bin and sbin "
                           "directories of one Slurm first on PATH",
                           witness, *release / 100, *release % 100, question.program, its / 100,
                           its % 100);
        if (its && !*release) {
            *release = its;
            memcpy(witness, question.program, PATH_MAX);
        }
    }
    return 0;
}

/* `pentad run` needs no plugin, so the sandbox is still of use. */
static void compare_with_plugin(int release, const char *witness)
{
#ifdef SLURM_RELEASE
    if (release && release != parse_release(SLURM_RELEASE))
        pt_print_line(stderr,
                      "pentad: warning: the plugin was built for Slurm " SLURM_RELEASE
                      ", and %s is of %d.%02d, so --parallel-layout will be unknown; put "
                      "Slurm " SLURM_RELEASE " first on PATH, or build pentad against this one",
                      witness, release / 100, release % 100);
#else
    (void)release;
    (void)witness;
#endif
}

/* One type to a line, after a tab. */
static bool lists_pmix(const char *answer)
{
    return strstr(answer, "\tpmix\n");
}

/* srun answers nothing without a slurm.conf, and would ask the DNS for a controller. */
static int write_least_conf(const struct pt_cluster *cluster, struct pt_error *error)
{
    char path[PATH_MAX];
    FILE *out = fopen(pt_cluster_path(cluster, path, "slurm.conf"), "w");
    if (out)
        fputs("ClusterName=sandbox\nSlurmctldHost=localhost\n", out);
    return !out || fclose(out) ? pt_cluster_cannot_make(path, error) : 0;
}

int pt_slurm_identify(struct pt_keeper *keeper, struct pt_cluster *cluster, struct pt_error *error)
{
    char witness[PATH_MAX] = "";
    struct question types;
    struct pt_slurm *slurm = &cluster->slurm;
    if (write_least_conf(cluster, error) ||
        find_release(keeper, cluster, &slurm->release, witness, error) ||
        ask(keeper, cluster, "srun", "--mpi=list", &types, error))
        return -1;
    slurm->has_pmix = lists_pmix(types.answer);
    compare_with_plugin(slurm->release, witness);
    return 0;
}
