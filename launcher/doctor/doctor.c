/* `pentad doctor`: whether a node, or every node of a step, is fit to run jobs. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/json.h"
#include "common/options.h"
#include "common/subprocess.h"
#include "common/table.h"
#include "common/text.h"
#include "launcher/commands.h"
#include "launcher/doctor/check.h"
#include "launcher/doctor/findings.h"
#include "launcher/doctor/slurm/setup.h"
#include "launcher/doctor/step/compare.h"
#include "launcher/doctor/step/session.h"
#include "launcher/launch/launch.h"
#include "launcher/launch/request.h"
#include "launcher/render/output.h"

/* The findings, for people and for programs. */

enum { LINE_WIDTH = 100, VERDICT_WIDTH = 9, SUMMARY_SIZE = 200 };

static const struct {
    const char *key, *mark;
} verdicts[] = {
    [PT_SOUND] = {"sound", "ok"},
    [PT_UNCHECKED] = {"unchecked", "skipped"},
    [PT_DOUBTFUL] = {"doubtful", "DOUBT"},
    [PT_FAULTY] = {"faulty", "FAULT"},
};

static int count_with(const struct pt_findings *findings, enum pt_verdict verdict)
{
    int count = 0;
    for (int i = 0; i < findings->finding_count; i++)
        count += findings->findings[i].verdict == verdict;
    return count;
}

static bool is_first_of_its_check(const struct pt_findings *findings, const struct pt_finding *one)
{
    for (const struct pt_finding *other = findings->findings; other < one; other++)
        if (other->verdict == one->verdict && !strcmp(other->check, one->check))
            return false;
    return true;
}

/* Writes "2 faults (rdma-port, nvlink)". */
static void append_count(const struct pt_findings *findings, enum pt_verdict verdict,
                         const char *noun, char text[SUMMARY_SIZE])
{
    int count = count_with(findings, verdict), named = 0;
    if (!count)
        return;
    pt_append(text, SUMMARY_SIZE, "%s%d %s%s (", *text ? ", " : "", count, noun,
              count == 1 ? "" : "s");
    for (int i = 0; i < findings->finding_count; i++) {
        const struct pt_finding *finding = &findings->findings[i];
        if (finding->verdict == verdict && is_first_of_its_check(findings, finding))
            pt_append(text, SUMMARY_SIZE, "%s%s", named++ ? ", " : "", finding->check);
    }
    pt_append(text, SUMMARY_SIZE, ")");
}

/* One line that names the gravest findings, short enough to be the reason for draining a node. */
static const char *summarise(const struct pt_findings *findings, char text[SUMMARY_SIZE])
{
    enum pt_verdict worst = pt_findings_worst(findings);
    text[0] = '\0';
    if (worst < PT_DOUBTFUL) {
        pt_append(text, SUMMARY_SIZE, "healthy: %d ok, %d skipped", count_with(findings, PT_SOUND),
                  count_with(findings, PT_UNCHECKED));
        return text;
    }
    append_count(findings, PT_FAULTY, "fault", text);
    append_count(findings, PT_DOUBTFUL, "doubt", text);
    const struct pt_finding *first = findings->findings;
    while (first->verdict != worst)
        first++;
    pt_append(text, SUMMARY_SIZE, ": %s%s%s", first->nodes, *first->nodes ? ": " : "",
              first->message);
    if (strlen(text) == SUMMARY_SIZE - 1)
        memcpy(text + SUMMARY_SIZE - sizeof "...", "...", sizeof "...");
    return pt_make_plain(text); /* the cut may have split a character */
}

/* Goes on from column `indent`. A command between backquotes stays on one line, to be copied. */
static void print_wrapped(FILE *out, int indent, const char *text)
{
    int column = indent;
    while (*text) {
        int length = 0;
        for (bool quoted = false; text[length] && (quoted || text[length] != ' '); length++)
            quoted ^= text[length] == '`';
        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length + strspn(text + length, " ");
    }
    fputc('\n', out);
}

static void print_finding(FILE *out, const struct pt_finding *finding, int check_width)
{
    char text[sizeof finding->nodes + sizeof finding->message + 2];
    snprintf(text, sizeof text, "%s%s%s", finding->nodes, *finding->nodes ? ": " : "",
             finding->message);
    int indent = fprintf(out, "%-*s%-*s  ", VERDICT_WIDTH, verdicts[finding->verdict].mark,
                         check_width, finding->check);
    print_wrapped(out, indent, text);
    if (*finding->fix)
        print_wrapped(out, fprintf(out, "%*sfix: ", indent, ""), finding->fix);
}

static void add_rate_cell(struct pt_table *table, double bytes_per_second)
{
    pt_table_cell(table, "%s", bytes_per_second > 0 ? pt_figure(bytes_per_second / 1e9).text : "");
}

static void print_rates(FILE *out, const struct pt_findings *findings)
{
    struct pt_table table = {0};
    pt_table_row(&table, "GB/s|median|lowest|promised|lowest/promised|lowest on|measured with");
    for (int i = 0; i < findings->rate_count; i++) {
        const struct pt_rate *rate = &findings->rates[i];
        pt_table_cell(&table, "%s", rate->subject);
        add_rate_cell(&table, rate->median);
        add_rate_cell(&table, rate->low);
        add_rate_cell(&table, rate->promised);
        if (rate->promised > 0)
            pt_table_cell(&table, "%.0f%%", 100 * rate->low / rate->promised);
        else
            pt_table_cell(&table, "%s", "");
        pt_table_row(&table, "%s|%s", rate->slowest, rate->method);
    }
    fputc('\n', out);
    pt_table_print(&table, out);
}

/* Every finding with its fix, the rates, and last the summary. */
static void print_text(FILE *out, const struct pt_findings *findings)
{
    int64_t width = 0;
    for (int i = 0; i < findings->finding_count; i++)
        width = pt_max(width, (int64_t)strlen(findings->findings[i].check));
    /* The gravest come last, where the eye is when the command ends. */
    for (enum pt_verdict verdict = PT_SOUND; verdict <= PT_FAULTY; verdict++)
        for (int i = 0; i < findings->finding_count; i++)
            if (findings->findings[i].verdict == verdict)
                print_finding(out, &findings->findings[i], (int)width);
    if (findings->rate_count)
        print_rates(out, findings);
    fprintf(out, "\n%s\n", summarise(findings, (char[SUMMARY_SIZE]){0}));
}

static json_t *text_json(const char *text)
{
    return pt_json_text(*text ? text : NULL);
}

static json_t *finding_json(const struct pt_finding *finding)
{
    return json_pack("{so ss so so so}", "check", text_json(finding->check), "verdict",
                     verdicts[finding->verdict].key, "nodes", text_json(finding->nodes), "message",
                     text_json(finding->message), "fix", text_json(finding->fix));
}

static json_t *fact_json(const struct pt_fact *fact)
{
    return json_pack("{so so}", "name", text_json(fact->name), "value", text_json(fact->value));
}

static json_t *rate_json(const struct pt_rate *rate)
{
    return json_pack("{so so so so so so}", "subject", text_json(rate->subject), "method",
                     text_json(rate->method), "median_bytes_per_second",
                     pt_json_positive(rate->median), "low_bytes_per_second",
                     pt_json_positive(rate->low), "promised_bytes_per_second",
                     pt_json_positive(rate->promised), "slowest", text_json(rate->slowest));
}

static int print_json(FILE *out, const struct pt_findings *findings, struct pt_error *error)
{
    json_t *list = json_array(), *facts = json_array(), *rates = json_array();
    for (int i = 0; i < findings->finding_count; i++)
        list = pt_json_append(list, finding_json(&findings->findings[i]));
    for (int i = 0; i < findings->fact_count; i++)
        facts = pt_json_append(facts, fact_json(&findings->facts[i]));
    for (int i = 0; i < findings->rate_count; i++)
        rates = pt_json_append(rates, rate_json(&findings->rates[i]));

    char summary[SUMMARY_SIZE];
    enum pt_verdict worst = pt_findings_worst(findings);
    json_t *root = json_pack("{si ss so so so so}", "format", 1, "verdict",
                             verdicts[worst == PT_UNCHECKED ? PT_SOUND : worst].key, "summary",
                             text_json(summarise(findings, summary)), "findings", list, "facts",
                             facts, "rates", rates);
    return pt_json_print(out, root, JSON_INDENT(2), error);
}

enum {
    GRACE_SECONDS = 5, /* for a node to give up on its work, before the others give up on it */
    SPEAKING_SECONDS = 2,
};

#define AT(member) PT_OPTION_AT(struct pt_doctor_options, member)

static const struct pt_option option_table[] = {
    {"--json", NULL, "write JSON", AT(json)},
    {"--summary", NULL, "write one line only, fit to be the reason for draining a node",
     AT(summary)},
    {"--strict", NULL, "let doubts count as faults in the exit status", AT(strict)},
    {"--timeout", "SECONDS", "give up on what has not answered by then", AT(timeout), .low = 1,
     .high = INT_MAX, .expects = "a number of seconds, such as 60"},
    {"--skip", "CHECKS", "leave out these checks, with commas between, or all of 'slurm' or 'node'",
     AT(skip)},
    {"--unused", "DEVICES", "pass over these RDMA devices, which are meant to be down", AT(unused)},
    {"--root", "DIR", "read /sys and /proc, and seek slurm.conf, in DIR; %n is the node's name",
     AT(root)},
    {"--layout", "SPEC", "measure the groups of this layout", AT(layout)},
    {"--model", "PATH", "a config.json or its directory, for a layout that needs one", AT(model)},
    {"--backend", "NAME", "measure with this backend's collectives", AT(backend)},
    {"--folder", "DIR", "measure how fast DIR is written and read", AT(directory)},
};

static const struct pt_syntax syntax = {
    "Usage: pentad doctor [OPTION]...\n"
    "Checks that this node is fit to run jobs, and says how to mend what is not. Under srun it\n"
    "checks every node of the step, compares them, and measures the links between them.\n",
    "Exit status: 0 nothing is faulty, 1 something is, 2 wrong usage.\n", option_table,
    .count = PT_COUNT(option_table)};

/* Each ends in a NUL. In a child, since Slurm's files are often on a server. */
static int write_settings(const void *unused)
{
    (void)unused;
    struct pt_error error;
    const struct pt_slurm *slurm = pt_slurm_read(&(struct pt_check){.root = ""}, &error);
    if (!slurm || !slurm->ours || slurm->wrong_arguments.message[0])
        return PT_FAILED;
    const struct pt_site *site = &slurm->site;
    const char *const settings[] = {site->node, site->fabric, site->interface, site->ports};
    for (int i = 0; i < PT_COUNT(settings); i++)
        printf("%s%c", settings[i] ? settings[i] : "", '\0');
    return PT_OK;
}

/*
 * The plugin gives the site's settings to its launcher, but to no task. So the node, the fabric,
 * the interface and the ports come from PENTAD_SITE_*, or else from plugstack.conf. What is wrong
 * with that file is for the node's checks to tell. The request points into `*texts`, which the
 * caller frees, even after a failure.
 */
static int take_site(struct pt_request *request, int timeout, char **texts, struct pt_error *error)
{
    const char *ports = NULL;
    const char **const settings[] = {&request->node, &request->fabric, &request->interface, &ports};
    pt_take_site_defaults(request, &ports);

    struct pt_subprocess_result result;
    struct pt_subprocess child = {
        .function = write_settings, .stderr_mode = PT_STDERR_TEE, .timeout = timeout};
    int status = pt_subprocess_call(&child, &result, error);
    const char *text = *texts = result.output;
    if (status)
        return -1;
    for (int i = 0; result.exit_status == PT_OK && i < PT_COUNT(settings); i++) {
        if (*text && !*settings[i])
            *settings[i] = text;
        text += strlen(text) + 1;
    }
    return ports ? pt_ports_parse(ports, &request->ports, error) : 0;
}

/* Whether srun, mpirun or `pentad run` started this process as a task. */
static bool in_step(void)
{
    return pt_session_is_placed() || getenv("SLURM_STEP_NUM_TASKS") ||
           getenv("OMPI_COMM_WORLD_SIZE");
}

/*
 * Before a task fails. --kill-on-bad-exit then ends them all, and srun drops whatever output is
 * still on its way, even the failing task's own.
 */
static void let_first_speak(void)
{
    fflush(stdout);
    if (in_step())
        sleep(SPEAKING_SECONDS);
}

/* For a mistake that every task has: empties the message on all but the first. Returns -1. */
static int tell_once(struct pt_error *error)
{
    const char *task = getenv("OMPI_COMM_WORLD_RANK");
    if (!task && getenv("SLURM_STEP_NUM_TASKS"))
        task = getenv("SLURM_PROCID");
    if (task && strcmp(task, "0") != 0) {
        error->message[0] = '\0';
        let_first_speak();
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
    if (options->directory && !*options->directory)
        return pt_refuse(error, "--folder needs a path");
    if (pt_spec_parse(options->layout ? options->layout : "off", &request->spec, error))
        return -1;
    if (pt_session_is_placed())
        return check_placed(options, &request->spec, error);
    if (request->spec.off && (options->model || options->backend))
        return pt_refuse(error, "%s is for measuring a layout's groups; add --layout SPEC",
                         options->model ? "--model" : "--backend");
    if (!request->spec.off && !in_step())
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
    if (!pt_session_is_placed() && !request->spec.off) {
        struct pt_request launch = *request;
        launch.model = options->model;
        if (pt_launch_in_place(&launch, NULL, error))
            return -1;
    }
    return pt_session_is_placed() ? pt_spec_parse(getenv("PENTAD_LAYOUT"), &request->spec, error)
                                  : 0;
}

static int survey_nodes(struct pt_doctor_session *session, struct pt_error *error)
{
    bool leads = pt_session_leads_node(session);
    struct pt_findings found = {0};
    struct pt_node_reports reports;
    if (leads)
        pt_doctor_run_checks(session->options, &found);
    int status = pt_session_hand_in(session, leads ? &found : NULL, &reports, error);
    if (!status)
        pt_compare_facts(&reports, session->findings);
    pt_findings_free(&found);
    pt_node_reports_free(&reports);
    return status;
}

static int survey_links(struct pt_doctor_session *session, struct pt_error *error)
{
    const struct pt_spec *spec = &session->request.spec;
    if (!spec->off && !spec->per_node && session->tasks > 1)
        return pt_survey_links(session, error);
    struct pt_finding finding =
        pt_finding_of("link-rate", PT_UNCHECKED,
                      "start one task for each GPU, and give srun --parallel-layout=SPEC",
                      "no link was measured, because the step has %s",
                      spec->off        ? "no layout"
                      : spec->per_node ? "a per-node layout"
                                       : "one rank");
    if (session->task == 0 && in_step())
        pt_findings_add(session->findings, finding);
    return 0;
}

static int share_verdict(struct pt_doctor_session *session, struct pt_error *error)
{
    struct pt_findings *findings = session->findings;
    unsigned char worst = findings->incomplete ? PT_FAULTY : pt_findings_worst(findings);
    if (pt_session_announce(session, &worst, sizeof worst, error))
        return -1;
    struct pt_finding finding = pt_finding_of("step", pt_min(worst, PT_FAULTY),
                                              "see the first task's output", "the step's verdict");
    if (session->task != 0)
        pt_findings_add(findings, finding);
    return 0;
}

static int survey_step(struct pt_doctor_session *session, struct pt_error *error)
{
    const struct pt_doctor_options *options = session->options;
    if (take_place(options, &session->request, error) || pt_session_open(session, in_step(), error))
        return -1;
    if (survey_nodes(session, error) ||
        (options->directory && pt_survey_directory(session, error)) ||
        survey_links(session, error) || share_verdict(session, error)) {
        pt_session_abort(session, error);
        return -1;
    }
    return pt_session_close(session, error);
}

static int print(const struct pt_doctor_options *options, const struct pt_findings *findings,
                 struct pt_error *error)
{
    if (options->summary)
        puts(summarise(findings, (char[SUMMARY_SIZE]){0}));
    else if (options->json)
        return print_json(stdout, findings, error);
    else
        print_text(stdout, findings);
    if (fflush(stdout) || ferror(stdout))
        return pt_fail(error, "cannot write the report: %s", strerror(errno));
    return 0;
}

/* Task 0 has all findings; the others have one, with the worst verdict among those. */
static int conclude(const struct pt_doctor_session *session, struct pt_error *error)
{
    if (session->findings->incomplete)
        return pt_out_of_memory(error);
    if (session->task == 0 && print(session->options, session->findings, error))
        return -1;
    if (pt_findings_worst(session->findings) < (session->options->strict ? PT_DOUBTFUL : PT_FAULTY))
        return PT_OK;
    let_first_speak();
    return PT_FAILED;
}

static int diagnose(const struct pt_doctor_options *options, struct pt_error *error)
{
    static char *const command[] = {"pentad", "doctor", NULL};
    int timeout =
        options->timeout ? (int)pt_min(options->timeout, INT_MAX / 4) : PT_DEFAULT_TIMEOUT;
    struct pt_findings findings = {0};
    struct pt_doctor_session session = {
        .options = options,
        .request = {.timeout = timeout + GRACE_SECONDS, .command = command},
        .timeout = timeout,
        .findings = &findings};
    if (read_request(options, &session.request, error))
        return tell_once(error);
    char *site = NULL;
    bool failed = (in_step() && take_site(&session.request, timeout, &site, error)) ||
                  survey_step(&session, error);
    int status = failed ? -1 : conclude(&session, error);
    free(site);
    pt_findings_free(&findings);
    return status;
}

int pt_command_doctor(int argc, char **argv, struct pt_error *error)
{
    struct pt_doctor_options options = {0};
    if (pt_parse_options(&syntax, argc, argv, &options, NULL, error))
        return error->status == PT_OK ? -1 : tell_once(error);
    if (options.summary && options.json) {
        (void)pt_refuse(error, "--summary and --json exclude each other; the JSON has a summary");
        return tell_once(error);
    }
    return pt_doctor_validate(&options, error) ? -1 : diagnose(&options, error);
}
