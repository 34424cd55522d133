/*
 * The entry points that Slurm calls. Slurm ignores what an `optional` plugin returns, and drains
 * the node if a `required` one fails in most hooks. So every hook returns 0, and a failure ends the
 * process instead: the client before it holds resources, or the task before it starts.
 */
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "plugin/client.h"
#include "plugin/container.h"
#include "plugin/forward.h"
#include "plugin/relay.h"
#include "plugin/review.h"
#include "plugin/step_end.h"
#include "plugin/task.h"
#include "plugin/venue.h"
#include "topology/site.h"

SPANK_PLUGIN(pentad, 1)

/* SPANK's callbacks carry no context. Unused on the nodes. */
static struct pt_client client;
static struct pt_server *meeting;

static void complain(const struct pt_error *error)
{
    fprintf(stderr, "pentad: %s\n", error->message);
}

static void warn(struct pt_error *error)
{
    pt_error_prefix(error, "warning");
    complain(error);
}

static void tell_admin(const struct pt_error *mistake)
{
    slurm_error("pentad: %s", mistake->message);
}

static _Noreturn void give_help(void)
{
    fputs(pt_spec_help(), stdout);
    exit(PT_OK);
}

static int take_option(int option, const char *value, int remote)
{
    if (remote || !value)
        return 0;
    if (option == PT_OPTION_LAYOUT && !strcasecmp(value, "help"))
        give_help();
    client.layouts += option == PT_OPTION_LAYOUT;
    free(client.values[option]);
    client.values[option] = strdup(value);
    return client.values[option] ? 0 : -1;
}

static void register_options(spank_t spank)
{
    static const struct {
        const char *argument, *usage;
    } texts[PT_OPTION_COUNT] = {
        [PT_OPTION_LAYOUT] = {"SPEC", "Place the ranks of a training job on NVLink and the switch "
                                      "fabric, as in tp=8,pp=4. 'help' prints the grammar."},
        [PT_OPTION_MODEL] = {"PATH", "Check the layout against this Hugging Face config.json, or "
                                     "the one in this directory."},
        [PT_OPTION_REPORT] = {"FILE",
                              "Write the placement: as JSON to a .json file, as a page to an "
                              ".html file, as text to any other, or to stderr for '-'."},
    };
    /* One by one, because sbatch and salloc ignore a static table. Slurm copies them. */
    for (int i = 0; i < PT_OPTION_COUNT; i++) {
        struct spank_option option = {.name = (char *)pt_option_name(i),
                                      .arginfo = (char *)texts[i].argument,
                                      .usage = (char *)texts[i].usage,
                                      .has_arg = 1,
                                      .val = i,
                                      .cb = take_option};
        spank_option_register(spank, &option);
    }
}

int slurm_spank_init(spank_t spank, int ac, char *argv[])
{
    spank_context_t context = spank_context();
    if (context == S_CTX_SLURMD)
        pt_review_site(ac, argv, tell_admin);
    if (context == S_CTX_LOCAL || context == S_CTX_ALLOCATOR || context == S_CTX_REMOTE)
        register_options(spank);
    if (context == S_CTX_REMOTE)
        pt_container_note_host();
    if (context == S_CTX_ALLOCATOR)
        pt_client_begin_allocation(&client);
    /* sbatch would first wait for a script on its input. */
    if (context == S_CTX_ALLOCATOR && pt_client_only_asks_for_help())
        give_help();
    if (context == S_CTX_LOCAL) {
        struct pt_site site;
        struct pt_error reported_later;
        pt_forward_prepare();
        pt_client_begin(&client, pt_site_parse(ac, argv, &site, &reported_later) ? NULL : &site);
    }
    return 0;
}

/* Under `auto` the step may have PMIx, and then it does not miss the meeting. */
static int open_meeting(const struct pt_site *site, struct pt_error *error)
{
    if (meeting || !pt_client_needs_meeting(&client, site) || !pt_venue_open(site, &meeting, error))
        return 0;
    if (pt_site_wants_tcp(site))
        return -1;
    warn(error);
    return 0;
}

/* Once for each component of a heterogeneous step. */
static int prepare_client(int ac, char *argv[], struct pt_error *error)
{
    struct pt_site site;
    struct pt_error mistake;
    bool is_srun = spank_context() == S_CTX_LOCAL;
    bool sound = !pt_site_parse(ac, argv, &site, &mistake);
    if (pt_client_check(&client, sound ? site.defaults : "", is_srun, error))
        return -1;
    /* A mistake in plugstack.conf concerns only those who ask for a layout. */
    if (!sound && client.wanted) {
        *error = mistake;
        return -1;
    }
    if (!is_srun)
        return 0;
    if (!sound && client.runs_launcher)
        warn(&mistake); /* it is why `pentad run` may find no meeting */
    return pt_client_relay(&client, &site, error) || (sound && open_meeting(&site, error)) ? -1 : 0;
}

int slurm_spank_init_post_opt(spank_t spank, int ac, char *argv[])
{
    struct pt_error error;
    if (!spank_remote(spank) && prepare_client(ac, argv, &error)) {
        complain(&error);
        exit(error.status);
    }
    return 0;
}

int slurm_spank_local_user_init(spank_t spank, int ac, char *argv[])
{
    (void)ac;
    (void)argv;
    /* To exit here would strand the allocation, so the tasks are told to exit instead. */
    struct pt_error error;
    if (pt_client_fit(&client, spank, &error)) {
        complain(&error);
        if (setenv(PT_RELAY_REFUSED, "1", 1))
            exit(error.status);
    }
    if (!client.runs_launcher) /* the doctor's tasks all exit with its verdict */
        pt_step_end_on_failure();
    if (pt_forward_start(spank, &error))
        warn(&error);
    return 0;
}

int slurm_spank_task_init(spank_t spank, int ac, char *argv[])
{
    struct pt_error error;
    pt_defer_termination();
    if (!pt_task_prepare(spank, ac, argv, &error)) {
        pt_allow_termination();
        return 0;
    }
    if (error.message[0])
        dprintf(STDERR_FILENO, "pentad: %s\n", error.message);
    _exit(error.status);
}

/* Slurm is about to unload the code that our threads run. */
int slurm_spank_exit(spank_t spank, int ac, char *argv[])
{
    (void)spank;
    (void)ac;
    (void)argv;
    pt_forward_stop();
    pt_server_close(meeting);
    meeting = NULL;
    return 0;
}
