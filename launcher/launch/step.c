#include "launcher/launch/step.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/text.h"
#include "launcher/launch/record.h"

/*
 * Whether the step has one task for each GPU, and which flags would give it that. It counts the
 * nodes on which Slurm gave the step GPUs.
 */
struct gpu_use {
    int gpus, idle, most; /* `most` on any one node */
    bool uneven;
    int crowded; /* the first host with more tasks than GPUs, or -1 */
    char flags[96];
};

static bool asked(const struct pt_step *step, enum pt_asked how)
{
    const struct pt_record *leader = step->nodes[0].leader;
    return leader && strchr(leader->fields[PT_FIELD_ASKED], (int)how);
}

/* Each flag overrides an earlier one of its name, so they can be added to the user's line. */
static void choose_flags(const struct pt_step *step, struct gpu_use *use)
{
    if (asked(step, PT_ASKED_IN_PARTS)) {
        pt_append(use->flags, sizeof use->flags,
                  "as many tasks as GPUs in each component, with --ntasks-per-node");
        return;
    }
    pt_append(use->flags, sizeof use->flags, "--ntasks=%d", use->gpus);
    if (asked(step, PT_ASKED_PER_GPU))
        return;
    pt_append(use->flags, sizeof use->flags, " --ntasks-per-node=%d", use->most);
    if (use->uneven || asked(step, PT_ASKED_PER_TASK))
        pt_append(use->flags, sizeof use->flags, " --gpus-per-task=1");
}

static struct gpu_use measure_gpu_use(const struct pt_step *step)
{
    struct gpu_use use = {.crowded = -1};
    for (int host = 0; host < step->host_count; host++) {
        const struct pt_step_node *node = &step->nodes[host];
        int gpus = node->granted ? node->gpu_count : 0, tasks = step->hosts[host].tasks;
        if (!gpus)
            continue;
        use.uneven |= use.most && gpus != use.most;
        use.most = (int)pt_max(use.most, gpus);
        use.gpus += gpus;
        use.idle += (int)pt_max(gpus - tasks, 0);
        if (tasks > gpus && use.crowded < 0)
            use.crowded = host;
    }
    choose_flags(step, &use);
    return use;
}

/* Refuses tasks that would share a GPU, and idle GPUs unless the user chose the count of tasks. */
static int check_gpu_use(const struct pt_step *step, struct pt_error *error)
{
    struct gpu_use use = measure_gpu_use(step);
    if (use.crowded >= 0)
        return pt_refuse(error,
                         "%d tasks would share the step's %d GPU%s on %s, which NCCL refuses; ask "
                         "for %s",
                         step->hosts[use.crowded].tasks, step->nodes[use.crowded].gpu_count,
                         step->nodes[use.crowded].gpu_count == 1 ? "" : "s",
                         step->hosts[use.crowded].name, use.flags);
    if (use.idle && asked(step, PT_ASKED_NO_COUNT))
        return pt_refuse(error,
                         "%d of the step's %d GPUs would stand idle, as it has no count of tasks "
                         "and its GPUs could not be counted before it started; ask for %s",
                         use.idle, use.gpus, use.flags);
    return 0;
}

/* Says how many stand idle. */
static void warn_of_idle_gpus(const struct pt_step *step, struct pt_warnings *warnings)
{
    struct gpu_use use = measure_gpu_use(step);
    if (use.idle)
        pt_warn(warnings, "%d of the step's %d GPUs stand%s idle, for want of tasks; ask for %s",
                use.idle, use.gpus, use.idle == 1 ? "s" : "", use.flags);
}

static int add_node(struct pt_step *step, const struct pt_census_node *counted,
                    struct pt_error *error)
{
    const struct pt_record *record = &counted->record;
    int host = step->host_count++;
    struct pt_step_node *node = &step->nodes[host];
    if (counted->like != host)
        node->hardware = step->nodes[counted->like].hardware;
    else if (pt_hardware_decode(record->hardware.data, record->hardware.size, &node->hardware,
                                error))
        return -1;
    node->owns_hardware = counted->like == host;

    int64_t gpu_count;
    if (!pt_parse_integer(record->fields[PT_FIELD_GPU_COUNT], 0, PT_MAX_GPUS, &gpu_count))
        return pt_fail(error, "task %d's record is damaged; run the step again", counted->leader);
    node->gpu_count = (int)gpu_count;
    node->granted = record->fields[PT_FIELD_GRANTED][0];
    node->leader = record;
    node->pretend = record->fields[PT_FIELD_PRETEND][0];
    pt_cpuset_parse_list(record->fields[PT_FIELD_CPUS], &node->cpus);
    return pt_host_decode(record->host.data, record->host.size, &step->hosts[host], &node->hardware,
                          error);
}

static int add_nodes(struct pt_step *step, const struct pt_census *census, struct pt_error *error)
{
    step->hosts = calloc((size_t)census->count, sizeof *step->hosts);
    step->nodes = calloc((size_t)census->count, sizeof *step->nodes);
    if (!step->hosts || !step->nodes)
        return pt_out_of_memory(error);
    for (int host = 0; host < census->count; host++)
        if (add_node(step, &census->nodes[host], error))
            return -1;

    const char *const *first = census->nodes[0].record.fields;
    if (!*first[PT_FIELD_PATHS] && !*first[PT_FIELD_NO_PATHS])
        return 0;
    if (*first[PT_FIELD_NO_PATHS])
        step->hosts[0].why_no_path = first[PT_FIELD_NO_PATHS];
    return pt_paths_apply(first[PT_FIELD_PATHS], step->hosts, step->host_count, error);
}

/* For per-node: from here on a host's tasks are the ranks that its one task will start. */
static int count_ranks_per_node(struct pt_step *step, struct pt_error *error)
{
    for (int host = 0; host < step->host_count; host++) {
        if (step->hosts[host].tasks > 1)
            return pt_refuse(error,
                             "per-node means one task on each node, but %s has %d; use "
                             "--ntasks-per-node=1 --ntasks=%d, or leave per-node out",
                             step->hosts[host].name, step->hosts[host].tasks, step->host_count);
        if (!step->nodes[host].gpu_count)
            return pt_refuse(error,
                             "per-node starts a rank for each GPU, but the step has none on %s; "
                             "ask for them with --gpus-per-node",
                             step->hosts[host].name);
        step->hosts[host].tasks = step->nodes[host].gpu_count;
    }
    return 0;
}

/* Returns whether the host has a warning from that check of its devices. */
static bool relay_warning(const struct pt_step *step, int host, int check,
                          struct pt_warnings *warnings)
{
    const char *line = step->nodes[host].leader->fields[PT_FIELD_WARNINGS];
    for (; check > 0 && *line; line++)
        check -= *line == '\n';
    int length = (int)strcspn(line, "\n");
    if (length)
        pt_warn(warnings, "%.*s", length, line);
    return length;
}

/* A pretend node is short of cores by its nature, and no option would cure that. */
static bool check_cores(const struct pt_step *step, int host, struct pt_warnings *warnings)
{
    const struct pt_step_node *node = &step->nodes[host];
    if (!step->placement.spec.bind || node->pretend || !pt_cpuset_count(&node->cpus))
        return false;
    struct pt_cpuset chosen;
    int before = warnings->count;
    pt_choose_cpus(&step->placement, step->placement.placed[host].first_rank, &node->cpus, &chosen,
                   warnings);
    return warnings->count > before;
}

/* Whether two hosts would deal out their cores in the same way. */
static bool bind_alike(const struct pt_step *step, int a, int b)
{
    const struct pt_step_node *one = &step->nodes[a], *other = &step->nodes[b];
    const struct pt_placed_host *placed = step->placement.placed;
    return one->hardware.gpus == other->hardware.gpus && one->pretend == other->pretend &&
           !memcmp(&one->cpus, &other->cpus, sizeof one->cpus) &&
           step->hosts[a].tasks == step->hosts[b].tasks &&
           step->hosts[a].gpus == step->hosts[b].gpus &&
           !memcmp(placed[a].gpus, placed[b].gpus, (size_t)placed[a].gpu_count);
}

/* One node stands for all that have its trouble. */
static void review_nodes(struct pt_step *step)
{
    struct pt_warnings *warnings = &step->placement.warnings;
    for (int check = 0; check < PT_MAX_WARNINGS; check++)
        for (int host = 0; host < step->host_count; host++)
            if (relay_warning(step, host, check, warnings))
                break;
    for (int host = 0; host < step->host_count; host++)
        if (!(host && bind_alike(step, host - 1, host)) && check_cores(step, host, warnings))
            break;
}

int pt_step_assemble(const struct pt_spec *spec, const struct pt_census *census,
                     struct pt_step *step, struct pt_error *error)
{
    *step = (struct pt_step){.own = census->own, .devices = &census->summary->devices};
    if (add_nodes(step, census, error))
        return -1;
    return spec->per_node ? count_ranks_per_node(step, error) : check_gpu_use(step, error);
}

int pt_step_place(const struct pt_spec *spec, const struct pt_census *census, struct pt_step *step,
                  struct pt_error *error)
{
    *step = (struct pt_step){0};
    struct pt_placement placement;
    struct pt_model_sizes model;
    const char *sizes = census->nodes[0].record.fields[PT_FIELD_SIZES];
    if (*sizes && !pt_model_sizes_parse(sizes, &model))
        return pt_fail(error, "task 0's record of the model is damaged; run the step again");
    if (pt_step_assemble(spec, census, step, error) ||
        pt_place_model(spec, *sizes ? &model : NULL, step->hosts, step->host_count, &placement,
                       error))
        return -1;
    step->placement = placement;
    step->layers = *sizes ? (int)model.layers : 0;
    warn_of_idle_gpus(step, &step->placement.warnings);
    review_nodes(step);
    return spec->strict ? pt_warnings_refuse(&step->placement.warnings, error) : 0;
}

int pt_step_rank(const struct pt_step *step, int task)
{
    return step->placement.placed[step->own].first_rank + task;
}

void pt_step_cpus(const struct pt_step *step, int task, struct pt_cpuset *cpus)
{
    int host = step->own;
    const struct pt_cpuset *allowed = &step->nodes[host].cpus;
    struct pt_warnings reported_already = {0};
    *cpus = (struct pt_cpuset){0};
    if (!step->placement.spec.bind)
        return;
    if (pt_cpuset_count(allowed) < step->hosts[host].tasks) {
        *cpus = *allowed; /* the kernel shares them out better than a fixed assignment */
        return;
    }
    int ranks = step->placement.spec.per_node ? step->hosts[host].tasks : 1;
    for (int i = 0; i < ranks; i++) {
        struct pt_cpuset own;
        pt_choose_cpus(&step->placement, pt_step_rank(step, task) + i, allowed, &own,
                       &reported_already);
        for (int cpu = 0; cpu < PT_MAX_CPUS; cpu++)
            if (pt_cpuset_has(&own, cpu))
                pt_cpuset_add(cpus, cpu);
    }
}

void pt_step_free(struct pt_step *step)
{
    if (step->placement.ranks)
        pt_placement_free(&step->placement);
    for (int host = 0; host < step->host_count; host++)
        if (step->nodes[host].owns_hardware)
            pt_node_free(&step->nodes[host].hardware);
    free(step->hosts);
    free(step->nodes);
}

#define HOST_MARK "pentad-host"

static void print_hex(const unsigned char *bytes, size_t size, FILE *out)
{
    fputc(' ', out);
    for (size_t i = 0; i < size; i++)
        fprintf(out, "%02x", bytes[i]);
}

void pt_step_print_hosts(const struct pt_step *step, FILE *out)
{
    unsigned char record[PT_HARDWARE_RECORD_SIZE];
    for (const struct pt_host *host = step->hosts; host < step->hosts + step->host_count; host++) {
        fputs(HOST_MARK, out);
        print_hex(record, pt_hardware_encode(host->node, record), out);
        print_hex(record, pt_host_encode(host, record), out);
        fputc('\n', out);
    }
    fflush(out);
}

/* In place. Returns the number of bytes. */
static size_t read_hex(char *text)
{
    size_t size = strspn(text, "0123456789abcdef") / 2;
    for (size_t i = 0; i < size; i++)
        text[i] = (char)strtol((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    return size;
}

bool pt_step_read_host(char *line, struct pt_host *host, struct pt_node *node)
{
    if (strncmp(line, HOST_MARK " ", sizeof HOST_MARK) != 0)
        return false;
    char *rest = line + sizeof HOST_MARK, *hardware = strsep(&rest, " ");
    struct pt_error damaged;
    if (!rest || pt_hardware_decode(hardware, read_hex(hardware), node, &damaged))
        return false;
    if (!pt_host_decode(rest, read_hex(rest), host, node, &damaged))
        return true;
    pt_node_free(node);
    return false;
}
