#include "launcher/doctor/check.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "launcher/process.h"

struct check_result {
    bool is_fact;
    struct pt_finding finding;
    struct pt_fact fact;
};

struct pt_phrase pt_phrase(const char *format, ...)
{
    struct pt_phrase phrase;
    PT_FORMAT_INTO(phrase.text, format);
    return phrase;
}

/* A finding that is lost must not pass for health, so the check then counts as broken off. */
static void record(const struct pt_check *check, const struct check_result *entry)
{
    if (write(check->results, entry, sizeof *entry) != sizeof *entry)
        _exit(PT_FAILED);
}

static void record_finding(const struct pt_check *check, enum pt_verdict verdict,
                           const char *message, const char *fix)
{
    record(check, &(struct check_result){
                      .finding = pt_finding_of(check->name, verdict, fix, "%s", message)});
}

void pt_check_flag(struct pt_check *check, enum pt_verdict verdict, const char *message,
                   const char *fix)
{
    check->flagged = true;
    record_finding(check, verdict, message, fix);
}

void pt_check_flag_error(struct pt_check *check, enum pt_verdict verdict,
                         const struct pt_error *error, const char *fix)
{
    const char *cause = error->message, *end = strstr(cause, "; ");
    if (end)
        pt_check_flag(check, verdict, PT_SAY("%.*s", (int)(end - cause), cause), end + 2);
    else
        pt_check_flag(check, verdict, cause, fix);
}

void pt_check_pass(struct pt_check *check, const char *format, ...)
{
    struct pt_phrase message;
    PT_FORMAT_INTO(message.text, format);
    if (!check->flagged)
        record_finding(check, PT_SOUND, message.text, "");
}

void pt_check_skip(struct pt_check *check, const char *format, ...)
{
    struct pt_phrase message;
    PT_FORMAT_INTO(message.text, format);
    record_finding(check, PT_UNCHECKED, message.text, "");
}

void pt_check_fact(struct pt_check *check, const char *name, const char *format, ...)
{
    struct check_result entry = {.is_fact = true};
    pt_append(entry.fact.name, sizeof entry.fact.name, "%s", name);
    PT_FORMAT_INTO(entry.fact.value, format);
    record(check, &entry);
}

/* Adds what has been recorded to `findings`. */
static void check_collect(const struct pt_check *check, struct pt_findings *findings)
{
    struct check_result entry;
    for (off_t at = 0; pread(check->results, &entry, sizeof entry, at) == sizeof entry;
         at += sizeof entry) {
        if (entry.is_fact)
            pt_findings_add_fact(findings, entry.fact.name, "%s", entry.fact.value);
        else
            pt_findings_add(findings, entry.finding);
    }
}

struct pt_phrase pt_check_read(const char *directory, const char *name)
{
    struct pt_phrase content = {""};
    size_t length =
        pt_file_peek(PT_SAY("%s/%s", directory, name), content.text, sizeof content.text);
    content.text[length - (length && content.text[length - 1] == '\n')] = '\0';
    return content;
}

glob_t pt_check_list(const char *directory, const char *pattern)
{
    char escaped[2 * PATH_MAX] = "";
    for (const char *c = directory; *c; c++)
        pt_append(escaped, sizeof escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    pt_append(escaped, sizeof escaped, "/%s", pattern);
    glob_t found = {0};
    if (glob(escaped, 0, NULL, &found) == GLOB_NOSPACE)
        _exit(PT_FAILED);
    return found;
}

static int become_program(const void *words)
{
    execv(*(char *const *)words, words);
    perror(*(char *const *)words);
    return PT_FAILED;
}

bool pt_check_run(const char *program, const char *argument, char *output, size_t size)
{
    struct pt_subprocess child = {.function = become_program,
                                  .context = (const char *[]){program, argument, NULL},
                                  .stderr_mode = PT_STDERR_MERGE};
    struct pt_subprocess_result result;
    struct pt_error unused;
    pt_subprocess_call(&child, &result, &unused);
    size_t length = pt_min((int64_t)result.size, (int64_t)size - 1);
    length -= length && result.output[length - 1] == '\n';
    snprintf(output, size, "%.*s", (int)length, length ? result.output : "");
    free(result.output);
    return result.exit_status == 0;
}

bool pt_list_has(const char *list, const char *name)
{
    return list && strstr(PT_SAY(",%s,", list), PT_SAY(",%s,", name));
}

/*
 * Runs the checks of one node, all at once and each in a child. A sick node is where a driver, a
 * file in /sys or a file server blocks for ever, and only another process can give up on that.
 */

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
        check_collect(&run->check, findings);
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
