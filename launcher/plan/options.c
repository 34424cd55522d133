#include "launcher/plan/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/options.h"

void pt_plan_print_usage(void)
{
    char presets[256];
    printf("Usage: pentad plan --layout SPEC --nodes WHO:WHAT... [OPTION]...\n"
           "       pentad plan --replay RUNS.csv [--calibrate FILE] [--json]\n"
           "Shows where a layout's ranks would go. With a model, predicts its speed, memory\n"
           "and cost, and finds better layouts. Needs no Slurm and no GPU.\n"
           "\n"
           "  --layout SPEC       such as tp=8,pp=4 or auto; `--layout help` prints the grammar\n"
           "  --nodes WHO:WHAT    WHO is a count or a hostlist, WHAT a preset or a capture\n"
           "                      file: 32:dgx-h100, 'n[1-4]:node.xml'. May be repeated\n"
           "  --fabric FILE       topology.conf, topology.yaml[:NAME] or ibnetdiscover's\n"
           "                      output. A count then means its first nodes\n"
           "  --model PATH        a Hugging Face config.json, or its directory\n"
           "  --tasks-per-node N  default: one per GPU, or one on a node without any\n"
           "  --json              write JSON\n"
           "  --html FILE         also save the plan as a web page\n"
           "\n"
           "With a model:\n"
           "  --tokens N          the length of the run, such as 300B, 1.4T or 1e12\n"
           "  --price DOLLARS     a GPU-hour; h100=2.50,a100=1.20 compares those devices\n"
           "  --sweep [WHAT,...]  vary gpus, links, bandwidth, latency or devices; default all\n"
           "  --sbatch            print a job script in place of the plan\n"
           "  --device NAME       take the nodes' GPUs to be of this kind\n"
           "  --devices FILE      further kinds of device (default: PENTAD_DEVICES)\n"
           "  --calibration FILE  this site's constants (default: PENTAD_CALIBRATION)\n"
           "\n"
           "  --replay RUNS.csv   score the cost model against measured runs\n"
           "  --calibrate FILE    and fit constants to those runs, and write them there\n"
           "\n"
           "Presets: %s\n",
           pt_node_presets(presets, sizeof presets));
}

static int read_sweeps(const char *text, bool sweeps[PT_SWEEP_COUNT], struct pt_error *error)
{
    for (const char *word = text;; word++) {
        size_t length = strcspn(word, ",");
        bool known = false;
        for (enum pt_sweep_kind kind = 0; kind < PT_SWEEP_COUNT; kind++) {
            const char *name = length == strlen("all") ? "all" : pt_sweep_name(kind);
            if (length == strlen(name) && !strncasecmp(word, name, length))
                known = sweeps[kind] = true;
        }
        if (!known)
            return pt_refuse(
                error, "cannot sweep '%.*s'; use gpus, links, bandwidth, latency, devices or all",
                (int)length, word);
        word += length;
        if (!*word)
            return 0;
    }
}

/* `next` is the word after the option, if that is not another option. */
static int take_option(struct pt_plan_options *options, int code, const char *next,
                       struct pt_error *error)
{
    struct pt_plan_request *request = &options->request;
    struct pt_replay_request *replay = &options->replay;
    const char **const texts[] = {
        ['L'] = &options->layout, ['F'] = &request->fabric,     ['M'] = &options->model,
        ['H'] = &options->html,   ['d'] = &options->device,     ['t'] = &options->tokens,
        ['D'] = &replay->devices, ['C'] = &replay->calibration, ['c'] = &replay->calibrate,
        ['R'] = &replay->runs,
    };
    int64_t tasks;
    switch (code) {
    case 'N':
        request->groups[request->group_count++] = optarg;
        return 0;
    case 'T':
        if (!pt_parse_integer(optarg, 1, PT_MAX_CPUS, &tasks))
            return pt_refuse(error, "--tasks-per-node %s is no count; use 1 to %d", optarg,
                             PT_MAX_CPUS);
        request->tasks_per_node = (int)tasks;
        return 0;
    case 'p':
        if (options->price_count == PT_MAX_PRICES)
            return pt_refuse(error, "--price is given over %d times; give fewer", PT_MAX_PRICES);
        options->prices[options->price_count++] = optarg;
        return 0;
    case 'S':
        optind += !optarg && next;
        return read_sweeps(optarg ? optarg : next ? next : "all", options->sweeps, error);
    case 'J':
    case 'B':
    case 'h':
        *(code == 'J' ? &replay->json : code == 'B' ? &options->sbatch : &options->help) = true;
        return 0;
    default:
        *texts[code] = optarg;
        return 0;
    }
}

static const struct option table[] = {
    {"layout", required_argument, NULL, 'L'},
    {"nodes", required_argument, NULL, 'N'},
    {"fabric", required_argument, NULL, 'F'},
    {"model", required_argument, NULL, 'M'},
    {"tasks-per-node", required_argument, NULL, 'T'},
    {"json", no_argument, NULL, 'J'},
    {"html", required_argument, NULL, 'H'},
    {"tokens", required_argument, NULL, 't'},
    {"price", required_argument, NULL, 'p'},
    {"sweep", optional_argument, NULL, 'S'},
    {"sbatch", no_argument, NULL, 'B'},
    {"device", required_argument, NULL, 'd'},
    {"devices", required_argument, NULL, 'D'},
    {"calibration", required_argument, NULL, 'C'},
    {"replay", required_argument, NULL, 'R'},
    {"calibrate", required_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

/* The first option that was seen, and has one of `codes`; else NULL. */
static const char *first_of(const char *seen, const char *codes)
{
    for (const struct option *option = table; option->name; option++)
        if (strchr(seen, option->val) && strchr(codes, option->val))
            return option->name;
    return NULL;
}

static int check_together(const struct pt_plan_options *options, const char *seen,
                          struct pt_error *error)
{
    const char *name;
    if (options->replay.runs) {
        if ((name = first_of(seen, "LNFMTHtpSBd")))
            return pt_refuse(error, "--replay takes each run from its table; leave --%s out", name);
        return 0;
    }
    if (options->replay.calibrate)
        return pt_refuse(error, "--calibrate needs measured runs; add --replay RUNS.csv");
    if (!options->layout || !options->request.group_count)
        return pt_refuse(error,
                         "plan needs %s; try `pentad plan --layout tp=8,pp=2 --nodes 4:dgx-h100`",
                         options->layout ? "--nodes" : "--layout");
    if (!options->model && (name = first_of(seen, "tpSBdDC")))
        return pt_refuse(error, "--%s needs a model; add --model config.json", name);
    if (options->sbatch && (name = first_of(seen, options->html ? "J" : "JSp")))
        return pt_refuse(error, "--sbatch prints the script alone; leave --%s out", name);
    return 0;
}

int pt_plan_options_read(int argc, char **argv, struct pt_plan_options *options,
                         struct pt_error *error)
{
    struct pt_plan_request *request = &options->request;
    *options = (struct pt_plan_options){.request.groups = calloc(argc, sizeof *request->groups)};
    if (!request->groups)
        return pt_out_of_memory(error);

    char seen[PT_COUNT(table)] = "";
    int code;
    while ((code = pt_next_option(argc, argv, "h", table, error)) > 0) {
        if (take_option(options, code,
                        optind < argc && argv[optind][0] != '-' ? argv[optind] : NULL, error))
            return -1;
        while (code == 'N' && optind < argc && argv[optind][0] != '-')
            request->groups[request->group_count++] = argv[optind++];
        if (!strchr(seen, code))
            pt_append(seen, sizeof seen, "%c", code);
    }
    if (code < 0)
        return -1;
    if (optind < argc)
        return pt_refuse(error, "plan takes no argument '%s'; see `pentad plan --help`",
                         argv[optind]);
    if (options->help || (options->layout && !strcasecmp(options->layout, "help")))
        return 0;
    return check_together(options, seen, error);
}
