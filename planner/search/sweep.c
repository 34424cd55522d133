#include "planner/search/sweep.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { MAX_GPUS = 1 << 18, MAX_HALVINGS = 6 };

#define BYTES_PER_GBIT 125e6
#define PAYING 1.5    /* twice the GPUs pay if they are this much faster */
#define TOLERABLE 0.9 /* of the best speed in a sweep of the network */

/* What a node has. A 0 stays as it is in the plan. */
struct link {
    const char *name;
    double gbps, microseconds;
    int nics;
};

/* The latencies are round figures, for one step of a collective. */
static const struct link networks[] = {
    {"InfiniBand, 8 x 400 Gb/s", 3200, 5, 8},
    {"InfiniBand, 4 x 200 Gb/s", 800, 5, 4},
    {"RoCE, 2 x 200 Gb/s", 400, 10, 2},
    {"Ethernet, 100 Gb/s, 30 us", 100, 30, 1},
    {"Ethernet, 25 Gb/s, 50 us", 25, 50, 1},
    {"rented, 10 Gb/s, 0.2 ms", 10, 200, 1},
    {"rented far apart, 1 Gb/s, 20 ms", 1, 20000, 1},
    {0},
};
static const struct link bandwidths[] = {
    {"6400 Gb/s", .gbps = 6400},
    {"3200 Gb/s", .gbps = 3200},
    {"1600 Gb/s", .gbps = 1600},
    {"800 Gb/s", .gbps = 800},
    {"400 Gb/s", .gbps = 400},
    {"200 Gb/s", .gbps = 200},
    {"100 Gb/s", .gbps = 100},
    {"25 Gb/s", .gbps = 25},
    {"10 Gb/s", .gbps = 10},
    {"1 Gb/s", .gbps = 1},
    {0},
};
static const struct link latencies[] = {
    {"2 us", .microseconds = 2},      {"10 us", .microseconds = 10},
    {"50 us", .microseconds = 50},    {"0.2 ms", .microseconds = 200},
    {"1 ms", .microseconds = 1000},   {"5 ms", .microseconds = 5000},
    {"20 ms", .microseconds = 20000}, {0},
};

static const struct {
    const char *name, *title;
    const struct link *links;
} kinds[PT_SWEEP_COUNT] = {
    [PT_SWEEP_GPUS] = {"gpus", "GPUs", NULL},
    [PT_SWEEP_LINKS] = {"links", "Network", networks},
    [PT_SWEEP_BANDWIDTH] = {"bandwidth", "Bandwidth of a node", bandwidths},
    [PT_SWEEP_LATENCY] = {"latency", "Latency", latencies},
    [PT_SWEEP_DEVICES] = {"devices", "Device", NULL},
};

const char *pt_sweep_name(enum pt_sweep_kind kind)
{
    return kinds[kind].name;
}

const char *pt_sweep_title(enum pt_sweep_kind kind)
{
    return kinds[kind].title;
}

static double speed_of(const struct pt_point *point)
{
    const struct pt_outcome *outcome = &point->outcome;
    return pt_outcome_fits(outcome) ? outcome->layout.prediction.tokens_per_second : 0;
}

static struct pt_point *add_point(struct pt_sweep *sweep, const struct pt_sweep_request *request,
                                  const struct pt_planner *planner, const struct pt_spec *spec,
                                  const char *name)
{
    const struct pt_forecast *forecast = request->forecast;
    const struct pt_budget *budget = request->budget;
    struct pt_point *point = &sweep->points[sweep->count++];
    *point = (struct pt_point){0};
    snprintf(point->outcome.name, sizeof point->outcome.name, "%s", name);
    pt_outcome_find(&point->outcome, planner, spec);
    if (!pt_outcome_fits(&point->outcome))
        return point;

    bool same = !strcmp(planner->name, forecast->planner.name);
    double price = pt_budget_mean_price(budget, planner, same ? budget->price : 0);
    point->bill = pt_bill_of(&point->outcome.layout, budget->tokens, price);
    point->worth = speed_of(point) / spec->world /
                   (forecast->layout.prediction.tokens_per_second / forecast->asked.world);
    return point;
}

static void judge_gpus(struct pt_sweep *sweep)
{
    const struct pt_point *last_paying = NULL, *fastest = sweep->points, *slower = NULL;
    for (struct pt_point *point = sweep->points + 1; point < sweep->points + sweep->count;
         point++) {
        if (speed_of(point) > speed_of(fastest))
            fastest = point;
        if (speed_of(point - 1) == 0 || speed_of(point) == 0)
            continue;
        double gain = speed_of(point) / speed_of(point - 1);
        snprintf(point->outcome.remark, PT_REMARK_SIZE, "%.2f times as fast%s", gain,
                 gain < 1        ? ": slower"
                 : gain < PAYING ? ": does not pay"
                                 : "");
        if (gain < PAYING && !last_paying)
            last_paying = point - 1;
        if (gain < 1 && !slower)
            slower = point;
    }
    const size_t size = sizeof sweep->verdict;
    if (speed_of(fastest) == 0)
        pt_append(sweep->verdict, size, "No count of GPUs fits this layout.");
    else if (last_paying)
        pt_append(sweep->verdict, size,
                  "More GPUs stop paying at %s: twice as many gain under %.0f%%.",
                  last_paying->outcome.name, 100 * (PAYING - 1));
    else
        pt_append(sweep->verdict, size, "Each doubling pays, up to %s GPUs.",
                  fastest->outcome.name);
    if (slower)
        pt_append(sweep->verdict, size, " The run is slower on %s than on %s.",
                  slower->outcome.name, slower[-1].outcome.name);
}

/* The batch stays as it is, which is why more GPUs stop paying. */
static void sweep_gpus(struct pt_sweep *sweep, const struct pt_sweep_request *request)
{
    const struct pt_forecast *forecast = request->forecast;
    struct pt_spec spec = forecast->asked;
    spec.given[PT_DP] = false;
    spec.degrees.dp = 0;
    /* A share for each replica has no meaning among other replicas. */
    spec.shares = (struct pt_partition){.measured = pt_partition_given(&spec.shares)};
    int unit = (int)pt_max(forecast->planner.wiring.node_gpus,
                           (int64_t)spec.degrees.tp * spec.degrees.cp * spec.degrees.pp);
    for (int i = 0; i < MAX_HALVINGS && spec.world % (2 * unit) == 0; i++)
        spec.world /= 2;

    /* It ends two points after the fastest, or at the first that is too many to run at all. */
    double best = 0;
    for (int past = 0; past < 2 && spec.world <= pt_max(MAX_GPUS, forecast->asked.world);
         spec.world *= 2) {
        char name[16];
        snprintf(name, sizeof name, "%d", spec.world);
        struct pt_point *point = add_point(sweep, request, &forecast->planner, &spec, name);
        point->planned = spec.world == forecast->asked.world;
        if (spec.world > forecast->asked.world && !point->outcome.runs)
            break;
        past = best > 0 && speed_of(point) < 1.05 * best && spec.world > forecast->asked.world
                   ? past + 1
                   : 0;
        best = fmax(best, speed_of(point));
    }
    judge_gpus(sweep);
}

static void rewire(struct pt_wiring *wiring, const struct link *link)
{
    if (link->gbps > 0)
        wiring->nic.bandwidth = link->gbps * BYTES_PER_GBIT;
    if (link->microseconds > 0)
        wiring->nic.latency = link->microseconds * 1e-6;
    if (link->nics)
        wiring->nics = link->nics;
}

static void sweep_links(struct pt_sweep *sweep, const struct pt_sweep_request *request,
                        const struct link *links)
{
    const struct pt_forecast *forecast = request->forecast;
    const struct pt_point *first = sweep->points, *enough = first;
    for (const struct link *link = links; link->name; link++) {
        struct pt_planner planner = forecast->planner;
        rewire(&planner.wiring, link);
        for (int kind = 0; kind < planner.kinds.count; kind++)
            rewire(&planner.fleets[kind].wiring, link);
        struct pt_point *point = add_point(sweep, request, &planner, &forecast->asked, link->name);
        if (point > first && speed_of(point) > 0 && speed_of(first) > 0)
            pt_outcome_compare(&point->outcome, &first->outcome.layout);
        if (speed_of(point) >= TOLERABLE * speed_of(first))
            enough = point;
    }
    const size_t size = sizeof sweep->verdict;
    if (speed_of(first) == 0)
        pt_append(sweep->verdict, size, "The layout cannot run, whatever the network.");
    else if (forecast->asked.world <= forecast->planner.wiring.node_gpus)
        pt_append(sweep->verdict, size, "One node makes no use of the network.");
    else
        pt_append(sweep->verdict, size, "The last to keep %.0f%% of the best speed is %s.",
                  100 * TOLERABLE, enough->outcome.name);
}

/* The priced first, by cost per token; then the others, by speed. */
static int compare_devices(const void *left, const void *right)
{
    const struct pt_point *a = left, *b = right;
    double cost_a = a->bill.price > 0 ? a->bill.dollars_per_billion_tokens : INFINITY;
    double cost_b = b->bill.price > 0 ? b->bill.dollars_per_billion_tokens : INFINITY;
    if (cost_a != cost_b)
        return cost_a < cost_b ? -1 : 1;
    if (speed_of(a) != speed_of(b))
        return speed_of(a) > speed_of(b) ? -1 : 1;
    return strcmp(a->outcome.name, b->outcome.name);
}

static void add_device(struct pt_sweep *sweep, const struct pt_sweep_request *request,
                       const struct pt_device_kind *device)
{
    const struct pt_forecast *forecast = request->forecast;
    struct pt_planner planner = forecast->planner;
    bool planned = !strcmp(device->name, planner.name);
    bool offered = !request->priced_only && strcmp(device->name, PT_SANDBOX_PRESET) != 0;
    if (!planned && !offered && pt_budget_price(request->budget, device, 0) == 0)
        return;
    if (!planned) {
        planner.fleets[0] =
            (struct pt_fleet){.device = *device, .wiring = pt_wiring_of(NULL, device)};
        planner.divides = false;
        pt_planner_keep(&planner, 0, 1);
    }
    struct pt_point *point = add_point(sweep, request, &planner, &forecast->asked, device->name);
    point->planned = planned;
    double own = pt_budget_mean_price(request->budget, &forecast->planner, request->budget->price);
    if (planned || point->worth == 0)
        return;
    if (own > 0)
        snprintf(point->outcome.remark, PT_REMARK_SIZE, "breaks even at $%.2f an hour",
                 own * point->worth);
    else
        snprintf(point->outcome.remark, PT_REMARK_SIZE, "breaks even at %.2f times the price",
                 point->worth);
}

static void sweep_devices(struct pt_sweep *sweep, const struct pt_sweep_request *request)
{
    for (int i = 0; i < request->kinds->count && sweep->count < PT_MAX_POINTS; i++)
        add_device(sweep, request, &request->kinds->kinds[i]);
    qsort(sweep->points, (size_t)sweep->count, sizeof *sweep->points, compare_devices);

    const size_t size = sizeof sweep->verdict;
    pt_append(sweep->verdict, size, "%d of each, the others in their usual machines.",
              request->forecast->asked.world);
    if (sweep->count > 1 && sweep->points[1].bill.price > 0)
        pt_append(sweep->verdict, size, " Of those with a price, %s costs least per token.",
                  sweep->points[0].outcome.name);
}

void pt_sweep_run(struct pt_sweep *sweep, enum pt_sweep_kind kind,
                  const struct pt_sweep_request *request)
{
    sweep->count = 0;
    sweep->verdict[0] = '\0';
    if (kinds[kind].links)
        sweep_links(sweep, request, kinds[kind].links);
    else if (kind == PT_SWEEP_GPUS)
        sweep_gpus(sweep, request);
    else
        sweep_devices(sweep, request);
}
