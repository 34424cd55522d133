/* Properties of placement and binding. */
#include "tests/topology/properties.h"

#include <stdio.h>

#include "tests/topology/placement/jobs.h"
#include "topology/placement/placement.h"

enum { FEW_HOSTS = 7, MOST_RANKS = JOB_HOSTS * (JOB_GPUS + 1) }; /* a few are solved exactly */

/* Most are small, since those cost least. */
static bool draw_placed(uint64_t *seed, struct job *job, struct pt_placement *placement)
{
    draw_job(seed, draw(seed, 4) ? FEW_HOSTS : JOB_HOSTS, job);
    return place_job(job, job->hosts, placement);
}

static void check_devices(const struct pt_placement *placement, int index)
{
    const struct pt_host *host = &placement->hosts[index];
    const struct pt_placed_host *placed = &placement->placed[index];
    uint64_t visible = 0;
    for (int i = 0; i < placed->gpu_count; i++)
        visible |= pt_bit(placed->gpus[i]);
    assert_int_equal(visible, host->gpus);
    assert_int_equal(placed->gpu_count, __builtin_popcountll(host->gpus));

    /* So no GPU has a second rank while another has none. */
    for (int task = 0; task < host->tasks; task++) {
        const struct pt_placed_rank *rank = &placement->ranks[placed->first_rank + task];
        assert_int_equal(rank->gpu, visible ? placed->gpus[task % placed->gpu_count] : -1);
        uint64_t nics = rank->gpu < 0 ? 0 : host->node->gpus[rank->gpu].nics;
        assert_true(rank->nic < 0 ? !nics : nics & pt_bit(rank->nic));
    }
    if (visible && host->tasks > placed->gpu_count)
        assert_true(placement->warnings.count > 0);
}

static bool each_host_has_one_run_of_ranks_on_its_own_gpus(uint64_t *seed)
{
    struct job job;
    struct pt_placement placement;
    if (!draw_placed(seed, &job, &placement))
        return false;
    int rank = 0;
    for (int position = 0; position < job.count; position++) {
        int host = placement.order[position];
        assert_in_range(host, 0, job.count - 1);
        assert_int_equal(placement.placed[host].group_rank, position);
        assert_int_equal(placement.placed[host].first_rank, rank);
        for (int task = 0; task < job.hosts[host].tasks; task++, rank++) {
            assert_int_equal(placement.ranks[rank].host, host);
            assert_int_equal(placement.ranks[rank].local_rank, task);
        }
        check_devices(&placement, host);
    }
    assert_int_equal(rank, placement.spec.world);
    pt_placement_free(&placement);
    return true;
}

/* Frees both. */
static void assert_same_ranks(struct pt_placement *a, struct pt_placement *b)
{
    assert_int_equal(a->spec.world, b->spec.world);
    assert_memory_equal(a->ranks, b->ranks, a->spec.world * sizeof *a->ranks);
    assert_memory_equal(a->placed, b->placed, a->host_count * sizeof *a->placed);
    assert_int_equal(a->warnings.count, b->warnings.count);
    pt_placement_free(a);
    pt_placement_free(b);
}

/* As in a live step, where each node works from its own copy of the others' records. */
static bool every_node_reaches_the_same_placement(uint64_t *seed)
{
    static unsigned char record[PT_HARDWARE_RECORD_SIZE];
    struct job job;
    struct pt_placement ours, theirs;
    if (!draw_placed(seed, &job, &ours))
        return false;
    struct pt_host hosts[JOB_HOSTS];
    struct pt_node nodes[JOB_HOSTS];
    for (int i = 0; i < job.count; i++) {
        assert_ok(pt_hardware_decode(record, pt_hardware_encode(job.hosts[i].node, record),
                                     &nodes[i], &error));
        assert_ok(pt_host_decode(record, pt_host_encode(&job.hosts[i], record), &hosts[i],
                                 &nodes[i], &error));
    }
    assert_true(place_job(&job, hosts, &theirs));
    for (int i = 0; i < ours.warnings.count; i++)
        assert_string_equal(ours.warnings.messages[i], theirs.warnings.messages[i]);
    assert_same_ranks(&ours, &theirs);
    for (int i = 0; i < job.count; i++)
        pt_node_free(&nodes[i]);
    return true;
}

static void put_prefix(char *name, size_t size, char prefix)
{
    assert_true(strlen(name) + 1 < size);
    if (*name) {
        memmove(name + 1, name, strlen(name) + 1);
        *name = prefix;
    }
}

static bool names_count_only_by_their_order(uint64_t *seed)
{
    struct job job;
    struct pt_placement before, after;
    if (!draw_placed(seed, &job, &before))
        return false;
    char prefix = (char)('A' + draw(seed, 26));
    for (struct pt_host *host = job.hosts; host < job.hosts + job.count; host++) {
        put_prefix(host->name, sizeof host->name, prefix);
        put_prefix(host->path.block, sizeof host->path.block, prefix);
        for (int level = 0; level < host->path.depth; level++)
            put_prefix(host->path.switches[level], PT_SWITCH_NAME_SIZE, prefix);
    }
    assert_true(place_job(&job, job.hosts, &after));
    assert_same_ranks(&before, &after);
    return true;
}

static bool strict_refuses_exactly_what_has_a_warning(uint64_t *seed)
{
    struct job job;
    struct pt_placement lenient, strict;
    if (!draw_placed(seed, &job, &lenient))
        return false;
    job.spec.strict = true;
    bool placed = place_job(&job, job.hosts, &strict);
    assert_int_equal(placed, lenient.warnings.count == 0);
    if (placed)
        assert_same_ranks(&lenient, &strict);
    else
        pt_placement_free(&lenient);
    return true;
}

/* The promises on cross-switch traffic are for one GPU type, in a fabric that is known. */
static bool has_promise(const struct pt_placement *placement)
{
    for (int i = 0; i < placement->host_count; i++)
        if (placement->hosts[i].path.depth < 2)
            return false;
    return placement->types.count == 1;
}

/* With the hosts in `order`: each flow, times the levels of switches that it leaves. */
static int64_t cross_switch_traffic(const struct pt_placement *placement, const int *order)
{
    int host_of[MOST_RANKS] = {0};
    for (int i = 0, rank = 0; i < placement->host_count; i++)
        for (int task = 0; task < placement->hosts[order[i]].tasks; task++)
            host_of[rank++] = order[i];
    struct pt_flows flows;
    assert_ok(pt_flows_build(&placement->spec, &placement->weights, &flows, &error));
    int64_t traffic = 0;
    for (int rank = 0; rank < placement->spec.world; rank++) {
        struct pt_flow list[PT_MAX_FLOWS];
        const struct pt_path *path = &placement->hosts[host_of[rank]].path;
        int rack = placement->placed[host_of[rank]].rack;
        for (int i = pt_flows_of(&flows, rank, list); i--;) {
            int peer = host_of[list[i].peer];
            if (rack == PT_NO_RACK || rack != placement->placed[peer].rack)
                traffic += (int64_t)list[i].weight *
                           (path->depth - pt_path_shared(path, &placement->hosts[peer].path));
        }
    }
    pt_flows_free(&flows);
    return traffic;
}

static int as_slurm(const struct pt_host *a, const struct pt_host *b)
{
    return (int)(a - b);
}

static int by_name(const struct pt_host *a, const struct pt_host *b)
{
    return strverscmp(a->name, b->name);
}

static int by_switch(const struct pt_host *a, const struct pt_host *b)
{
    return pt_path_compare(&a->path, &b->path);
}

static bool no_sorted_order_crosses_switches_less(uint64_t *seed)
{
    static int (*const sorts[])(const struct pt_host *,
                                const struct pt_host *) = {as_slurm, by_name, by_switch};
    struct job job;
    struct pt_placement placement;
    if (!draw_placed(seed, &job, &placement))
        return false;
    bool promised = has_promise(&placement);
    for (int sort = 0; promised && sort < PT_COUNT(sorts); sort++) {
        int order[JOB_HOSTS] = {0};
        for (int host = 0, at; host < job.count; order[at] = host++)
            for (at = host; at && sorts[sort](&job.hosts[order[at - 1]], &job.hosts[host]) > 0;
                 at--)
                order[at] = order[at - 1];
        assert_in_range(cross_switch_traffic(&placement, placement.order), 0,
                        cross_switch_traffic(&placement, order));
    }
    pt_placement_free(&placement);
    return promised;
}

/* Slurm's order breaks ties and is a baseline. Any result is within 2% of the least traffic. */
static bool the_order_of_the_records_makes_a_small_job_no_worse(uint64_t *seed)
{
    struct job job;
    struct pt_host hosts[JOB_HOSTS];
    struct pt_placement first, second;
    int order[JOB_HOSTS];
    draw_job(seed, FEW_HOSTS, &job);
    draw_permutation(seed, order, job.count);
    for (int i = 0; i < job.count; i++)
        hosts[i] = job.hosts[order[i]];
    bool placed = place_job(&job, job.hosts, &first);
    assert_int_equal(place_job(&job, hosts, &second), placed);
    if (!placed)
        return false;
    assert_int_equal(first.arrangement.boundary, second.arrangement.boundary);
    for (int rank = 0; rank < first.spec.world; rank++)
        assert_int_equal(first.placed[first.ranks[rank].host].type,
                         second.placed[second.ranks[rank].host].type);
    bool promised = has_promise(&first);
    if (promised) {
        int64_t traffic = cross_switch_traffic(&first, first.order);
        assert_in_range(cross_switch_traffic(&second, second.order), traffic * 100 / 102,
                        traffic * 102 / 100 + 1);
    }
    pt_placement_free(&first);
    pt_placement_free(&second);
    return promised;
}

/* A CPU that the node's description lacks is a core of its own. */
static int core_of(const struct pt_node *node, int cpu)
{
    return cpu < node->cpu_count ? node->cores[cpu] : cpu;
}

static void check_binding(const struct pt_placement *placement, int index,
                          const struct pt_cpuset *allowed)
{
    const struct pt_host *host = &placement->hosts[index];
    int owners[JOB_CPUS] = {0}; /* by CPU, as a set of tasks */
    for (int task = 0; task < host->tasks; task++) {
        struct pt_cpuset chosen;
        struct pt_warnings warnings = {0};
        pt_choose_cpus(placement, placement->placed[index].first_rank + task, allowed, &chosen,
                       &warnings);
        struct pt_cpuset inside = pt_cpuset_and(&chosen, allowed);
        assert_true(pt_cpuset_count(&chosen) > 0);
        assert_memory_equal(&inside, &chosen, sizeof chosen);
        for (int cpu = 0; cpu < JOB_CPUS; cpu++)
            owners[cpu] |= pt_cpuset_has(&chosen, cpu) << task;
    }
    struct pt_cpuset cores = {0};
    for (int cpu = 0; cpu < JOB_CPUS; cpu++)
        if (pt_cpuset_has(allowed, cpu))
            pt_cpuset_add(&cores, core_of(host->node, cpu));
    for (int cpu = 0; cpu < JOB_CPUS && pt_cpuset_count(&cores) >= host->tasks; cpu++) {
        int sibling = core_of(host->node, cpu);
        assert_true(__builtin_popcount(owners[cpu]) <= 1);
        if (pt_cpuset_has(allowed, cpu) && pt_cpuset_has(allowed, sibling))
            assert_int_equal(owners[cpu], owners[sibling]);
    }
}

static bool tasks_get_disjoint_whole_cores_out_of_those_allowed(uint64_t *seed)
{
    struct job job;
    struct pt_placement placement;
    draw_job(seed, 2, &job);
    if (!place_job(&job, job.hosts, &placement))
        return false;
    for (int host = 0; host < job.count; host++) {
        struct pt_cpuset allowed = {0};
        for (int left = 1 + draw(seed, 2 * JOB_CPUS); left; left--)
            pt_cpuset_add(&allowed, draw(seed, JOB_CPUS));
        check_binding(&placement, host, &allowed);
    }
    pt_placement_free(&placement);
    return true;
}

int main(void)
{
    static const struct property properties[] = {
        PROPERTY(each_host_has_one_run_of_ranks_on_its_own_gpus, 3000),
        PROPERTY(every_node_reaches_the_same_placement, 1000),
        PROPERTY(names_count_only_by_their_order, 1000),
        PROPERTY(strict_refuses_exactly_what_has_a_warning, 1000),
        PROPERTY(no_sorted_order_crosses_switches_less, 3000),
        PROPERTY(the_order_of_the_records_makes_a_small_job_no_worse, 5000),
        PROPERTY(tasks_get_disjoint_whole_cores_out_of_those_allowed, 3000),
    };
    return check_properties(properties, PT_COUNT(properties));
}
