/* The launcher links no CUDA or MPI, so each rank runs `pentad-train --measure-links` as a child.
 */
#include <stdlib.h>
#include <string.h>

#include "common/installation.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "launcher/doctor/step/chart.h"
#include "launcher/doctor/step/naming.h"
#include "launcher/launch/endpoint.h"
#include "launcher/process.h"

#define WORKER "pentad-train"

struct worker {
    char path[PATH_MAX];
    const char *backend;
    struct pt_endpoint endpoint; /* MASTER_PORT is the doctor's own. The port is "" for no run */
};

struct measurement {
    struct pt_consultation *consultation;
    struct worker worker;
    struct pt_subprocess_result result;
    struct pt_blob *records, *nodes; /* on task 0: each rank's */
};

static void add(struct pt_findings *findings, struct pt_finding finding)
{
    pt_findings_add(findings, &finding);
}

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
    struct pt_consultation *consultation = m->consultation;
    struct pt_endpoint *endpoint = &m->worker.endpoint;
    struct pt_findings lack = {0};
    struct pt_node_reports lacking;
    bool installed = find_worker(m->worker.path);
    if (!installed)
        add(&lack,
            pt_finding_of("link-rate", PT_UNCHECKED, "install it beside pentad, or put it on PATH",
                          "no link was measured, because " WORKER " is not installed"));
    int status = pt_hand_in(consultation, installed ? NULL : &lack, &lacking, error);
    if (!status && consultation->circle.task == 0 && !lacking.count)
        status = pt_endpoint_choose(NULL, true, consultation->request.ports, endpoint, error);
    pt_findings_free(&lack);
    pt_node_reports_free(&lacking);
    if (status ||
        pt_circle_announce(&consultation->circle, endpoint->port, sizeof endpoint->port, error))
        return -1;
    endpoint->port[sizeof endpoint->port - 1] = '\0';
    return 0;
}

static int locate_ranks(struct measurement *m, struct pt_error *error)
{
    struct pt_circle *circle = &m->consultation->circle;
    struct pt_blob record = {0}, node = {circle->node, strlen(circle->node) + 1};
    bool failed = pt_chart_describe(m->consultation, &record, error) ||
                  pt_circle_collect(circle, record, &m->records, error) ||
                  pt_circle_collect(circle, node, &m->nodes, error);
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
        add(found, pt_finding_of("link-rate", PT_FAULTY,
                                 "some rank or link hangs: see the nodes' other findings, and run "
                                 "the doctor on half of them; if they are only slow, raise "
                                 "--timeout",
                                 "the collectives %s", result->ending));
    else if (said && result->exit_status != PT_OK)
        add(found, pt_finding_of("link-rate", refused ? PT_UNCHECKED : PT_FAULTY,
                                 "do as it says; `" WORKER " --measure-links` repeats this alone",
                                 "%.*s", (int)strcspn(said, "\n"), said));
    else if (result->exit_status < 0)
        add(found, pt_finding_of("link-rate", PT_FAULTY,
                                 "look for the cause on standard error, and in `dmesg` there",
                                 WORKER " %s", result->ending));
}

static int judge(struct measurement *m, struct pt_link_rates *rates, struct pt_error *error)
{
    struct pt_findings *findings = m->consultation->findings;
    struct pt_error failure;
    if (pt_chart_promise(&m->consultation->request.spec, m->records, rates, &failure))
        add(findings, pt_finding_of("link-promise", PT_UNCHECKED, "", "the topology is unknown: %s",
                                    failure.message));
    const char **nodes = calloc(rates->world, sizeof *nodes);
    if (!nodes)
        return pt_out_of_memory(error);
    for (int rank = 0; rank < rates->world; rank++) {
        m->nodes[rank].data[m->nodes[rank].size] = '\0';
        nodes[rank] = m->nodes[rank].data;
    }
    pt_link_rates_judge(rates, nodes, findings);
    free(nodes);
    return 0;
}

static int conclude(struct measurement *m, bool explained, struct pt_error *error)
{
    struct pt_link_rates rates;
    struct pt_error failure;
    int status = 0;
    struct pt_blob output = {m->result.output, m->result.size};
    if (!pt_link_rates_read(output, m->consultation->circle.tasks, &rates, &failure))
        status = judge(m, &rates, error);
    else if (!explained)
        add(m->consultation->findings,
            pt_finding_of("link-rate", PT_FAULTY,
                          "see standard error, and check that it is of the same release as pentad",
                          "%s: it %s", failure.message, m->result.ending));
    pt_link_rates_free(&rates);
    return status;
}

/* A late worker is spared: under PMIx, Slurm would take its death for the step's. */
static int measure(struct measurement *m, struct pt_error *error)
{
    struct pt_consultation *consultation = m->consultation;
    struct pt_subprocess child = {.function = become_worker,
                                  .context = &m->worker,
                                  .stderr_mode = PT_STDERR_TEE,
                                  .timeout = consultation->timeout,
                                  .spared = true};
    if (locate_ranks(m, error) || pt_subprocess_call(&child, &m->result, error))
        return -1;
    struct pt_findings found = {0};
    struct pt_node_reports failures;
    note_failure(m, &found);
    int status = pt_hand_in(consultation, found.finding_count ? &found : NULL, &failures, error);
    if (!status && consultation->circle.task == 0)
        status = conclude(m, failures.count > 0, error);
    pt_findings_free(&found);
    pt_node_reports_free(&failures);
    return status;
}

int pt_survey_links(struct pt_consultation *consultation, struct pt_error *error)
{
    struct measurement m = {consultation, .worker.backend = consultation->options->backend};
    int status = agree_to_run(&m, error);
    if (!status && m.worker.endpoint.port[0])
        status = measure(&m, error);
    free(m.result.output);
    pt_circle_free_blobs(&consultation->circle, m.records);
    pt_circle_free_blobs(&consultation->circle, m.nodes);
    return status;
}
