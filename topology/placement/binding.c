/* Choosing the cores of a task. */
#include "topology/placement/placement.h"

#include "common/arithmetic.h"

enum { FREE = -1 };

/* Deals out the allowed cores of one host. Every task deals the whole hand, and keeps its own. */
struct core_deal {
    const struct pt_host *host;
    const struct pt_placed_rank *tasks;
    const struct pt_cpuset *allowed;
    int count;                  /* of cores */
    int core_of[PT_MAX_CPUS];   /* by allowed CPU */
    int first_cpu[PT_MAX_CPUS]; /* by core */
    int owner[PT_MAX_CPUS];     /* by core: a task, or FREE */
    int held[PT_MAX_CPUS];      /* by task: how many cores */
};

/* Numbers the allowed cores in the node's order. A CPU of no known core counts as one itself. */
static void list_cores(struct core_deal *deal)
{
    const struct pt_node *node = deal->host->node;
    int key_of[PT_MAX_CPUS] = {0}, number_of[2 * PT_MAX_CPUS] = {0};
    for (int cpu = 0; cpu < PT_MAX_CPUS; cpu++) {
        bool known = cpu < node->cpu_count && node->cores[cpu] >= 0;
        key_of[cpu] = known ? node->cores[cpu] : PT_MAX_CPUS + cpu;
        number_of[key_of[cpu]] |= pt_cpuset_has(deal->allowed, cpu);
    }
    for (int key = 0; key < PT_COUNT(number_of); key++)
        if (number_of[key])
            number_of[key] = deal->count++;
    for (int cpu = PT_MAX_CPUS - 1; cpu >= 0; cpu--) {
        if (!pt_cpuset_has(deal->allowed, cpu))
            continue;
        int core = deal->core_of[cpu] = number_of[key_of[cpu]];
        deal->first_cpu[core] = cpu;
        deal->owner[core] = FREE;
    }
}

/* The CPUs near the task's GPU; NULL if it has no GPU, or they are unknown. */
static const struct pt_cpuset *near_cpus(const struct core_deal *deal, int task)
{
    int gpu = deal->tasks[task].gpu;
    const struct pt_cpuset *cpus = gpu < 0 ? NULL : &deal->host->node->gpus[gpu].cpus;
    return cpus && pt_cpuset_count(cpus) ? cpus : NULL;
}

/* Gives the task up to `wanted` free cores out of `cpus`, and returns how many. */
static int take(struct core_deal *deal, int task, const struct pt_cpuset *cpus, int wanted)
{
    int taken = 0;
    for (int core = 0; core < deal->count && taken < wanted; core++) {
        if (deal->owner[core] == FREE && pt_cpuset_has(cpus, deal->first_cpu[core])) {
            deal->owner[core] = task;
            taken++;
        }
    }
    deal->held[task] += taken;
    return taken;
}

/* An equal part of the cores in `near`, among the tasks that are near any of them. */
static int near_share(const struct core_deal *deal, int task, const struct pt_cpuset *near)
{
    int cores = 0, sharers = 1;
    for (int core = 0; core < deal->count; core++)
        cores += pt_cpuset_has(near, deal->first_cpu[core]);
    for (int other = 0; other < deal->host->tasks; other++) {
        const struct pt_cpuset *theirs = near_cpus(deal, other);
        struct pt_cpuset both = theirs ? pt_cpuset_and(near, theirs) : (struct pt_cpuset){0};
        sharers += other != task && pt_cpuset_count(&both);
    }
    return (int)pt_max(1, cores / sharers);
}

/* No task takes more than its fair share until each has some, so there is enough for the last. */
static void deal_cores(struct core_deal *deal)
{
    int tasks = deal->host->tasks, fair = deal->count / tasks;
    for (int task = 0; task < tasks; task++) {
        const struct pt_cpuset *near = near_cpus(deal, task);
        if (near)
            take(deal, task, near, (int)pt_min(fair, near_share(deal, task, near)));
    }
    for (int task = 0; task < tasks; task++)
        if (!deal->held[task])
            take(deal, task, deal->allowed, fair);
    for (int taken = 1; taken;) {
        taken = 0;
        for (int task = 0; task < tasks; task++)
            if (near_cpus(deal, task))
                taken += take(deal, task, near_cpus(deal, task), 1);
    }
}

static struct pt_cpuset cpus_of(const struct core_deal *deal, int task)
{
    struct pt_cpuset cpus = {0};
    if (deal->count < deal->host->tasks) {
        if (near_cpus(deal, task))
            cpus = pt_cpuset_and(near_cpus(deal, task), deal->allowed);
        return pt_cpuset_count(&cpus) ? cpus : *deal->allowed;
    }
    for (int cpu = 0; cpu < PT_MAX_CPUS; cpu++)
        if (pt_cpuset_has(deal->allowed, cpu) && deal->owner[deal->core_of[cpu]] == task)
            pt_cpuset_add(&cpus, cpu);
    return cpus;
}

static void review(const struct core_deal *deal, struct pt_warnings *warnings)
{
    int tasks = deal->host->tasks, starved = 0, far = 0;
    for (int task = 0; task < tasks; task++) {
        const struct pt_cpuset *near = near_cpus(deal, task);
        starved += deal->count < tasks || deal->held[task] == 1;
        if (near) {
            struct pt_cpuset own = cpus_of(deal, task), both = pt_cpuset_and(&own, near);
            far += !pt_cpuset_count(&both);
        }
    }
    if (starved)
        pt_warn(warnings,
                "on %s, %d of %d tasks have at most one core, for which NCCL's threads and the "
                "data loader compete; ask for more with --cpus-per-task",
                deal->host->name, starved, tasks);
    if (far)
        pt_warn(warnings,
                "on %s, %d of %d tasks have no core near their GPU; ask for whole nodes with "
                "--exclusive, or use --gres-flags=enforce-binding",
                deal->host->name, far, tasks);
}

void pt_choose_cpus(const struct pt_placement *placement, int rank, const struct pt_cpuset *allowed,
                    struct pt_cpuset *chosen, struct pt_warnings *warnings)
{
    const struct pt_placed_rank *own = &placement->ranks[rank];
    struct core_deal deal = {
        .host = &placement->hosts[own->host], .tasks = own - own->local_rank, .allowed = allowed};
    list_cores(&deal);
    if (deal.count >= deal.host->tasks)
        deal_cores(&deal);
    if (deal.host->gpus)
        review(&deal, warnings);
    *chosen = cpus_of(&deal, own->local_rank);
}
