/* The doctor's options, and running the checks of one node. */
#ifndef PENTAD_LAUNCHER_DOCTOR_RUN_CHECKS_H
#define PENTAD_LAUNCHER_DOCTOR_RUN_CHECKS_H

#include "launcher/doctor/findings.h"

/* `pentad doctor`: whether a node, or a whole step, is fit to run jobs. */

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
