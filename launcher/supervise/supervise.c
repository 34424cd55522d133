/*
 * `pentad supervise`: keeps a step going inside its allocation. It runs where the batch script
 * does, so if that node is lost, Slurm requeues the job. What must outlast that is in the record.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "common/hub.h"
#include "common/options.h"
#include "common/run_record.h"
#include "common/text.h"
#include "launcher/commands.h"
#include "launcher/process.h"
#include "launcher/supervise/attempt.h"
#include "launcher/supervise/probe.h"
#include "launcher/supervise/spares.h"

#define SAY(format, ...) pt_print_line(stderr, "pentad: " format, __VA_ARGS__)

enum {
    DEFAULT_RETRIES = 3,
    FIRST_PAUSE = 15, /* seconds, before the second retry of a failure that has no culprit */
    LONGEST_PAUSE = 240,
    STAMP_SIZE = 48,
    UNSOUND = PT_NODE_SUSPECT | PT_NODE_BLAMED | PT_NODE_LOST,
};

struct supervisor {
    int spares, retries, min_nodes;
    const char *record_option, *progress;

    struct pt_allocation allocation;
    struct pt_srun_command command;
    struct pt_surveyed_nodes survey;
    char record[PATH_MAX];
    int full_size;           /* the step's nodes, while there are enough */
    int ranks_per_node;      /* as pentad-train has told; else 0 */
    int fruitless;           /* starts in a row that have saved nothing, up to the latest */
    struct pt_attempt start; /* the latest */
    bool requeued;
};

#define AT(member) PT_OPTION_AT(struct supervisor, member)

static const struct pt_option options[] = {
    {"--spares", "N", "nodes that stand by to replace one that fails. Default: 0", AT(spares),
     .high = PT_MAX_HOSTS},
    {"--min-nodes", "N",
     "with no spare left, requeue rather than go on with fewer than these. Default: half of the "
     "step's",
     AT(min_nodes), .low = 1, .high = PT_MAX_HOSTS},
    {"--retries", "N", "give up after so many retries in a row that save nothing. Default: 3",
     AT(retries), .high = INT_MAX},
    {"--progress", "PATH",
     "for programs other than pentad-train: a file or directory that changes with each save",
     AT(progress)},
    {"--record", "FILE",
     "where starts, saves and failures are noted; all nodes must see it. Default: "
     "pentad-JOB.jsonl",
     AT(record_option)},
};

static const struct pt_syntax syntax = {
    "Usage: pentad supervise [OPTION]... -- srun [ARG]...\n"
    "Inside a job: runs the step on all but the spare nodes, and after a failure again, without\n"
    "the node at fault. Requeues the job at the time limit, or when too few nodes are left.\n"
    "Give sbatch --no-kill and --requeue.\n",
    NULL, options, PT_COUNT(options), .takes_operands = true};

/* The record. */

static int open_record(struct supervisor *self, struct pt_error *error)
{
    char path[PATH_MAX];
    if (self->record_option ? pt_path_format(path, error, "%s", self->record_option)
                            : pt_path_format(path, error, "pentad-%s.jsonl", self->allocation.job))
        return -1;
    char *slash = strrchr(path, '/');
    if (slash && slash != path) {
        *slash = '\0';
        if (pt_disk_make_directories(path, "--record", error))
            return -1;
        *slash = '/';
    }
    struct pt_file file;
    if (pt_file_open(path, O_RDWR | O_CREAT, &file, error))
        return pt_refuse(error, "--record: %s", error->message);
    pt_file_close(&file);
    /* srun may give the tasks another working directory. */
    return pt_disk_resolve(path, self->record, error);
}

/* The run goes on without it, as it does when a save fails. */
static void note(const struct supervisor *self, const char *event, json_t *fields)
{
    struct pt_error error;
    if (pt_run_record_append(self->record, event, fields, &error))
        SAY("warning: %s", error.message);
}

static json_t *json_nodes(const struct supervisor *self, unsigned roles)
{
    char *list = pt_allocation_list(&self->allocation, roles);
    json_t *value = list ? pt_json_text(*list ? list : NULL) : NULL;
    free(list);
    return value;
}

static void stamp_progress(const struct supervisor *self, char stamp[STAMP_SIZE])
{
    struct stat status;
    stamp[0] = '\0';
    if (self->progress && !stat(self->progress, &status))
        snprintf(stamp, STAMP_SIZE, "%lld.%09ld", (long long)status.st_mtim.tv_sec,
                 status.st_mtim.tv_nsec);
}

struct start_count {
    const char *job;
    int fruitless;
    char stamp[STAMP_SIZE]; /* at the latest start */
};

static bool has_text(const json_t *fields, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(fields, key));
    return !strcmp(value ? value : "", text);
}

static void count_start(void *context, const char *event, const json_t *fields)
{
    struct start_count *count = context;
    if (!strcmp(event, "saved") || has_text(fields, "cause", pt_cause_name(PT_CAUSE_DONE)))
        count->fruitless = 0;
    if (strcmp(event, "start") != 0)
        return;
    const char *stamp = json_string_value(json_object_get(fields, "progress"));
    if (!has_text(fields, "progress", count->stamp))
        count->fruitless = 0;
    count->fruitless = has_text(fields, "job", count->job) ? count->fruitless + 1 : 0;
    snprintf(count->stamp, sizeof count->stamp, "%s", stamp ? stamp : "");
}

/* From the record, since Slurm can requeue a job without a word to it. */
static int check_progress(struct supervisor *self, struct pt_error *error)
{
    struct start_count count = {.job = self->allocation.job};
    char stamp[STAMP_SIZE];
    int64_t offset = 0;
    if (open_record(self, error) ||
        pt_run_record_read(self->record, &offset, count_start, &count, error))
        return -1;
    stamp_progress(self, stamp);
    self->start.record_offset = offset;
    self->fruitless = strcmp(stamp, count.stamp) ? 0 : count.fruitless;
    if (self->fruitless <= self->retries)
        return 0;
    note(self, "giving up", json_pack("{s:i}", "starts", self->fruitless));
    return pt_fail(error, "giving up: %d starts in a row have saved no new checkpoint; %s",
                   self->fruitless,
                   self->command.runs_worker || self->progress
                       ? "mend what made them fail, or save more often"
                       : "if they have, name the checkpoints with --progress");
}

/* The step's nodes. */

static int ranks_on(const struct supervisor *self, const struct pt_host *host)
{
    const struct pt_srun_command *command = &self->command;
    int gpus = command->gpus_per_node ? command->gpus_per_node
               : host                 ? __builtin_popcountll(host->gpus)
                                      : 0;
    if (self->ranks_per_node)
        return self->ranks_per_node;
    return command->tasks_per_node && !command->spec.per_node ? command->tasks_per_node
                                                              : (int)pt_max(gpus, 1);
}

/* The most nodes that the step can have now, or 0. Fewer must not change the mathematics. */
static int find_size(const struct supervisor *self)
{
    const struct pt_srun_command *command = &self->command;
    int size = pt_allocation_count(&self->allocation, PT_NODE_USABLE);
    if (size >= self->full_size)
        return self->full_size;
    /* Another program takes its batch and its degrees from the layout, or else from its size. */
    if (!command->has_layout || command->has_size ||
        (!command->runs_worker && !self->ranks_per_node &&
         (!command->spec.batch || command->spec.automatic)))
        return 0;
    for (; size >= self->min_nodes; size--) {
        struct pt_spec spec = command->spec;
        struct pt_error unfit;
        spec.batch = spec.batch ? spec.batch : self->start.batch;
        spec.mbs = spec.mbs || spec.automatic ? spec.mbs : self->start.mbs;
        if (!pt_spec_resolve(&spec, size * ranks_on(self, NULL), &unfit))
            return size;
    }
    return 0;
}

static bool read_sizes(const char *name, struct pt_model_sizes *sizes)
{
    static struct pt_model model;
    char path[PATH_MAX];
    struct pt_error for_the_launch_to_say;
    if (!name || pt_hub_locate(name, path, &for_the_launch_to_say) ||
        pt_model_read_any(path, &model, &for_the_launch_to_say))
        return false;
    *sizes = pt_model_sizes_of(&model);
    return sizes->layers;
}

/* `hosts` and `is_spare` have room for the usable nodes. */
static int place_spares(struct supervisor *self, int spares, struct pt_host *hosts, bool *is_spare,
                        struct pt_error *error)
{
    struct pt_allocation *allocation = &self->allocation;
    struct pt_spec spec = self->command.spec;
    struct pt_model_sizes sizes;
    /* Without degrees, a ring through all nodes stands for the job. */
    if ((spec.automatic || spec.off) && pt_spec_parse("", &spec, error))
        return -1;
    struct pt_spare_request request = {
        &spec, read_sizes(self->command.model, &sizes) ? &sizes : NULL, hosts, 0, spares};
    for (int node = 0; node < allocation->nodes.count; node++) {
        if (!(allocation->roles[node] & PT_NODE_USABLE))
            continue;
        struct pt_host *host = &hosts[request.host_count++];
        *host = self->survey.hosts[node];
        host->tasks = ranks_on(self, host);
        if (host->gpus && __builtin_popcountll(host->gpus) < host->tasks)
            host->gpus = pt_node_all_gpus(host->node); /* the survey's one task had only its own */
    }
    return pt_choose_spares(&request, is_spare, error);
}

static int choose_nodes(struct supervisor *self, int size, struct pt_error *error)
{
    struct pt_allocation *allocation = &self->allocation;
    int usable = pt_allocation_count(allocation, PT_NODE_USABLE);
    struct pt_host *hosts = calloc((size_t)usable, sizeof *hosts);
    bool *is_spare = calloc((size_t)usable, sizeof *is_spare);
    int status = hosts && is_spare ? 0 : pt_out_of_memory(error);
    struct pt_error why;
    if (!status && usable > size && !self->survey.count &&
        pt_survey_nodes(allocation, &self->command, &self->survey, &why)) {
        SAY("warning: the last nodes are the spares, wherever they are, since %s", why.message);
        pt_surveyed_nodes_free(&self->survey);
    }
    for (int i = size; !status && i < usable; i++)
        is_spare[i] = true;
    if (!status && usable > size && self->survey.count)
        status = place_spares(self, usable - size, hosts, is_spare, error);
    for (int node = 0, i = 0; !status && node < allocation->nodes.count; node++) {
        enum pt_node_role *role = &allocation->roles[node];
        *role = !(*role & PT_NODE_USABLE) ? PT_NODE_RETIRED
                : is_spare[i++]           ? PT_NODE_SPARE
                                          : PT_NODE_WORKING;
    }
    free(hosts);
    free(is_spare);
    return status;
}

/* Starting, and what follows an end. */

static void requeue(void *context)
{
    struct supervisor *self = context;
    const struct pt_allocation *allocation = &self->allocation;
    if (self->requeued)
        return;
    self->requeued = true;
    char *faulty = pt_allocation_list(allocation, UNSOUND | PT_NODE_RETIRED), *excluded = NULL;
    if (!faulty || !*faulty ||
        asprintf(&excluded, "%s%s%s", faulty, *allocation->excluded ? "," : "",
                 allocation->excluded) < 0)
        excluded = NULL;
    char occasion[48] = "at the time limit";
    if (allocation->state != PT_JOB_OUT_OF_TIME)
        snprintf(occasion, sizeof occasion, "after exit status %d", self->start.status);
    SAY("requeueing %s%s%s", occasion, excluded ? ", without " : "", excluded ? excluded : "");
    note(self, "requeue", json_pack("{s:o}", "excluded", pt_json_text(excluded)));
    struct pt_error error;
    if (pt_allocation_requeue(allocation, excluded ? excluded : "", &error))
        SAY("%s", error.message);
    free(faulty);
    free(excluded);
}

static void announce_start(const struct supervisor *self)
{
    char stamp[STAMP_SIZE];
    stamp_progress(self, stamp);
    json_t *working = json_nodes(self, PT_NODE_WORKING), *spares = json_nodes(self, PT_NODE_SPARE);
    int size = pt_allocation_count(&self->allocation, PT_NODE_WORKING);
    if (working && spares && (self->start.restarts || self->spares))
        SAY("%s on %s%s, with %s%s", self->start.restarts ? "starting again" : "starting",
            json_string_value(working), size < self->full_size ? " alone" : "",
            json_is_string(spares) ? json_string_value(spares) : "no node", " to spare");
    note(self, "start",
         json_pack("{s:s, s:o, s:o, s:o}", "job", self->allocation.job, "nodes", working, "spares",
                   spares, "progress", pt_json_text(*stamp ? stamp : NULL)));
}

static void announce_end(const struct supervisor *self)
{
    const struct pt_attempt *start = &self->start;
    json_t *blamed = json_nodes(self, PT_NODE_BLAMED | PT_NODE_SUSPECT);
    json_t *lost = json_nodes(self, PT_NODE_LOST);
    if (json_is_string(blamed))
        SAY("a rank on %s is to blame for the step's failure", json_string_value(blamed));
    if (json_is_string(lost))
        SAY("lost %s", json_string_value(lost));
    if (start->cause == PT_CAUSE_FAILED)
        SAY("the step failed with status %d, and no node is to blame", start->status);
    note(self, "end",
         json_pack("{s:s, s:i, s:o, s:o}", "cause", pt_cause_name(start->cause), "status",
                   start->status, "blamed", blamed, "lost", lost));
}

/* The same nodes will fail in the same way until something, such as a file server, comes back. */
static int pause_before_retry(struct supervisor *self, struct pt_error *error)
{
    if (self->start.cause != PT_CAUSE_FAILED || self->fruitless < 2)
        return 0;
    int seconds = (int)pt_min(FIRST_PAUSE << 2 * pt_min(self->fruitless - 2, 8), LONGEST_PAUSE);
    SAY("waiting %d s, since the last retry saved nothing", seconds);
    pt_signals_take(&self->allocation.signals, seconds);
    return pt_allocation_refresh(&self->allocation, error);
}

/* Sets the cause and the status, also if a signal comes first. */
static int start_once(struct supervisor *self, int size, struct pt_error *error)
{
    struct pt_allocation *allocation = &self->allocation;
    struct pt_attempt *start = &self->start;
    if (choose_nodes(self, size, error))
        return -1;
    if (pt_signals_take(&allocation->signals, 0)) {
        start->status = PT_RESUMABLE;
        if (pt_allocation_refresh(allocation, error))
            return -1;
        start->cause = allocation->state == PT_JOB_ENDING || allocation->signals.cancel
                           ? PT_CAUSE_CANCELLED
                           : PT_CAUSE_STOPPED;
        return 0;
    }
    announce_start(self);
    start->ranks = 0;
    if (pt_attempt_run(start, requeue, self, error))
        return -1;
    if (start->ranks && start->ranks % size == 0)
        self->ranks_per_node = start->ranks / size;
    announce_end(self);
    start->restarts++;
    return 0;
}

/* Returns the exit status, or -1. */
static int supervise(struct supervisor *self, struct pt_error *error)
{
    struct pt_attempt *start = &self->start;
    *start =
        (struct pt_attempt){&self->allocation, &self->command, self->record, .status = PT_FAILED};
    while (find_size(self)) {
        if (check_progress(self, error) || pause_before_retry(self, error))
            return -1;
        int size = find_size(self); /* the pause may have cost another node */
        if (!size)
            break;
        if (start_once(self, size, error))
            return -1;
        /* Fewer nodes may lack the memory, which a new allocation has. */
        bool too_small = size < self->full_size && !start->ranks;
        if (start->cause == PT_CAUSE_DONE || start->cause == PT_CAUSE_CANCELLED ||
            (start->cause == PT_CAUSE_BAD_INPUT && !too_small))
            return start->status;
        if (start->cause == PT_CAUSE_BAD_INPUT || start->cause == PT_CAUSE_STOPPED ||
            start->cause == PT_CAUSE_TIME_LIMIT)
            break;
    }
    requeue(self);
    return start->status;
}

static int prepare(struct supervisor *self, char *const *words, struct pt_error *error)
{
    if (!*words)
        return pt_refuse(error, "supervise needs an srun command; add it after --");
    if (pt_allocation_open(&self->allocation, error))
        return -1;
    int nodes = self->allocation.nodes.count, allocated;
    /* Slurm may have taken some away since the job began. */
    if (!pt_getenv_int("SLURM_JOB_NUM_NODES", nodes, PT_MAX_HOSTS, &allocated))
        allocated = nodes;
    self->full_size = allocated - self->spares;
    if (self->full_size < 1)
        return pt_refuse(error,
                         "--spares %d leaves none of the job's %d node%s; ask sbatch for the "
                         "step's nodes and the spares together",
                         self->spares, allocated, allocated == 1 ? "" : "s");
    if (self->min_nodes > self->full_size)
        return pt_refuse(error, "--min-nodes %d is more than the step's %d; lower it",
                         self->min_nodes, self->full_size);
    if (!self->min_nodes)
        self->min_nodes = (int)pt_ceil_div(self->full_size, 2);
    return pt_srun_command_read(&self->command, words, self->full_size, error) ||
                   open_record(self, error)
               ? -1
               : 0;
}

int pt_command_supervise(int argc, char **argv, struct pt_error *error)
{
    struct supervisor self = {.retries = DEFAULT_RETRIES};
    struct pt_parsed parsed;
    if (pt_parse_options(&syntax, argc, argv, &self, &parsed, error))
        return -1;
    int status = prepare(&self, parsed.operands, error) ? -1 : supervise(&self, error);
    pt_surveyed_nodes_free(&self.survey);
    pt_allocation_close(&self.allocation);
    return status;
}
