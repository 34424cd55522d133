/* What the user and the site ask of a launch. */
#ifndef PENTAD_LAUNCHER_LAUNCH_REQUEST_H
#define PENTAD_LAUNCHER_LAUNCH_REQUEST_H

#include "common/ports.h"
#include "topology/layout/spec.h"

/* The strings are NULL if not given. */
struct pt_request {
    struct pt_spec spec; /* not yet resolved */
    int timeout;         /* seconds, if the spec names none */
    const char *model, *report;
    const char *node; /* a preset or capture in place of this machine; %n is the node's name */
    const char *fabric, *interface;
    char *const *command;  /* the task's words, which end in NULL */
    struct pt_ports ports; /* all zeros if not given */
    bool from_plugin;      /* `node`, `fabric`, `interface` and `ports` are plugstack.conf's */
};

/* The user cannot mend the site's `setting`, so the message says where it is. Returns -1. */
static inline int pt_request_locate_fault(const struct pt_request *request, const char *setting,
                                          struct pt_error *error)
{
    if (request->from_plugin && setting)
        pt_error_prefix(error, "plugstack.conf");
    return -1;
}

static inline int pt_request_timeout(const struct pt_request *request)
{
    return request->spec.timeout ? request->spec.timeout : request->timeout;
}

#endif
