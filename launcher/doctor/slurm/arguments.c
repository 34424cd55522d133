/* The arguments of the plugin's line, and the files that they name. */
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "launcher/doctor/checks.h"
#include "launcher/doctor/slurm/setup.h"
#include "launcher/launch/endpoint.h"
#include "launcher/launch/node_name.h"
#include "topology/fabric/fabric.h"
#include "topology/node/node.h"

static void flag_file(struct pt_exam *exam, const char *key, struct pt_error *error)
{
    pt_error_prefix(error, "%s=", key);
    pt_exam_flag_error(exam, PT_FAULTY, error, "correct the file, or remove the argument");
}

static void check_node(struct pt_exam *exam, const char *pattern)
{
    char name[PT_HOST_NAME_SIZE], what[PATH_MAX];
    pt_node_name(name);
    pt_expand_node_description(pattern, name, what);
    struct pt_node node;
    struct pt_error error;
    if (!pt_node_read(what, &node, &error))
        pt_node_free(&node);
    else if (strstr(pattern, "%n") && !getenv("SLURMD_NODENAME") && !pt_path_exists(what))
        pt_exam_skip(exam,
                     "node= has no file for '%s'; on a compute node, give Slurm's name for it in "
                     "SLURMD_NODENAME",
                     name);
    else
        flag_file(exam, "node", &error);
}

static void check_fabric(struct pt_exam *exam, const char *source)
{
    struct pt_fabric *fabric;
    struct pt_error error;
    if (pt_fabric_read(source, &fabric, &error)) {
        flag_file(exam, "fabric", &error);
        return;
    }
    const char *name = getenv("SLURMD_NODENAME");
    struct pt_path path;
    if (name)
        pt_fabric_locate(fabric, name, &path);
    if (name && !path.depth)
        pt_exam_flag(exam, PT_DOUBTFUL,
                     PT_SAY("fabric=%s does not list this node, so it is placed blindly", source),
                     "add the node to the file");
    pt_fabric_free(fabric);
}

/* A login node need not be on the compute nodes' network. */
static void check_interface(struct pt_exam *exam, const char *name)
{
    char address[INET6_ADDRSTRLEN];
    struct pt_error error;
    if (pt_endpoint_address(name, false, address, &error))
        pt_exam_flag_error(exam, getenv("SLURMD_NODENAME") ? PT_FAULTY : PT_DOUBTFUL, &error,
                           "correct interface=");
}

void pt_check_arguments(struct pt_exam *exam)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(exam);
    if (!slurm)
        return;
    if (*slurm->wrong_arguments.message) {
        struct pt_error error = slurm->wrong_arguments;
        pt_error_prefix(&error, "%s", PT_PLACE(slurm->ours));
        pt_exam_flag_error(exam, PT_FAULTY, &error, "correct the argument, or remove it");
        return;
    }
    char policy[PT_SITE_POLICY_SIZE];
    pt_exam_fact(exam, "policy", "%s", pt_site_policy(&slurm->site, policy));
    if (slurm->site.overridden)
        pt_exam_flag(exam, PT_DOUBTFUL,
                     PT_SAY("%s: %s has no effect, since a later argument has the same key",
                            PT_PLACE(slurm->ours), slurm->site.overridden),
                     "remove one of the two");
    if (slurm->site.interface)
        check_interface(exam, slurm->site.interface);
    if (slurm->site.node)
        check_node(exam, slurm->site.node);
    if (slurm->site.fabric)
        check_fabric(exam, slurm->site.fabric);
    pt_exam_pass(exam, "%s",
                 slurm->ours->argument_count ? "the plugin's arguments are valid"
                                             : "the plugin has no arguments");
}
