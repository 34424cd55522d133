/* The checks `plugstack`, `order` and `arguments`. */
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "launcher/doctor/check.h"
#include "launcher/doctor/slurm/setup.h"
#include "launcher/launch/endpoint.h"
#include "launcher/process.h"
#include "topology/fabric/fabric.h"
#include "topology/node/node.h"

/* Whether plugstack.conf enables the plugins: once, as optional, and in the right order. */

static void check_lines_for(struct pt_check *check, const struct pt_plugstack *stack,
                            const char *name)
{
    const struct pt_plugstack_line *first = pt_plugstack_find(stack, name, NULL);
    for (const struct pt_plugstack_line *line = first; line;
         line = pt_plugstack_find(stack, name, line)) {
        if (line != first)
            pt_check_flag(
                check, PT_FAULTY,
                PT_SAY("%s: %s is loaded again, after %s", PT_PLACE(line), name, PT_PLACE(first)),
                "remove one of the two lines");
        if (line->required)
            pt_check_flag(
                check, PT_DOUBTFUL,
                PT_SAY("%s: %s is `required`, so an upgrade of Slurm would stop slurmd and "
                       "every srun",
                       PT_PLACE(line), name),
                "write `optional`; a task whose placement fails is stopped all the same");
    }
}

static void check_mistakes(struct pt_check *check, const struct pt_plugstack *stack)
{
    for (int i = 0; i < stack->line_count; i++) {
        const struct pt_plugstack_line *line = &stack->lines[i];
        if (!line->mistake)
            continue;
        struct pt_error error;
        pt_error_set(&error, PT_BAD_INPUT, "%s: %s", PT_PLACE(line), line->mistake);
        pt_check_flag_error(check, PT_DOUBTFUL, &error, "correct the line");
    }
}

void pt_check_plugstack(struct pt_check *check)
{
    struct pt_error error;
    const struct pt_slurm *slurm = pt_slurm_read(check, &error);
    if (!slurm) {
        if (*error.message)
            pt_check_flag_error(check, PT_FAULTY, &error, "correct the file");
        else
            pt_check_skip(check, "no slurm.conf; if there is one, name it in SLURM_CONF");
        return;
    }
    check_mistakes(check, &slurm->stack);
    check_lines_for(check, &slurm->stack, PT_PLUGIN_FILE);
    check_lines_for(check, &slurm->stack, PT_APPLY_FILE);
    if (slurm->ours)
        pt_check_pass(check, "%s enables the plugin", PT_PLACE(slurm->ours));
    else
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("%s does not enable the plugin, so srun has no --parallel-layout",
                             slurm->conf.plugstack),
                      "add the line `optional " PT_PKGLIBDIR "/" PT_PLUGIN_FILE "`");
}

static void require_before(struct pt_check *check, enum pt_verdict verdict,
                           const struct pt_plugstack_line *first,
                           const struct pt_plugstack_line *second, const char *consequence)
{
    if (first > second)
        pt_check_flag(check, verdict,
                      PT_SAY("%s (%s) is loaded after %s (%s), so %s", first->plugin,
                             PT_PLACE(first), second->plugin, PT_PLACE(second), consequence),
                      "put them in the order " PT_PLUGIN_FILE ", pyxis, " PT_APPLY_FILE
                      "; included files are read in the order of their names");
}

void pt_check_order(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm)
        return;
    const struct pt_plugstack_line *pyxis =
        pt_plugstack_find(&slurm->stack, "spank_pyxis.so", NULL);
    const struct pt_plugstack_line *apply = pt_plugstack_find(&slurm->stack, PT_APPLY_FILE, NULL);
    if (!pyxis && !apply) {
        pt_check_skip(check, "pyxis is not enabled");
    } else if (!pyxis) {
        require_before(check, PT_DOUBTFUL, slurm->ours, apply, "the latter has nothing to apply");
        pt_check_pass(check, PT_PLUGIN_FILE ", then " PT_APPLY_FILE "; pyxis is not enabled");
    } else {
        require_before(check, PT_FAULTY, slurm->ours, pyxis, "a container hides the launcher");
        if (apply)
            require_before(check, PT_FAULTY, pyxis, apply, "pyxis overwrites RANK");
        else
            pt_check_flag(
                check, PT_FAULTY,
                PT_SAY("pyxis (%s) overwrites RANK, and nothing sets it again", PT_PLACE(pyxis)),
                "add the line `optional " PT_PKGLIBDIR "/" PT_APPLY_FILE "` after it");
        pt_check_pass(check, PT_PLUGIN_FILE ", then pyxis, then " PT_APPLY_FILE);
    }
}

/* The arguments of the plugin's line, and the files that they name. */

static void flag_file(struct pt_check *check, const char *key, struct pt_error *error)
{
    pt_error_prefix(error, "%s=", key);
    pt_check_flag_error(check, PT_FAULTY, error, "correct the file, or remove the argument");
}

static void check_node(struct pt_check *check, const char *pattern)
{
    char name[PT_HOST_NAME_SIZE], what[PATH_MAX];
    pt_node_name(name);
    pt_expand_node_description(pattern, name, what);
    struct pt_node node;
    struct pt_error error;
    if (!pt_node_read(what, &node, &error))
        pt_node_free(&node);
    else if (strstr(pattern, "%n") && !getenv("SLURMD_NODENAME") && !pt_path_exists(what))
        pt_check_skip(check,
                      "node= has no file for '%s'; on a compute node, give Slurm's name for it in "
                      "SLURMD_NODENAME",
                      name);
    else
        flag_file(check, "node", &error);
}

static void check_fabric(struct pt_check *check, const char *source)
{
    struct pt_fabric *fabric;
    struct pt_error error;
    if (pt_fabric_read(source, &fabric, &error)) {
        flag_file(check, "fabric", &error);
        return;
    }
    const char *name = getenv("SLURMD_NODENAME");
    struct pt_path path;
    if (name)
        pt_fabric_locate(fabric, name, &path);
    if (name && !path.depth)
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("fabric=%s does not list this node, so it is placed blindly", source),
                      "add the node to the file");
    pt_fabric_free(fabric);
}

/* A login node need not be on the compute nodes' network. */
static void check_interface(struct pt_check *check, const char *name)
{
    char address[INET6_ADDRSTRLEN];
    struct pt_error error;
    if (pt_endpoint_address(name, false, address, &error))
        pt_check_flag_error(check, getenv("SLURMD_NODENAME") ? PT_FAULTY : PT_DOUBTFUL, &error,
                            "correct interface=");
}

void pt_check_arguments(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm)
        return;
    if (*slurm->wrong_arguments.message) {
        struct pt_error error = slurm->wrong_arguments;
        pt_error_prefix(&error, "%s", PT_PLACE(slurm->ours));
        pt_check_flag_error(check, PT_FAULTY, &error, "correct the argument, or remove it");
        return;
    }
    char policy[PT_SITE_POLICY_SIZE];
    pt_check_fact(check, "policy", "%s", pt_site_policy(&slurm->site, policy));
    if (slurm->site.overridden)
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("%s: %s has no effect, since a later argument has the same key",
                             PT_PLACE(slurm->ours), slurm->site.overridden),
                      "remove one of the two");
    if (slurm->site.interface)
        check_interface(check, slurm->site.interface);
    if (slurm->site.node)
        check_node(check, slurm->site.node);
    if (slurm->site.fabric)
        check_fabric(check, slurm->site.fabric);
    pt_check_pass(check, "%s",
                  slurm->ours->argument_count ? "the plugin's arguments are valid"
                                              : "the plugin has no arguments");
}
