/*
 * What a check works with. Each runs in a process of its own, so it may block or crash, and what
 * it loads or sets ends with it.
 */
#ifndef PENTAD_LAUNCHER_DOCTOR_CHECK_H
#define PENTAD_LAUNCHER_DOCTOR_CHECK_H

#include <glob.h>
#include <limits.h>

#include "launcher/doctor/findings.h"

struct pt_check {
    const char *name;
    const char *root;   /* where /sys and /proc are; "" for this machine's own */
    const char *unused; /* RDMA devices that are meant to be down, with commas between; or NULL */
    int results;        /* a file of what has been found, which outlives the process */
    bool flagged;       /* something was doubtful or faulty */
};

/* Returned by value, so that several can stand in one call. */
struct pt_phrase {
    char text[PATH_MAX];
};

struct pt_phrase pt_phrase(const char *format, ...) PT_PRINTF(1, 2);

/* Formats a string that lasts to the end of the full expression. */
#define PT_SAY(...) (pt_phrase(__VA_ARGS__).text)

/* Records a doubt or a fault. */
void pt_check_flag(struct pt_check *check, enum pt_verdict verdict, const char *message,
                   const char *fix);

/* Likewise for an error of the form "cause; fix". `fix` serves if it has none. */
void pt_check_flag_error(struct pt_check *check, enum pt_verdict verdict,
                         const struct pt_error *error, const char *fix);

/* Records that all is well, unless something has been flagged. */
void pt_check_pass(struct pt_check *check, const char *format, ...) PT_PRINTF(2, 3);

/* Records why something was not checked. */
void pt_check_skip(struct pt_check *check, const char *format, ...) PT_PRINTF(2, 3);

void pt_check_fact(struct pt_check *check, const char *name, const char *format, ...)
    PT_PRINTF(3, 4);

/* The start of a file in /sys or /proc, less its last newline; "" if it cannot be read. */
struct pt_phrase pt_check_read(const char *directory, const char *name);

/* The paths that match `pattern` inside `directory`, whose name is no pattern. Use globfree(). */
glob_t pt_check_list(const char *directory, const char *pattern);

/* Runs a program, and keeps the start of all that it writes. False unless it exits with 0. */
bool pt_check_run(const char *program, const char *argument, char *output, size_t size);

/* Whether `name` is an item of a list with commas, which may be NULL. */
bool pt_list_has(const char *list, const char *name);

/* The checks of one node. Each records at least one finding. check.c has their table. */

/* In slurm/. */
void pt_check_plugstack(struct pt_check *check);
void pt_check_order(struct pt_check *check);
void pt_check_arguments(struct pt_check *check);
void pt_check_permissions(struct pt_check *check);
void pt_check_plugin(struct pt_check *check);
void pt_check_launcher(struct pt_check *check);
void pt_check_pmix(struct pt_check *check);

/* In node/. */
void pt_check_driver(struct pt_check *check);
void pt_check_nccl(struct pt_check *check);
void pt_check_nvlink(struct pt_check *check);
void pt_check_pcie(struct pt_check *check);
void pt_check_rdma_ports(struct pt_check *check);
void pt_check_rdma_rates(struct pt_check *check);
void pt_check_memlock(struct pt_check *check);
void pt_check_gpudirect(struct pt_check *check);
void pt_check_acs(struct pt_check *check);

/* The doctor's options, and running the checks of one node. */

/* A string that was not given is NULL. */
struct pt_doctor_options {
    bool json, summary;
    bool strict;        /* doubts count as faults in the exit status */
    const char *root;   /* the directory that holds sys and proc; %n in it is the node's name */
    const char *skip;   /* checks, or groups of them, with commas between */
    const char *unused; /* RDMA devices that are meant to be down, likewise */
    const char *layout, *model, *directory, *backend;
    int timeout; /* seconds; 0 if not given */
};

/* Refuses a root that is not there, and a check that does not exist. */
int pt_doctor_validate(const struct pt_doctor_options *options, struct pt_error *error);

/* Runs all checks of this node, and records its facts. It changes nothing, and ends in time. */
void pt_doctor_run_checks(const struct pt_doctor_options *options, struct pt_findings *findings);

#endif
