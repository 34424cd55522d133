#include "launcher/doctor/step/step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "launcher/doctor/step/compare.h"
#include "launcher/doctor/step/naming.h"
#include "launcher/doctor/step/round.h"
#include "launcher/doctor/step/site.h"
#include "launcher/launch/launch.h"

enum {
    GRACE_SECONDS = 5, /* for a node to give up on its work, before the others give up on it */
    SPEAKING_SECONDS = 2,
};

bool pt_doctor_in_step(void)
{
    return pt_circle_is_placed() || getenv("SLURM_STEP_NUM_TASKS") ||
           getenv("OMPI_COMM_WORLD_SIZE");
}

void pt_doctor_let_first_speak(void)
{
    fflush(stdout);
    if (pt_doctor_in_step())
        sleep(SPEAKING_SECONDS);
}

int pt_doctor_tell_once(struct pt_error *error)
{
    const char *task = getenv("OMPI_COMM_WORLD_RANK");
    if (!task && getenv("SLURM_STEP_NUM_TASKS"))
        task = getenv("SLURM_PROCID");
    if (task && strcmp(task, "0") != 0) {
        error->message[0] = '\0';
        pt_doctor_let_first_speak();
    }
    return -1;
}

static int check_placed(const struct pt_doctor_options *options, const struct pt_spec *asked,
                        struct pt_error *error)
{
    struct pt_spec placed, fitted = *asked;
    if (options->model)
        return pt_refuse(error, "the tasks are placed already, so --model comes too late; give it "
                                "with the layout, as in --parallel-layout-model=PATH");
    if (!options->layout || pt_spec_parse(getenv("PENTAD_LAYOUT"), &placed, error))
        return options->layout ? -1 : 0;
    if (asked->automatic || pt_spec_resolve(&fitted, placed.world, error) ||
        memcmp(&fitted.degrees, &placed.degrees, sizeof placed.degrees) != 0 ||
        memcmp(fitted.order, placed.order, sizeof placed.order) != 0)
        return pt_refuse(error,
                         "--layout %s is not the layout that the tasks were placed for, %s; leave "
                         "one out, or give srun --parallel-layout=off",
                         options->layout, getenv("PENTAD_LAYOUT"));
    return 0;
}

static int read_request(const struct pt_doctor_options *options, struct pt_request *request,
                        struct pt_error *error)
{
    if (options->folder && !*options->folder)
        return pt_refuse(error, "--folder needs a path");
    if (pt_spec_parse(options->layout ? options->layout : "off", &request->spec, error))
        return -1;
    if (pt_circle_is_placed())
        return check_placed(options, &request->spec, error);
    if (request->spec.off && (options->model || options->backend))
        return pt_refuse(error, "%s is for measuring a layout's groups; add --layout SPEC",
                         options->model ? "--model" : "--backend");
    if (!request->spec.off && !pt_doctor_in_step())
        return pt_refuse(error,
                         "--layout measures the links between a step's tasks, one for each GPU; "
                         "start the doctor under srun, or here as `pentad run -n N --layout %s -- "
                         "pentad doctor`",
                         options->layout);
    if (request->spec.automatic && !options->model)
        return pt_refuse(error, "auto needs a model to plan for; add --model config.json");
    return 0;
}

/* As `pentad run` would. Afterwards the request has the step's layout, or `off`. */
static int take_place(const struct pt_doctor_options *options, struct pt_request *request,
                      struct pt_error *error)
{
    if (!pt_circle_is_placed() && !request->spec.off) {
        struct pt_request launch = *request;
        struct pt_environment environment;
        launch.model = options->model;
        int status = pt_launch(&launch, NULL, stderr, &environment, error);
        if (!status)
            status = pt_environment_apply(&environment, error);
        pt_environment_free(&environment);
        if (status)
            return -1;
    }
    return pt_circle_is_placed() ? pt_spec_parse(getenv("PENTAD_LAYOUT"), &request->spec, error)
                                 : 0;
}

static int survey_nodes(struct pt_consultation *consultation, struct pt_error *error)
{
    bool leads = pt_leads_node(consultation);
    struct pt_findings found = {0};
    struct pt_node_reports reports;
    if (leads)
        pt_doctor_examine(consultation->options, &found);
    int status = pt_hand_in(consultation, leads ? &found : NULL, &reports, error);
    if (!status)
        pt_compare_facts(&reports, consultation->findings);
    pt_findings_free(&found);
    pt_node_reports_free(&reports);
    return status;
}

static int survey_links(struct pt_consultation *consultation, struct pt_error *error)
{
    const struct pt_spec *spec = &consultation->request.spec;
    if (!spec->off && !spec->per_node && consultation->circle.tasks > 1)
        return pt_survey_links(consultation, error);
    struct pt_finding finding =
        pt_finding_of("link-rate", PT_UNCHECKED,
                      "start one task for each GPU, and give srun --parallel-layout=SPEC",
                      "no link was measured, because the step has %s",
                      spec->off        ? "no layout"
                      : spec->per_node ? "a per-node layout"
                                       : "one rank");
    if (consultation->circle.task == 0 && pt_doctor_in_step())
        pt_findings_add(consultation->findings, &finding);
    return 0;
}

static int share_verdict(struct pt_consultation *consultation, struct pt_error *error)
{
    struct pt_findings *findings = consultation->findings;
    unsigned char worst = findings->incomplete ? PT_FAULTY : pt_findings_worst(findings);
    if (pt_circle_announce(&consultation->circle, &worst, sizeof worst, error))
        return -1;
    struct pt_finding finding = pt_finding_of("step", pt_min(worst, PT_FAULTY),
                                              "see the first task's output", "the step's verdict");
    if (consultation->circle.task != 0)
        pt_findings_add(findings, &finding);
    return 0;
}

static int consult(struct pt_consultation *consultation, struct pt_error *error)
{
    const struct pt_doctor_options *options = consultation->options;
    struct pt_circle *circle = &consultation->circle;
    if (take_place(options, &consultation->request, error) ||
        pt_circle_open(&consultation->request, pt_doctor_in_step(), circle, error))
        return -1;
    if (survey_nodes(consultation, error) ||
        (options->folder && pt_survey_folder(consultation, error)) ||
        survey_links(consultation, error) || share_verdict(consultation, error)) {
        pt_circle_abort(circle, error);
        return -1;
    }
    return pt_circle_close(circle, error);
}

int pt_doctor_survey(const struct pt_doctor_options *options, struct pt_findings *findings,
                     bool *speaks, struct pt_error *error)
{
    static char *const command[] = {"pentad", "doctor", NULL};
    int timeout =
        options->timeout ? (int)pt_min(options->timeout, INT_MAX / 4) : PT_DEFAULT_TIMEOUT;
    struct pt_consultation consultation = {
        .options = options,
        .request = {.timeout = timeout + GRACE_SECONDS, .command = command},
        .timeout = timeout,
        .findings = findings};
    *speaks = false;
    if (read_request(options, &consultation.request, error))
        return pt_doctor_tell_once(error);
    char *site = NULL;
    bool failed =
        (pt_doctor_in_step() && pt_take_site(&consultation.request, timeout, &site, error)) ||
        consult(&consultation, error);
    free(site);
    if (failed)
        return -1;
    *speaks = consultation.circle.task == 0;
    return 0;
}
