/* `pentad report`: what became of a training run, from its metrics. */
#include <stdlib.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "common/options.h"
#include "common/text.h"
#include "launcher/commands.h"
#include "launcher/render/output.h"
#include "launcher/report/digest.h"

extern const unsigned char pt_run_html[], pt_run_css[], pt_heat_js[], pt_run_js[];

struct report_options {
    const char *metrics, *html;
    bool json;
};

#define AT(member) PT_OPTION_AT(struct report_options, member)

static const char usage[] =
    "Usage: pentad report METRICS [--html FILE] [--json]\n"
    "Sums up a training run, finished or not, from what pentad-train --metrics wrote.\n";

static const struct pt_option table[] = {
    {"--html", "FILE", "write one page of charts, which needs no other file and no network",
     AT(html)},
    {"--json", NULL, "print the page's figures as JSON, instead of the summary", AT(json)},
};

/* Options may stand on either side of the file. */
static int read_options(int argc, char **argv, struct report_options *options,
                        struct pt_error *error)
{
    const struct pt_syntax syntax = {usage, NULL, table, PT_COUNT(table), .takes_operands = true};
    struct pt_parsed before, after;
    if (pt_parse_options(&syntax, argc, argv, options, &before, error))
        return -1;
    options->metrics = *before.operands;
    if (!options->metrics)
        return pt_refuse(error, "report needs the file that pentad-train --metrics wrote; write "
                                "pentad report METRICS --html FILE");
    if (pt_parse_options(&syntax, before.operand_count, before.operands, options, &after, error))
        return -1;
    if (after.operand_count)
        return pt_refuse(error,
                         "report takes one file, not also '%s'; for a page, write --html FILE",
                         *after.operands);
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

static int deliver(const struct report_options *options, const json_t *report,
                   struct pt_error *error)
{
    json_int_t unreadable = json_integer_value(json_object_get(report, "unreadable_lines"));
    if (unreadable)
        fprintf(stderr, "pentad: warning: left out line %lld, which holds no whole step%s\n",
                json_integer_value(json_object_get(report, "first_unreadable_line")),
                unreadable > 1 ? ", and others like it" : "");
    char *json = json_dumps(report, JSON_COMPACT | JSON_REAL_PRECISION(6));
    if (!json)
        return pt_out_of_memory(error);
    pt_make_plain(json); /* it is one line, and so only its strings can change */
    int status = options->html ? save_page(options->html, json, error) : 0;
    if (!status && options->json)
        puts(json);
    else if (!status)
        pt_digest_print(stdout, report);
    free(json);
    return status;
}

int pt_command_report(int argc, char **argv, struct pt_error *error)
{
    struct report_options options = {0};
    if (read_options(argc, argv, &options, error))
        return -1;
    if (options.html && same_file(options.html, options.metrics))
        return pt_refuse(error, "--html %s would overwrite the metrics; name another file",
                         options.html);
    json_t *report;
    if (pt_digest_metrics(options.metrics, &report, error))
        return -1;
    int status = deliver(&options, report, error);
    json_decref(report);
    return status;
}
