/* `pentad report`: what became of training runs, from their metrics. */
#include <stdlib.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "common/options.h"
#include "common/text.h"
#include "launcher/commands.h"
#include "launcher/render/output.h"
#include "launcher/report/digest.h"

extern const unsigned char pt_run_html[], pt_run_css[], pt_heat_js[], pt_run_js[];

enum { MOST_RUNS = 10 }; /* the page has a colour for each */

struct report_options {
    const char *metrics[MOST_RUNS], *html;
    int runs;
    bool json;
};

#define AT(member) PT_OPTION_AT(struct report_options, member)

static const char usage[] =
    "Usage: pentad report METRICS... [--html FILE] [--json]\n"
    "Sums up a training run, finished or not, from what pentad-train --metrics wrote.\n"
    "Given several files, it compares their runs.\n";

static const struct pt_option table[] = {
    {"--html", "FILE", "write one page of charts, which needs no other file and no network",
     AT(html)},
    {"--json", NULL, "print the page's figures as JSON, instead of the summary", AT(json)},
};

/* Options may stand on either side of each file. */
static int read_options(int argc, char **argv, struct report_options *options,
                        struct pt_error *error)
{
    const struct pt_syntax syntax = {usage, NULL, table, PT_COUNT(table), .takes_operands = true};
    for (struct pt_parsed rest;; argc = rest.operand_count, argv = rest.operands) {
        if (pt_parse_options(&syntax, argc, argv, options, &rest, error))
            return -1;
        const char *file = *rest.operands;
        if (!file)
            break;
        if (options->runs && pt_ends_with(file, ".html"))
            return pt_refuse(
                error, "report takes metrics, not also '%s'; for a page, write --html FILE", file);
        if (options->runs == MOST_RUNS)
            return pt_refuse(error, "report compares up to %d runs; give fewer files", MOST_RUNS);
        options->metrics[options->runs++] = file;
    }
    if (!options->runs)
        return pt_refuse(error, "report needs the file that pentad-train --metrics wrote; write "
                                "pentad report METRICS --html FILE");
    return 0;
}

static bool same_file(const char *a, const char *b)
{
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static int save_page(const char *file, const char *json, struct pt_error *error)
{
    static const struct pt_page page = {pt_run_html, pt_run_css, {pt_heat_js, pt_run_js}};
    FILE *out = pt_report_create(file, error);
    if (!out)
        return -1;
    pt_page_write(out, &page, json);
    return pt_report_close(out, file, error);
}

static void warn(const json_t *run, const char *file)
{
    json_int_t unreadable = json_integer_value(json_object_get(run, "unreadable_lines"));
    if (unreadable)
        pt_print_line(
            stderr, "pentad: warning: left out line %lld%s%s, which holds no whole step%s",
            json_integer_value(json_object_get(run, "first_unreadable_line")), file ? " of " : "",
            file ? file : "", unreadable > 1 ? ", and others like it" : "");
}

static void print_runs(const struct report_options *options, const json_t *runs)
{
    for (int i = 0; i < options->runs; i++) {
        if (i > 0)
            putchar('\n');
        if (options->runs > 1)
            pt_print_line(stdout, "%s:", options->metrics[i]);
        pt_digest_print(stdout, json_array_get(runs, i));
    }
}

static int deliver(const struct report_options *options, json_t *runs, struct pt_error *error)
{
    for (int i = 0; i < options->runs; i++)
        warn(json_array_get(runs, i), options->runs > 1 ? options->metrics[i] : NULL);
    json_t *first = json_array_get(runs, 0);
    json_t *report = options->runs == 1 ? json_incref(first)
                                        : json_pack("{sO sO}", "format",
                                                    json_object_get(first, "format"), "runs", runs);
    char *json = json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(6));
    json_decref(report);
    if (!json)
        return pt_out_of_memory(error);
    pt_make_plain(json); /* it is one line, and so only its strings can change */
    int status = options->html ? save_page(options->html, json, error) : 0;
    if (!status && options->json)
        puts(json);
    else if (!status)
        print_runs(options, runs);
    free(json);
    return status;
}

int pt_command_report(int argc, char **argv, struct pt_error *error)
{
    struct report_options options = {0};
    if (read_options(argc, argv, &options, error))
        return -1;
    for (int i = 0; i < options.runs; i++)
        if (options.html && same_file(options.html, options.metrics[i]))
            return pt_refuse(error, "--html %s would overwrite the metrics; name another file",
                             options.html);
    json_t *runs = json_array();
    int status = 0;
    for (int i = 0; i < options.runs && !status; i++) {
        json_t *run;
        status = pt_digest_metrics(options.metrics[i], &run, error);
        if (!status && json_array_append_new(runs, run))
            status = pt_out_of_memory(error);
    }
    if (!status)
        status = deliver(&options, runs, error);
    json_decref(runs);
    return status;
}
