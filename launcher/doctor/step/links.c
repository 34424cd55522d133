/* The launcher links no CUDA or MPI, so each rank runs `pentad-train --measure-links`. */
#include "launcher/doctor/step/session.h"

#include <stdlib.h>
#include <string.h>

#include "common/installation.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "launcher/doctor/findings.h"
#include "launcher/doctor/step/link_rates.h"
#include "launcher/launch/endpoint.h"
#include "launcher/launch/step.h"
#include "launcher/launch/survey.h"
#include "launcher/process.h"

/*
 * The launch knew where the ranks are, but has left only their variables. So each leader finds out
 * again. Its location is the GPU behind each of its node's visible devices, and then its record.
 */
enum { GPU_LIST_SIZE = PT_MAX_GPUS };

static int encode(const struct pt_summary *summary, const struct pt_error *failure,
                  struct pt_blob *location, struct pt_error *error)
{
    struct pt_record described = failure ? (struct pt_record){0} : summary->record;
    struct pt_blob record;
    if (!failure)
        described.hardware = summary->description.hardware;
    if (pt_record_encode(&described, failure, &record, error))
        return -1;
    *location =
        (struct pt_blob){calloc(1, GPU_LIST_SIZE + record.size), GPU_LIST_SIZE + record.size};
    for (int i = 0; location->data && !failure && i < summary->devices.count; i++)
        location->data[i] = (char)summary->devices.devices[i].gpu;
    if (location->data)
        memcpy(location->data + GPU_LIST_SIZE, record.data, record.size);
    free(record.data);
    return location->data ? 0 : pt_out_of_memory(error);
}

/* Placed tasks see the same GPUs, so the leader's record stands for each of its node's. */
static int summarize(const struct pt_doctor_session *session, struct pt_blob *mine,
                     struct pt_node_survey *node, struct pt_error *error)
{
    static struct pt_survey task;
    const struct pt_exchange place = {
        .task = session->task, .tasks = session->tasks, .local_tasks = session->local_tasks};
    struct pt_blob *ours = calloc((size_t)place.local_tasks, sizeof *ours);
    int *peers = calloc((size_t)place.local_tasks, sizeof *peers);
    pt_survey_task(&session->request, &task);
    bool failed = (!(ours && peers) && pt_out_of_memory(error)) ||
                  pt_record_encode(&task.record, NULL, mine, error) ||
                  pt_survey_node(&session->request, &place, &task.record, node, error);
    for (int i = 0; !failed && i < place.local_tasks; i++) {
        ours[i] = *mine;
        peers[i] = place.task + i;
    }
    failed = failed || pt_summarize(&node->host, ours, peers, &node->summary, error);
    free(ours);
    free(peers);
    return failed ? -1 : 0;
}

static int write_location(const void *context)
{
    static struct pt_node_survey survey;
    static struct pt_blob mine; /* which that borrows */
    struct pt_error failure, error;
    struct pt_blob location;
    bool failed = summarize(context, &mine, &survey, &failure);
    if (encode(&survey.summary, failed ? &failure : NULL, &location, &error))
        return (int)error.status;
    fwrite(location.data, 1, location.size, stdout);
    free(location.data);
    return PT_OK;
}

/* On a node's first rank, writes the node's location, or its failure. The caller frees it. */
static int locate_node(const struct pt_doctor_session *session, struct pt_blob *location,
                       struct pt_error *error)
{
    *location = (struct pt_blob){0};
    if (!pt_session_leads_node(session))
        return 0;
    struct pt_subprocess child = {.function = write_location,
                                  .context = session,
                                  .stderr_mode = PT_STDERR_TEE,
                                  .timeout = session->timeout};
    struct pt_subprocess_result result;
    int status = pt_subprocess_call(&child, &result, error);
    *location = (struct pt_blob){result.output, result.size};
    if (status || result.exit_status == PT_OK)
        return status;
    free(location->data);
    *location = (struct pt_blob){0};
    struct pt_error failure;
    pt_error_set(&failure, PT_FAILED, "reading the hardware of %s %s", session->node,
                 result.ending);
    return encode(NULL, &failure, location, error);
}

/* The records are in rank order, so Slurm's numbering is the placement, but for the GPUs. */
static int promise_as_placed(const struct pt_step *step, const struct pt_blob *locations,
                             struct pt_link_rates *rates, struct pt_error *error)
{
    struct pt_placement placement;
    struct pt_device_types devices;
    if (pt_place_as_slurm(&step->placement, &placement, error))
        return -1;
    for (struct pt_placed_rank *rank = placement.ranks; rank < placement.ranks + rates->world;
         rank++) {
        const struct pt_placed_host *placed = &placement.placed[rank->host];
        const char *gpus = locations[placed->first_rank].data;
        if (rank->gpu >= 0)
            rank->gpu = (unsigned char)gpus[rank->local_rank % placed->gpu_count];
    }
    int status = pt_device_types_read(NULL, &devices, error);
    if (!status) {
        status = pt_link_rates_promise(rates, &placement, &devices, error);
        pt_device_types_free(&devices);
    }
    pt_placement_free(&placement);
    return status;
}

/* From what all ranks wrote, works out the promises. */
static int work_out_promises(const struct pt_spec *spec, const struct pt_blob *locations,
                             struct pt_link_rates *rates, struct pt_error *error)
{
    struct pt_spec lenient = *spec;
    lenient.strict = false;
    lenient.other_program = true;
    struct pt_step step = {0};
    static struct pt_summary first; /* the devices of which play no part here */
    struct pt_census census = {0};
    struct pt_blob *records = calloc(rates->world, sizeof *records);
    if (!records)
        return pt_out_of_memory(error);
    for (int rank = 0; rank < rates->world; rank++)
        if (locations[rank].size > GPU_LIST_SIZE)
            records[rank] = (struct pt_blob){locations[rank].data + GPU_LIST_SIZE,
                                             locations[rank].size - GPU_LIST_SIZE};
    bool failed = pt_census_read(records, rates->world, &first, &census, error) ||
                  pt_step_place(&lenient, &census, &step, error) ||
                  promise_as_placed(&step, locations, rates, error);
    pt_step_free(&step);
    pt_census_free(&census);
    free(records);
    return failed ? -1 : 0;
}

#define WORKER "pentad-train"

struct worker {
    char path[PATH_MAX];
    const char *backend;
    struct pt_endpoint endpoint; /* MASTER_PORT is the doctor's own. The port is "" for no run */
};

struct measurement {
    struct pt_doctor_session *session;
    struct worker worker;
    struct pt_subprocess_result result;
    struct pt_blob *records, *nodes; /* on task 0: each rank's */
};

/* The one beside this program comes first, since it is of the same release. */
static bool find_worker(char path[PATH_MAX])
{
    char own[PATH_MAX];
    struct pt_error unknown;
    if (!pt_own_path(own, &unknown)) {
        strrchr(own, '/')[1] = '\0';
        pt_append(own, sizeof own, WORKER);
        if (pt_find_program(own, NULL, path))
            return true;
    }
    return pt_find_program(WORKER, NULL, path);
}

static int become_worker(const void *context)
{
    const struct worker *worker = context;
    const char *const command[] = {worker->path,    "--measure-links",
                                   "--json",        worker->backend ? "--backend" : NULL,
                                   worker->backend, NULL};
    struct pt_error error;
    /* Else NCCL's log would share standard output with the report. */
    if (setenv("MASTER_PORT", worker->endpoint.port, 1) ||
        setenv("NCCL_DEBUG_FILE", "/dev/stderr", 0))
        return PT_FAILED;
    /* Or a worker that hangs would cancel the doctor's step. Unset, Open MPI would run alone. */
    if (getenv("SLURM_STEP_ID") && setenv("SLURM_STEP_ID", "", 1))
        return PT_FAILED;
    pt_exec((char *const *)command, &error);
    fprintf(stderr, WORKER ": %s\n", error.message);
    return (int)error.status;
}

/* Without a worker on every rank, the others would only wait. */
static int agree_to_run(struct measurement *m, struct pt_error *error)
{
    struct pt_doctor_session *session = m->session;
    struct pt_endpoint *endpoint = &m->worker.endpoint;
    struct pt_findings lack = {0};
    struct pt_node_reports lacking;
    bool installed = find_worker(m->worker.path);
    if (!installed)
        pt_findings_add(&lack,
                        pt_finding_of("link-rate", PT_UNCHECKED,
                                      "install it beside pentad, or put it on PATH",
                                      "no link was measured, because " WORKER " is not installed"));
    int status = pt_session_hand_in(session, installed ? NULL : &lack, &lacking, error);
    if (!status && session->task == 0 && !lacking.count)
        status = pt_endpoint_choose(NULL, true, session->request.ports, endpoint, error);
    pt_findings_free(&lack);
    pt_node_reports_free(&lacking);
    if (status || pt_session_announce(session, endpoint->port, sizeof endpoint->port, error))
        return -1;
    endpoint->port[sizeof endpoint->port - 1] = '\0';
    return 0;
}

static int locate_ranks(struct measurement *m, struct pt_error *error)
{
    struct pt_doctor_session *session = m->session;
    struct pt_blob record = {0}, node = {session->node, strlen(session->node) + 1};
    bool failed = locate_node(m->session, &record, error) ||
                  pt_session_collect(session, record, &m->records, error) ||
                  pt_session_collect(session, node, &m->nodes, error);
    free(record.data);
    return failed ? -1 : 0;
}

/*
 * One rank tells of a failure of the job, and the others end in silence. Their findings would add
 * nothing, unless no one tells. A refusal means that the step lacks what the backend needs.
 */
static void note_failure(const struct measurement *m, struct pt_findings *found)
{
    const struct pt_subprocess_result *result = &m->result;
    const char *said = strstr(result->errors, WORKER ": ");
    bool refused = result->exit_status == PT_BAD_INPUT && !m->worker.backend;
    if (result->late)
        pt_findings_add(
            found, pt_finding_of("link-rate", PT_FAULTY,
                                 "some rank or link hangs: see the nodes' other findings, and run "
                                 "the doctor on half of them; if they are only slow, raise "
                                 "--timeout",
                                 "the collectives %s", result->ending));
    else if (said && result->exit_status != PT_OK)
        pt_findings_add(found, pt_finding_of("link-rate", refused ? PT_UNCHECKED : PT_FAULTY,
                                             "do as it says; `" WORKER
                                             " --measure-links` repeats this alone",
                                             "%.*s", (int)strcspn(said, "\n"), said));
    else if (result->exit_status < 0)
        pt_findings_add(found,
                        pt_finding_of("link-rate", PT_FAULTY,
                                      "look for the cause on standard error, and in `dmesg` there",
                                      WORKER " %s", result->ending));
}

static int compare(struct measurement *m, struct pt_link_rates *rates, struct pt_error *error)
{
    struct pt_findings *findings = m->session->findings;
    struct pt_error failure;
    if (work_out_promises(&m->session->request.spec, m->records, rates, &failure))
        pt_findings_add(findings, pt_finding_of("link-promise", PT_UNCHECKED, "",
                                                "the topology is unknown: %s", failure.message));
    const char **nodes = calloc(rates->world, sizeof *nodes);
    if (!nodes)
        return pt_out_of_memory(error);
    for (int rank = 0; rank < rates->world; rank++) {
        m->nodes[rank].data[m->nodes[rank].size] = '\0';
        nodes[rank] = m->nodes[rank].data;
    }
    pt_link_rates_compare(rates, nodes, findings);
    free(nodes);
    return 0;
}

static int conclude(struct measurement *m, bool explained, struct pt_error *error)
{
    struct pt_link_rates rates;
    struct pt_error failure;
    int status = 0;
    struct pt_blob output = {m->result.output, m->result.size};
    if (!pt_link_rates_read(output, m->session->tasks, &rates, &failure))
        status = compare(m, &rates, error);
    else if (!explained)
        pt_findings_add(
            m->session->findings,
            pt_finding_of("link-rate", PT_FAULTY,
                          "see standard error, and check that it is of the same release as pentad",
                          "%s: it %s", failure.message, m->result.ending));
    pt_link_rates_free(&rates);
    return status;
}

/* A late worker is spared: under PMIx, Slurm would take its death for the step's. */
static int measure(struct measurement *m, struct pt_error *error)
{
    struct pt_doctor_session *session = m->session;
    struct pt_subprocess child = {.function = become_worker,
                                  .context = &m->worker,
                                  .stderr_mode = PT_STDERR_TEE,
                                  .timeout = session->timeout,
                                  .spared = true};
    if (locate_ranks(m, error) || pt_subprocess_call(&child, &m->result, error))
        return -1;
    struct pt_findings found = {0};
    struct pt_node_reports failures;
    note_failure(m, &found);
    int status = pt_session_hand_in(session, found.finding_count ? &found : NULL, &failures, error);
    if (!status && session->task == 0)
        status = conclude(m, failures.count > 0, error);
    pt_findings_free(&found);
    pt_node_reports_free(&failures);
    return status;
}

int pt_survey_links(struct pt_doctor_session *session, struct pt_error *error)
{
    struct measurement m = {session, .worker.backend = session->options->backend};
    int status = agree_to_run(&m, error);
    if (!status && m.worker.endpoint.port[0])
        status = measure(&m, error);
    free(m.result.output);
    pt_blobs_free(m.records, session->tasks);
    pt_blobs_free(m.nodes, session->tasks);
    return status;
}
