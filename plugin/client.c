#include "plugin/client.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/text.h"
#include "plugin/relay.h"
#include "plugin/venue.h"

#define DEFAULT_LAYOUT "PENTAD_PARALLEL_LAYOUT"
/* Where sbatch and salloc leave the option for srun. */
#define INHERITED_LAYOUT "SLURM_SPANK__SLURM_SPANK_OPTION_pentad_parallel_layout"

const char *pt_option_name(enum pt_option option)
{
    static const char *const names[PT_OPTION_COUNT] = {"parallel-layout", "parallel-layout-model",
                                                       "parallel-layout-report"};
    return names[option];
}

static const char *default_layout(void)
{
    const char *text = getenv(DEFAULT_LAYOUT);
    return text && *text ? text : NULL;
}

static int count_from_environment(const char *name)
{
    int64_t count;
    const char *text = getenv(name);
    return text && pt_parse_integer(text, 1, INT_MAX / 4096, &count) ? (int)count : 0;
}

static bool means_on(const char *defaults, const char *layout)
{
    struct pt_spec spec;
    struct pt_error reported_later;
    return layout && !pt_spec_parse_over(defaults, layout, &spec, &reported_later) && !spec.off;
}

/* What follows "--NAME" in `word`, which is "" or "=VALUE"; NULL if it is not that option. */
static const char *after_option(const char *word, enum pt_option option)
{
    const char *name = pt_option_name(option);
    size_t length = strlen(name);
    if (strncmp(word, "--", 2) != 0 || strncmp(word + 2, name, length) != 0)
        return NULL;
    const char *rest = word + 2 + length;
    return !*rest || *rest == '=' ? rest : NULL;
}

/*
 * Slurm fixes the MPI type before it shows us any option, so we read the command line ourselves.
 * Returns whether the step wants a layout, given whether it would without that line.
 */
static bool scan_command_line(struct pt_client *client, const char *defaults, bool wanted)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return wanted;

    char *word = NULL;
    size_t size = 0;
    bool value_next = false, after_pentad = false;
    while (getdelim(&word, &size, '\0', file) > 0) {
        const char *rest = after_option(word, PT_OPTION_LAYOUT);
        if (value_next || (rest && *rest))
            wanted = means_on(defaults, value_next ? word : rest + 1);
        value_next = rest && !*rest;

        for (int option = 0; option < PT_OPTION_COUNT; option++)
            client->typed[option] |= after_option(word, option) != NULL;
        client->heterogeneous |= !strcmp(word, ":");
        client->names_mpi |= !strncmp(word, "--mp", 4); /* srun takes abbreviations */
        client->runs_launcher |= after_pentad && (!strcmp(word, "run") || !strcmp(word, "doctor"));
        after_pentad = !strcmp(word, "pentad") || pt_ends_with(word, "/pentad");
    }
    free(word);
    fclose(file);
    return wanted || client->runs_launcher;
}

bool pt_client_only_asks_for_help(void)
{
    static const char wanted[] = "--parallel-layout=help";
    char line[PATH_MAX + sizeof wanted];
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return false;
    size_t length = fread(line, 1, sizeof line, file);
    fclose(file);
    size_t program = strnlen(line, length) + 1;
    return length == program + sizeof wanted && !memcmp(line + program, wanted, sizeof wanted);
}

void pt_client_begin(struct pt_client *client, const struct pt_site *site)
{
    /* srun is about to overwrite these with the step's. */
    client->job_tasks = count_from_environment("SLURM_NTASKS");
    client->job_nodes = count_from_environment("SLURM_JOB_NUM_NODES");
    if (!client->job_tasks)
        client->job_tasks =
            (int)((int64_t)count_from_environment("SLURM_NTASKS_PER_NODE") * client->job_nodes);

    const char *inherited = getenv(INHERITED_LAYOUT);
    const char *defaults = site ? site->defaults : "";
    bool wanted = scan_command_line(client, defaults,
                                    means_on(defaults, inherited ? inherited : default_layout()));
    /* Before 24.11, srun can start PMIx's abort thread for each component, and never exit. */
    bool pmix_is_safe =
        !client->heterogeneous || SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 0);
    /* The user's own variable stays, and --mpi overrides the variable. */
    if (wanted && pmix_is_safe && site && !strcmp(site->exchange, "pmix") &&
        !getenv("SLURM_MPI_TYPE"))
        client->has_pmix = !setenv("SLURM_MPI_TYPE", "pmix", 0) && !client->names_mpi;
}

void pt_client_begin_allocation(struct pt_client *client)
{
    client->layouts = getenv(INHERITED_LAYOUT) ? -1 : 0;
}

bool pt_client_needs_meeting(const struct pt_client *client, const struct pt_site *site)
{
    return (client->wanted || client->runs_launcher) &&
           (!client->has_pmix || pt_site_wants_tcp(site));
}

/* Names items that the user never typed, if the layout fits without them. `tasks` may be 0. */
static int blame_defaults(const struct pt_client *client, int tasks, struct pt_error *error)
{
    struct pt_spec own;
    struct pt_error ignored;
    if (!pt_spec_parse(client->text, &own, &ignored) &&
        (!tasks || !pt_spec_resolve(&own, tasks, &ignored)))
        pt_error_prefix(error, "with defaults=%s from plugstack.conf", client->defaults);
    return -1;
}

static int fit_degrees(const struct pt_client *client, int tasks, struct pt_error *error)
{
    struct pt_spec fitted = client->spec;
    return pt_spec_resolve(&fitted, tasks, error) ? blame_defaults(client, tasks, error) : 0;
}

int pt_client_check(struct pt_client *client, const char *defaults, bool is_srun,
                    struct pt_error *error)
{
    const char *given = client->values[PT_OPTION_LAYOUT];
    const char *text = given ? given : default_layout();
    client->wanted = false;
    for (int option = PT_OPTION_MODEL; option < PT_OPTION_COUNT; option++) {
        const char *value = client->values[option];
        if (value && !*value)
            return pt_refuse(error, "--%s needs a path", pt_option_name(option));
        if (value && !text && is_srun && client->typed[option])
            return pt_refuse(error, "--%s needs a layout; add --parallel-layout=SPEC",
                             pt_option_name(option));
    }
    if (!text)
        return 0;
    client->text = text;
    client->defaults = defaults;
    if (pt_spec_parse_over(defaults, text, &client->spec, error)) {
        if (!given)
            pt_error_prefix(error, DEFAULT_LAYOUT);
        return blame_defaults(client, 0, error);
    }
    client->wanted = !client->spec.off;
    /* A job that merely inherits a layout may be for anything, so its request stays as typed. */
    if (!client->wanted || (!is_srun && client->layouts < 1))
        return 0;
    if (pt_gpus_complete(&client->spec, is_srun, client->heterogeneous, &client->gpus, error))
        return -1;
    /* Before the wait in the queue, where that is possible. */
    return client->gpus.tasks ? fit_degrees(client, client->gpus.tasks, error) : 0;
}

/* A relative path starts where it was typed, which for an inherited one is not here. */
static int relay_path(const struct pt_client *client, enum pt_option option, const char *variable,
                      struct pt_error *error)
{
    const char *path = client->values[option];
    if (!path)
        return 0;

    char here[PATH_MAX], absolute[PATH_MAX];
    const char *start = client->typed[option] ? NULL : getenv("SLURM_SUBMIT_DIR");
    if (!start)
        start = getcwd(here, sizeof here);
    bool relative = start && path[0] != '/' && strcmp(path, "-") != 0;
    if (snprintf(absolute, sizeof absolute, "%s%s%s", relative ? start : "", relative ? "/" : "",
                 path) >= PATH_MAX)
        return pt_refuse(error, "the path in --%s is too long; use one of under %d bytes",
                         pt_option_name(option), PATH_MAX);
    return setenv(variable, absolute, 1) ? pt_out_of_memory(error) : 0;
}

int pt_client_relay(const struct pt_client *client, const struct pt_site *site,
                    struct pt_error *error)
{
    static const char *const variables[] = {PT_RELAY_LAYOUT, PT_RELAY_MODEL,   PT_RELAY_REPORT,
                                            PT_RELAY_POLICY, PT_RELAY_REFUSED, PT_ASKED_VARIABLE};
    for (int i = 0; i < PT_COUNT(variables); i++)
        unsetenv(variables[i]); /* an earlier component's, or left over in the user's shell */
    if (!client->wanted)
        return 0;

    char text[PT_SPEC_TEXT_SIZE], policy[PT_SITE_POLICY_SIZE];
    if (setenv(PT_RELAY_LAYOUT, pt_spec_format(&client->spec, text), 1) ||
        setenv(PT_RELAY_POLICY, pt_site_policy(site, policy), 1) ||
        setenv(PT_ASKED_VARIABLE, client->gpus.asked, 1))
        return pt_out_of_memory(error);
    if (relay_path(client, PT_OPTION_MODEL, PT_RELAY_MODEL, error))
        return -1;
    return relay_path(client, PT_OPTION_REPORT, PT_RELAY_REPORT, error);
}

int pt_client_fit(const struct pt_client *client, spank_t spank, struct pt_error *error)
{
    pt_gpus_launch(&client->gpus);
    /* Of a heterogeneous step we would see one component; the launcher sees the whole. */
    if (!client->wanted || client->heterogeneous)
        return 0;
    uint32_t step, tasks, nodes;
    if (spank_get_item(spank, S_JOB_STEPID, &step) ||
        spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &tasks) ||
        spank_get_item(spank, S_JOB_NNODES, &nodes))
        return pt_fail(error, "srun does not say how large the step is; rebuild pentad.so against "
                              "this Slurm");
    if (!pt_is_ordinary_step(step))
        return 0;

    /* With per-node, the step that trains has one task per node too, but on all of them. */
    int expected = client->spec.per_node ? client->job_nodes : client->job_tasks;
    if (!client->typed[PT_OPTION_LAYOUT] && tasks == nodes && expected > (int)tasks) {
        fprintf(stderr,
                "pentad: the job's layout skips this helper step, which has one task per node and "
                "%u of the job's %d; --parallel-layout=off silences this\n",
                tasks, expected);
        return setenv(PT_RELAY_LAYOUT, "", 1) ? pt_out_of_memory(error) : 0;
    }
    if (client->spec.per_node)
        return 0; /* only the nodes can count their GPUs */
    return fit_degrees(client, (int)tasks, error);
}
