#include "launcher/report/command.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "common/text.h"
#include "launcher/options.h"
#include "launcher/render/page.h"
#include "launcher/render/report.h"
#include "launcher/report/parts.h"

extern const unsigned char pt_run_html[], pt_run_css[], pt_plot_js[], pt_heat_js[], pt_run_js[];

struct request {
    const char *metrics, *html;
    bool json, help;
};

static const char usage[] =
    "Usage: pentad report METRICS [--html FILE] [--json]\n"
    "Sums up a training run, finished or not, from what pentad-train --metrics wrote.\n"
    "\n"
    "  --html FILE  write one page of charts, which needs no other file and no network\n"
    "  --json       print the page's figures as JSON, instead of the summary\n";

static int parse(int argc, char **argv, struct request *request, struct pt_error *error)
{
    static const struct option options[] = {
        {"html", required_argument, NULL, 'H'},
        {"json", no_argument, NULL, 'J'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    while (optind < argc) {
        int option = pt_next_option(argc, argv, "h", options, error);
        if (option < 0)
            return -1;
        request->html = option == 'H' ? optarg : request->html;
        request->json |= option == 'J';
        request->help |= option == 'h';
        if (option || optind == argc)
            continue;
        if (request->metrics)
            return pt_refuse(error,
                             "report takes one file, not also '%s'; for a page, write --html FILE",
                             argv[optind]);
        request->metrics = argv[optind++];
    }
    if (!request->metrics && !request->help)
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
    const struct pt_page page = {.html = pt_run_html,
                                 .style = pt_run_css,
                                 .scripts = {pt_plot_js, pt_heat_js, pt_run_js},
                                 .attributes = ""};
    FILE *out = pt_report_create(file, error);
    if (!out)
        return -1;
    pt_page_write(out, &page, json);
    return pt_report_close(out, file, error);
}

static int deliver(const struct request *request, const json_t *report, struct pt_error *error)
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
    int status = request->html ? save_page(request->html, json, error) : 0;
    if (!status && request->json)
        puts(json);
    else if (!status)
        pt_digest_print(stdout, report);
    free(json);
    return status;
}

int pt_command_report(int argc, char **argv, struct pt_error *error)
{
    struct request request = {0};
    if (parse(argc, argv, &request, error))
        return -1;
    if (request.help) {
        fputs(usage, stdout);
        return 0;
    }
    if (request.html && same_file(request.html, request.metrics))
        return pt_refuse(error, "--html %s would overwrite the metrics; name another file",
                         request.html);
    json_t *report;
    if (pt_digest_metrics(request.metrics, &report, error))
        return -1;
    int status = deliver(&request, report, error);
    json_decref(report);
    return status;
}
