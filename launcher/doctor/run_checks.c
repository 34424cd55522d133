/*
 * Runs the checks of one node, all at once and each in a child. A sick node is where a driver, a
 * file in /sys or a file server blocks for ever, and only another process can give up on that.
 */
#include "launcher/doctor/run_checks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "launcher/doctor/check.h"
#include "launcher/process.h"

enum { DEFAULT_SECONDS = 30 }; /* slurmd kills its HealthCheckProgram after 60 */

static const struct check_row {
    const char *name, *group;
    void (*run)(struct pt_check *check);
    const char *suspect; /* what to try if it hangs or crashes */
} checks[] = {
    {"plugstack", "slurm", pt_check_plugstack, "reading slurm.conf and plugstack.conf"},
    {"order", "slurm", pt_check_order, "reading slurm.conf and plugstack.conf"},
    {"arguments", "slurm", pt_check_arguments, "reading the files that plugstack.conf names"},
    {"permissions", "slurm", pt_check_permissions, "listing the files that plugstack.conf names"},
    {"plugin", "slurm", pt_check_plugin, "`srun --help`"},
    {"launcher", "slurm", pt_check_launcher, "the program in launcher= with --version"},
    {"pmix", "slurm", pt_check_pmix, "`srun --mpi=list`"},
    {"driver", "node", pt_check_driver, "`nvidia-smi`"},
    {"nccl", "node", pt_check_nccl, "loading libnccl.so.2"},
    {"nvlink", "node", pt_check_nvlink, "`nvidia-smi nvlink --status`"},
    {"pcie", "node", pt_check_pcie, "`lspci -vv`"},
    {"rdma-port", "node", pt_check_rdma_ports, "`ibstat`"},
    {"rdma-rate", "node", pt_check_rdma_rates, "`ibstat`"},
    {"memlock", "node", pt_check_memlock, "`ps -C slurmd`"},
    {"gpudirect", "node", pt_check_gpudirect, "`lsmod`"},
    {"acs", "node", pt_check_acs, "`lspci -vv`"},
};

struct check_run {
    struct pt_check check;
    pid_t child;      /* 0 once it has ended, or if it never began */
    char trouble[96]; /* why it did not finish; else "" */
};

static void expand_root(const struct pt_doctor_options *options, char root[PATH_MAX])
{
    char name[PT_HOST_NAME_SIZE];
    pt_node_name(name);
    pt_expand_node_name(options->root ? options->root : "", name, root);
}

static int validate_skip(const char *list, struct pt_error *error)
{
    char names[256] = "";
    for (int i = 0; i < PT_COUNT(checks); i++)
        pt_append(names, sizeof names, "%s,", checks[i].name);
    pt_append(names, sizeof names, "slurm,node");
    while (list) {
        int length = (int)strcspn(list, ",");
        if (!pt_list_has(names, PT_SAY("%.*s", length, list)))
            return pt_refuse(error, "--skip: there is no check '%.*s'; choose from %s", length,
                             list, names);
        list = list[length] ? list + length + 1 : NULL;
    }
    return 0;
}

int pt_doctor_validate(const struct pt_doctor_options *options, struct pt_error *error)
{
    char root[PATH_MAX];
    expand_root(options, root);
    if (options->root && !pt_path_is_directory(root))
        return pt_refuse(error, "--root: '%s' is no directory; name one that holds sys and proc",
                         root);
    return validate_skip(options->skip, error);
}

/* A child that cannot be killed must not hold our output open, or its reader would wait too. */
static _Noreturn void be_child(const struct check_row *row, struct pt_check *check)
{
    setpgid(0, 0);
    check->results = fcntl(check->results, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int nothing = open("/dev/null", O_RDWR);
    for (int standard = 0; nothing >= 0 && standard <= STDERR_FILENO; standard++)
        dup2(nothing, standard);
    row->run(check);
    _exit(PT_OK);
}

static void start(const struct check_row *row, struct check_run *run)
{
    run->check.results = memfd_create(row->name, MFD_CLOEXEC);
    pid_t child = run->check.results < 0 ? -1 : pt_fork(SIGKILL);
    if (!child)
        be_child(row, &run->check);
    if (child < 0)
        snprintf(run->trouble, sizeof run->trouble, "could not start: %s", strerror(errno));
    else
        run->child = child;
}

/* Returns whether any is left. */
static bool reap(struct check_run *runs)
{
    bool left = false;
    for (struct check_run *run = runs; run < runs + PT_COUNT(checks); run++) {
        int status = 0;
        if (run->child && waitpid(run->child, &status, WNOHANG))
            run->child = 0;
        if (status && !*run->trouble)
            snprintf(run->trouble, sizeof run->trouble, "broke off: %s",
                     WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited with an error");
        left |= run->child != 0;
    }
    return left;
}

static void await(struct check_run *runs, double seconds)
{
    const struct timespec pause = pt_timespec(0.002);
    double deadline = pt_now() + seconds;
    while (reap(runs) && pt_now() < deadline)
        nanosleep(&pause, NULL);
}

/* One that is stuck inside the kernel outlasts even this, and is left to init. */
static void end_stragglers(struct check_run *runs, int seconds)
{
    for (struct check_run *run = runs; run < runs + PT_COUNT(checks); run++) {
        if (!run->child)
            continue;
        snprintf(run->trouble, sizeof run->trouble, "had no answer after %d s", seconds);
        if (kill(-run->child, SIGKILL))
            kill(run->child, SIGKILL);
    }
    await(runs, 1);
}

static void conclude(const struct check_row *row, struct check_run *run,
                     struct pt_findings *findings)
{
    if (run->check.results >= 0) {
        pt_check_collect(&run->check, findings);
        close(run->check.results);
    }
    if (!*run->trouble)
        return;
    pt_findings_add(findings,
                    pt_finding_of(row->name, PT_FAULTY,
                                  PT_SAY("try %s by hand, and see what `dmesg` says", row->suspect),
                                  "the check %s", run->trouble));
}

void pt_doctor_run_checks(const struct pt_doctor_options *options, struct pt_findings *findings)
{
    char root[PATH_MAX];
    expand_root(options, root);
    struct pt_phrase kernel = pt_check_read(root, "proc/sys/kernel/osrelease");
    pt_findings_add_fact(findings, "pentad", "%s", PACKAGE_VERSION);
    if (*kernel.text)
        pt_findings_add_fact(findings, "kernel", "%s", kernel.text);

    struct check_run runs[PT_COUNT(checks)];
    for (int i = 0; i < PT_COUNT(checks); i++) {
        runs[i] = (struct check_run){
            .check = {
                .name = checks[i].name, .root = root, .unused = options->unused, .results = -1}};
        if (!pt_list_has(options->skip, checks[i].name) &&
            !pt_list_has(options->skip, checks[i].group))
            start(&checks[i], &runs[i]);
    }
    int seconds = options->timeout ? options->timeout : DEFAULT_SECONDS;
    await(runs, seconds);
    end_stragglers(runs, seconds);
    for (int i = 0; i < PT_COUNT(checks); i++)
        conclude(&checks[i], &runs[i], findings);
}
