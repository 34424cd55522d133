/* The options and the exit status of `pentad doctor`. */
#include <limits.h>
#include <stdio.h>

#include "common/text.h"
#include "launcher/doctor/doctor.h"
#include "launcher/doctor/print.h"
#include "launcher/doctor/step/step.h"
#include "launcher/options.h"
#include "launcher/render/parts.h"

static const char usage[] =
    "Usage: pentad doctor [OPTION]...\n"
    "Checks that this node is fit to run jobs, and says how to mend what is not. Under srun it\n"
    "checks every node of the step, compares them, and measures the links between them.\n\n"
    "  --json             write JSON\n"
    "  --summary          write one line only, fit to be the reason for draining a node\n"
    "  --strict           let doubts count as faults in the exit status\n"
    "  --timeout SECONDS  give up on what has not answered by then\n"
    "  --skip CHECKS      leave out these checks, with commas between, or all of 'slurm' or "
    "'node'\n"
    "  --unused DEVICES   pass over these RDMA devices, which are meant to be down\n"
    "  --root DIR         read /sys and /proc, and seek slurm.conf, in DIR; %n is the node's name\n"
    "  --layout SPEC      measure the groups of this layout\n"
    "  --model PATH       a config.json or its folder, for a layout that needs one\n"
    "  --backend NAME     measure with this backend's collectives\n"
    "  --folder DIR       measure how fast DIR is written and read\n\n"
    "Exit status: 0 nothing is faulty, 1 something is, 2 wrong usage.\n";

struct command {
    struct pt_doctor_options options;
    bool summary, help;
};

static int take_option(int code, struct command *command, struct pt_error *error)
{
    struct pt_doctor_options *options = &command->options;
    bool *const flags[CHAR_MAX] = {
        ['J'] = &options->json,
        ['S'] = &options->strict,
        ['s'] = &command->summary,
        ['h'] = &command->help,
    };
    const char **const texts[CHAR_MAX] = {
        ['r'] = &options->root,   ['l'] = &options->layout,  ['m'] = &options->model,
        ['f'] = &options->folder, ['b'] = &options->backend, ['k'] = &options->skip,
        ['u'] = &options->unused,
    };
    int64_t seconds;
    if (flags[code])
        *flags[code] = true;
    else if (texts[code])
        *texts[code] = optarg;
    else if (pt_parse_integer(optarg, 1, INT_MAX, &seconds))
        options->timeout = (int)seconds;
    else
        return pt_refuse(error, "--timeout %s is not a number of seconds; write, say, 60", optarg);
    return 0;
}

static int read_options(int argc, char **argv, struct command *command, struct pt_error *error)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'J'},
        {"summary", no_argument, NULL, 's'},
        {"strict", no_argument, NULL, 'S'},
        {"timeout", required_argument, NULL, 't'},
        {"skip", required_argument, NULL, 'k'},
        {"unused", required_argument, NULL, 'u'},
        {"root", required_argument, NULL, 'r'},
        {"layout", required_argument, NULL, 'l'},
        {"model", required_argument, NULL, 'm'},
        {"backend", required_argument, NULL, 'b'},
        {"folder", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int code;
    while ((code = pt_next_option(argc, argv, "h", options, error)) > 0)
        if (take_option(code, command, error))
            return -1;
    if (code < 0 || command->help)
        return code;
    if (optind < argc)
        return pt_refuse(error, "doctor takes no argument '%s'; see `pentad doctor --help`",
                         argv[optind]);
    if (command->summary && command->options.json)
        return pt_refuse(error, "--summary and --json exclude each other; the JSON has a summary");
    return 0;
}

static int print(const struct command *command, const struct pt_findings *findings,
                 struct pt_error *error)
{
    if (command->summary)
        pt_doctor_print_summary(stdout, findings);
    else if (!command->options.json)
        pt_doctor_print_text(stdout, findings);
    else if (pt_doctor_print_json(stdout, findings, error))
        return -1;
    return pt_report_finish(stdout, error);
}

static int consult(const struct command *command, struct pt_findings *findings,
                   struct pt_error *error)
{
    const struct pt_doctor_options *options = &command->options;
    bool speaks;
    if (pt_doctor_survey(options, findings, &speaks, error))
        return -1;
    if (findings->incomplete)
        return pt_out_of_memory(error);
    if (speaks && print(command, findings, error))
        return -1;
    enum pt_verdict fails = options->strict ? PT_DOUBTFUL : PT_FAULTY;
    if (pt_findings_worst(findings) < fails)
        return PT_OK;
    pt_doctor_let_first_speak();
    return PT_FAILED;
}

int pt_command_doctor(int argc, char **argv, struct pt_error *error)
{
    struct command command = {0};
    if (read_options(argc, argv, &command, error))
        return pt_doctor_tell_once(error);
    if (pt_doctor_validate(&command.options, error))
        return -1;
    if (command.help) {
        fputs(usage, stdout);
        return PT_OK;
    }
    struct pt_findings findings = {0};
    int status = consult(&command, &findings, error);
    pt_findings_free(&findings);
    return status;
}
