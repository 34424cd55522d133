/*
 * In the first round the nodes swap their records, from which each computes the same placement, or
 * the same failure; task 0 then does the talking. In the last they vote, so that no task starts
 * unless all can.
 *
 * Two rounds may come between. If some nodes are unlike the first, one of each kind describes
 * itself. Under `auto`, task 0 tells the layout that it has chosen: a search rests on floating
 * point and on files, and so might end differently on another node.
 */
#include "launcher/launch/leader.h"

#include <stdlib.h>

#include "common/handoff.h"
#include "launcher/launch/announce.h"
#include "launcher/launch/choice.h"
#include "launcher/launch/environment.h"
#include "launcher/launch/survey.h"
#include "topology/layout/stack.h"

enum round { RECORDS, DESCRIPTIONS, CHOICE, VOTES, ROUNDS };

struct launch {
    const struct pt_request *request;
    struct pt_exchange *exchange;
    int timeout;
    FILE *log;
    struct pt_error fault; /* the first that this node knows of; it goes on to the vote even so */

    struct pt_node_survey survey;
    struct pt_blob *records, *outcomes; /* [local_tasks] */
    struct pt_blob *heard[ROUNDS];      /* [tasks] */
    struct pt_census census;
    struct pt_spec spec;
    struct pt_choice choice; /* on task 0, under `auto` */
    struct pt_step step;
};

void pt_say(FILE *log, struct pt_error *error)
{
    if (error->message[0])
        fprintf(log, "pentad: %s\n", error->message);
    fflush(log);
    error->message[0] = '\0';
}

static bool is_sound(const struct launch *launch)
{
    return launch->fault.status == PT_OK;
}

/* Sends the fault if there is one; else `mine`, which may be NULL. */
static int swap(struct launch *launch, enum round round, const struct pt_record *mine,
                struct pt_error *error)
{
    struct pt_exchange *exchange = launch->exchange;
    struct pt_blob blob = {0};
    launch->heard[round] = calloc((size_t)exchange->tasks, sizeof blob);
    if (!launch->heard[round])
        return pt_out_of_memory(error);
    if (is_sound(launch) ? mine && pt_record_encode(mine, NULL, &blob, error)
                         : pt_record_encode(&(struct pt_record){0}, &launch->fault, &blob, error))
        return -1;
    int result = exchange->gather(exchange, blob, launch->heard[round], launch->timeout, error);
    free(blob.data);
    return result;
}

static int swap_records(struct launch *launch, struct pt_blob mine, struct pt_error *error)
{
    struct pt_exchange *exchange = launch->exchange;
    struct pt_node_survey *survey = &launch->survey;
    struct pt_record task;
    struct pt_error own;
    /* Before the others' records, since those tasks may be starting still. */
    if (pt_record_read(mine, exchange->task, &task, &own) ||
        pt_survey_node(launch->request, exchange, &task, survey, &own))
        launch->fault = own;
    if (pt_exchange_collect(exchange, mine, launch->records, launch->timeout, error))
        return -1;
    if (is_sound(launch) &&
        pt_summarize(&survey->host, launch->records, exchange->peers, &survey->summary, &own))
        launch->fault = own;
    if (swap(launch, RECORDS, &survey->summary.record, error))
        return -1;
    if (pt_census_read(launch->heard[RECORDS], exchange->tasks, &survey->summary, &launch->census,
                       &own))
        launch->fault = own;
    return 0;
}

static int swap_descriptions(struct launch *launch, struct pt_error *error)
{
    struct pt_error own;
    if (swap(launch, DESCRIPTIONS, pt_census_owed(&launch->census), error))
        return -1;
    if (pt_census_complete(&launch->census, launch->heard[DESCRIPTIONS], &own))
        launch->fault = own;
    return 0;
}

static int choose(struct launch *launch, struct pt_error *error)
{
    struct pt_step step;
    const struct pt_request *request = launch->request;
    int status = pt_step_assemble(&request->spec, &launch->census, &step, error)
                     ? -1
                     : pt_choose(request, &launch->survey.model, &step, &launch->choice, error);
    pt_step_free(&step);
    return status;
}

static int share_choice(struct launch *launch, struct pt_error *error)
{
    bool chooses = launch->exchange->task == 0;
    struct pt_error own;
    struct pt_record chosen = {.fields[PT_FIELD_LAYOUT] = launch->choice.layout};
    if (chooses && is_sound(launch) && choose(launch, &own))
        launch->fault = own;
    if (swap(launch, CHOICE, chooses ? &chosen : NULL, error))
        return -1;
    if (pt_record_read(launch->heard[CHOICE][0], 0, &chosen, &own) ||
        pt_spec_parse(chosen.fields[PT_FIELD_LAYOUT], &launch->spec, &own))
        launch->fault = own;
    return 0;
}

/* Which rounds take place is read from the records, so that all nodes agree even on that. */
static int confer(struct launch *launch, struct pt_error *error)
{
    const struct pt_census *census = &launch->census;
    struct pt_spec first;
    struct pt_error unread;
    bool heard = is_sound(launch) && census->count > 0;
    bool unlike = heard && census->kinds > 1;
    bool automatic =
        heard && !pt_spec_parse(census->nodes[0].record.fields[PT_FIELD_LAYOUT], &first, &unread) &&
        first.automatic;
    char rounds = (char)(unlike + automatic + 1);
    struct pt_bytes told;
    if (pt_exchange_scatter(launch->exchange, &(struct pt_blob){&rounds, 1}, 1, &told,
                            launch->timeout, error) ||
        (unlike && swap_descriptions(launch, error)))
        return -1;
    return automatic ? share_choice(launch, error) : 0;
}

static int check_and_announce(struct launch *launch, struct pt_error *error)
{
    const struct pt_request *request = launch->request;
    const struct pt_forecast *forecast = request->spec.automatic ? &launch->choice.forecast : NULL;
    struct pt_placement *placement = &launch->step.placement;
    if (request->model &&
        (pt_model_check_degrees(&launch->survey.model, &placement->spec.degrees, error) ||
         pt_stack_check_model(&placement->spec, &launch->survey.model, error)))
        return -1;
    pt_check_limits(&launch->step);
    if (placement->spec.strict && pt_warnings_refuse(&placement->warnings, error))
        return -1;
    for (int i = 0; forecast && i < forecast->notes.count; i++)
        pt_warn(&placement->notes, "%s", forecast->notes.messages[i]);
    return pt_announce(&(struct pt_report){.placement = placement, .forecast = forecast},
                       request->report, launch->log, error);
}

/* The likeliest reason for one task and a layout that wants more. */
static int check_alone(struct pt_spec spec, struct pt_error *error)
{
    if (spec.per_node || getenv("SLURM_STEP_ID") || getenv("OMPI_COMM_WORLD_SIZE") ||
        !pt_spec_resolve(&spec, 1, error))
        return 0;
    return pt_refuse(error, "the layout needs several ranks, and this is the only one; add -n, or "
                            "start it under srun or mpirun");
}

static int write_reply(const struct launch *launch, int task, struct pt_blob *reply,
                       struct pt_error *error)
{
    struct pt_environment environment = {0};
    int result =
        pt_environment_build(&launch->step, task, launch->exchange->needed, &environment, error);
    FILE *stream = result ? NULL : open_memstream(&reply->data, &reply->size);
    if (stream)
        pt_environment_reply(&environment, stream);
    if (!result && (!stream || fclose(stream)))
        result = pt_out_of_memory(error);
    pt_environment_free(&environment);
    return result;
}

static int decide(struct launch *launch, struct pt_error *error)
{
    const struct pt_exchange *exchange = launch->exchange;
    launch->spec.other_program = !pt_find_worker(launch->request->command);
    if ((exchange->tasks == 1 && check_alone(launch->spec, error)) ||
        pt_step_place(&launch->spec, &launch->census, &launch->step, error))
        return -1;
    for (int task = 0; task < exchange->local_tasks; task++)
        if (write_reply(launch, task, &launch->outcomes[task], error))
            return -1;
    return exchange->task == 0 ? check_and_announce(launch, error) : 0;
}

/* Only a node that has failed says anything. Afterwards the fault is the step's. */
static int vote(struct launch *launch, struct pt_error *error)
{
    const struct pt_exchange *exchange = launch->exchange;
    struct pt_error own;
    if (is_sound(launch) && decide(launch, &own))
        launch->fault = own;
    if (exchange->task == 0)
        pt_say(launch->log, &launch->fault);
    if (swap(launch, VOTES, NULL, error))
        return -1;

    /* If task 0 failed, its message is empty by now. */
    struct pt_record unread;
    for (int task = 0; task < exchange->tasks; task++) {
        struct pt_blob cast = launch->heard[VOTES][task];
        if (cast.size && pt_record_read(cast, task, &unread, &launch->fault))
            break;
    }
    if (exchange->task == 0)
        pt_say(launch->log, &launch->fault);
    return 0;
}

static int hand_out(struct launch *launch, struct pt_blob *outcome, struct pt_error *error)
{
    struct pt_exchange *exchange = launch->exchange;
    char verdict[] = {PT_HANDOFF_REPORTED, (char)launch->fault.status};
    struct pt_blob refusal = {verdict, sizeof verdict};
    struct pt_bytes mine;
    if (pt_exchange_scatter(exchange, is_sound(launch) ? launch->outcomes : &refusal,
                            is_sound(launch) ? exchange->local_tasks : 1, &mine, launch->timeout,
                            error))
        return -1;
    return pt_blob_copy(mine, outcome, error);
}

static void free_launch(struct launch *launch)
{
    pt_step_free(&launch->step);
    pt_census_free(&launch->census);
    pt_node_survey_free(&launch->survey);
    pt_blobs_free(launch->records, launch->exchange->local_tasks);
    pt_blobs_free(launch->outcomes, launch->exchange->local_tasks);
    for (int round = 0; round < ROUNDS; round++)
        pt_blobs_free(launch->heard[round], launch->exchange->tasks);
}

int pt_lead(const struct pt_request *request, struct pt_exchange *exchange, struct pt_blob mine,
            FILE *log, struct pt_blob *outcome, struct pt_error *error)
{
    struct launch launch = {.request = request,
                            .exchange = exchange,
                            .timeout = pt_request_timeout(request),
                            .log = log,
                            .records = calloc((size_t)exchange->local_tasks, sizeof mine),
                            .outcomes = calloc((size_t)exchange->local_tasks, sizeof mine),
                            .spec = request->spec};
    launch.spec.timeout = launch.timeout;
    launch.survey.summary.leader = exchange->leader; /* even if it fails before it is made */
    bool failed = (!(launch.records && launch.outcomes) && pt_out_of_memory(error)) ||
                  swap_records(&launch, mine, error) || confer(&launch, error) ||
                  vote(&launch, error) || hand_out(&launch, outcome, error);
    free_launch(&launch);
    return failed ? -1 : 0;
}
