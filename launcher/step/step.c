#include "launcher/step/step.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/step/gpu_use.h"
#include "topology/layout/binding.h"

/* `list` is as in "0-3,8". */
static void add_cpus(struct pt_cpuset *cpus, const char *list)
{
    for (char *end; *list; list = end + (*end == ',')) {
        long first = strtol(list, &end, 10);
        if (end == list || first < 0)
            return;
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        for (long cpu = first; cpu <= last && cpu < PT_MAX_CPUS; cpu++)
            pt_cpuset_add(cpus, (int)cpu);
    }
}

static int add_task(struct pt_step *step, const struct pt_record *records, int task,
                    struct pt_error *error)
{
    const char *const *fields = records[task].fields;
    int64_t leader;
    if (!pt_parse_integer(fields[PT_FIELD_LEADER], 0, task, &leader))
        return pt_fail(error, "task %d does not know which tasks share its node", task);
    if (strcmp(fields[PT_FIELD_LAYOUT], records[0].fields[PT_FIELD_LAYOUT]) != 0)
        return pt_refuse(error, "task %d has the layout %s, but task 0 has %s; give all the same",
                         task, fields[PT_FIELD_LAYOUT], records[0].fields[PT_FIELD_LAYOUT]);

    int host = leader == task ? step->host_count : step->tasks[leader].host;
    struct pt_step_node *node = &step->nodes[host];
    if (leader == task) {
        struct pt_blob encoded = records[task].host;
        if (pt_host_decode(encoded.data, encoded.size, &step->hosts[host], &node->hardware, error))
            return -1;
        node->leader = &records[task];
        node->pretend = fields[PT_FIELD_PRETEND][0];
        step->host_count++;
    }
    step->tasks[task] = (struct pt_step_task){.host = host, .local = node->devices.tasks};
    step->hosts[host].tasks = node->devices.tasks + 1;
    add_cpus(&node->cpus, fields[PT_FIELD_CPUS]);
    pt_devices_add(&node->devices, &node->hardware, &records[task]);
    return 0;
}

static int assemble(struct pt_step *step, const struct pt_record *records, int tasks,
                    struct pt_error *error)
{
    size_t leaders = 1; /* one to spare */
    for (int task = 0; task < tasks; task++)
        leaders += records[task].host.size > 0;
    step->hosts = calloc(leaders, sizeof *step->hosts);
    step->nodes = calloc(leaders, sizeof *step->nodes);
    step->tasks = calloc((unsigned)tasks, sizeof *step->tasks);
    if (!step->hosts || !step->nodes || !step->tasks)
        return pt_out_of_memory(error);
    for (int task = 0; task < tasks; task++)
        if (add_task(step, records, task, error))
            return -1;

    for (int host = 0; host < step->host_count; host++) {
        const struct pt_devices *devices = &step->nodes[host].devices;
        if (pt_devices_check(devices, step->hosts[host].name, error))
            return -1;
        step->hosts[host].gpus = pt_devices_set(devices);
    }
    return 0;
}

/* For per-node: from here on a host's tasks are the ranks that its one task will start. */
static int count_ranks_per_node(struct pt_step *step, struct pt_error *error)
{
    for (int host = 0; host < step->host_count; host++) {
        const struct pt_devices *devices = &step->nodes[host].devices;
        if (devices->tasks > 1)
            return pt_refuse(error,
                             "per-node means one task on each node, but %s has %d; use "
                             "--ntasks-per-node=1, or leave per-node out",
                             step->hosts[host].name, devices->tasks);
        if (!devices->count)
            return pt_refuse(error,
                             "per-node starts a rank for each GPU, but the step has none on %s; "
                             "ask for them with --gpus-per-node",
                             step->hosts[host].name);
        step->hosts[host].tasks = devices->count;
    }
    return 0;
}

/* Each of these returns whether it has warned. One node stands for all that have its trouble. */
typedef bool node_check(const struct pt_step *step, int host, struct pt_warnings *warnings);

static bool check_bound_gpus(const struct pt_step *step, int host, struct pt_warnings *warnings)
{
    return pt_devices_warn_bound(&step->nodes[host].devices, &step->hosts[host], warnings);
}

static bool check_unknown_gpus(const struct pt_step *step, int host, struct pt_warnings *warnings)
{
    return pt_devices_warn_unknown(&step->nodes[host].devices, &step->hosts[host], warnings);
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

int pt_step_assemble(const struct pt_spec *spec, const struct pt_record *records, int tasks,
                     struct pt_step *step, struct pt_error *error)
{
    *step = (struct pt_step){0};
    if (assemble(step, records, tasks, error))
        return -1;
    return spec->per_node ? count_ranks_per_node(step, error) : pt_gpu_use_check(step, error);
}

int pt_step_place(const struct pt_spec *spec, const struct pt_record *records, int tasks,
                  struct pt_step *step, struct pt_error *error)
{
    *step = (struct pt_step){0};
    struct pt_placement placement;
    struct pt_model_sizes model;
    const char *sizes = records[0].fields[PT_FIELD_SIZES];
    if (*sizes && !pt_model_sizes_parse(sizes, &model))
        return pt_fail(error, "task 0's record of the model is damaged; run the step again");
    if (pt_step_assemble(spec, records, tasks, step, error) ||
        pt_place_model(spec, *sizes ? &model : NULL, step->hosts, step->host_count, &placement,
                       error))
        return -1;
    step->placement = placement;
    step->layers = *sizes ? (int)model.layers : 0;

    pt_gpu_use_warn(step, &step->placement.warnings);
    static node_check *const checks[] = {check_bound_gpus, check_unknown_gpus, check_cores};
    for (int i = 0; i < PT_COUNT(checks); i++)
        for (int host = 0; host < step->host_count; host++)
            if (checks[i](step, host, &step->placement.warnings))
                break;
    return spec->strict ? pt_warnings_refuse(&step->placement.warnings, error) : 0;
}

int pt_step_rank(const struct pt_step *step, int task)
{
    return step->placement.placed[step->tasks[task].host].first_rank + step->tasks[task].local;
}

void pt_step_cpus(const struct pt_step *step, int task, struct pt_cpuset *cpus)
{
    int host = step->tasks[task].host;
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
        pt_node_free(&step->nodes[host].hardware);
    free(step->hosts);
    free(step->nodes);
    free(step->tasks);
}
