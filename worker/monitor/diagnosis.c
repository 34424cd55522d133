/* Each step shows signs; enough signs of one cause in a few steps make a diagnosis. */
#include "worker/monitor/diagnosis.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "topology/fabric/hostlist.h"

enum {
    HISTORY_STEPS = 8,  /* steps: the bits of a history */
    REPEAT_AFTER = 100, /* steps before the same is told again, once it has gone and come back */
    FIRST_SYMPTOM = PT_CAUSE_IMBALANCE,
    LEAST_USUAL_STEPS = 3,
    MOST_USUAL_STEPS = 64,
};

/* Seconds. Less than these is lost in the noise of a busy host, however short the step. */
#define LEAST_EXCESS 0.005
#define LEAST_LOSS 0.02
#define LEAST_WRITER_WAIT 0.1

/* Shares of a step: what a fault must cost, and what a layout may cost before that is said. */
#define FAULT_SHARE 0.1
#define LAYOUT_SHARE 0.2

/* Ratios to what is usual. */
#define SLOW_RANK 1.2
#define SLOW_LINK 2.0
#define UNEVEN 1.25
#define ROUGHLY 1.5 /* how much longer some work may take than other work of its size */

/* What one step shows of one cause. */
struct sign {
    enum pt_cause cause;
    int rank, dimension; /* as in a diagnosis */
    float lost;          /* a share of the time */
    float size;          /* the figure that the wording gives: mostly a ratio to what is usual */
};

/* The signs of one cause in one place. */
struct evidence {
    struct sign sign; /* with the recent means of `lost` and `size` */
    int64_t seen_at;  /* the latest step that had one */
    int64_t told_at;  /* or 0 */
    uint8_t history;  /* bit i: step seen_at - i had one */
    bool told;        /* since its signs last ceased */
};

struct pt_analyzer {
    int world;
    const struct pt_rank_info *ranks;
    int *order; /* the ranks, with peers side by side */
    int64_t steps;
    /* [PT_CAUSE_COUNT], each one for every rank, every rank's groups, a dimension, or the job. */
    struct evidence *evidence[PT_CAUSE_COUNT];
    int64_t seen_at[PT_CAUSE_COUNT], told_at[PT_CAUSE_COUNT]; /* the latest of any of those */

    /* For finding signs. */
    float *values, *medians, *loads, *usual_loads, *scratch; /* [world], scratch */
    double since_save;                                       /* seconds */
    double usual_compute;
    int usual_steps; /* that it is the mean of */
};

/* A symptom needs more signs than any cause, so that the cause is found first. */
static const struct {
    const char *name;
    int signs; /* in a history */
    bool by_rank, by_dimension;
} causes[PT_CAUSE_COUNT] = {
    [PT_CAUSE_STORAGE] = {"storage",
                          .signs = 3}, /* few, since prefetching makes it come in bursts */
    [PT_CAUSE_CHECKPOINT] = {"checkpoint", .signs = 1},
    [PT_CAUSE_SLOW_RANK] = {"slow_rank", .signs = 6, .by_rank = true},
    [PT_CAUSE_EXPERTS] = {"experts", .signs = 6},
    [PT_CAUSE_SLOW_LINK] = {"slow_link", .signs = 6, .by_rank = true, .by_dimension = true},
    [PT_CAUSE_IMBALANCE] = {"imbalance", .signs = 7},
    [PT_CAUSE_COMMUNICATION] = {"communication", .signs = 7, .by_dimension = true},
    [PT_CAUSE_BUBBLE] = {"bubble", .signs = 7},
    [PT_CAUSE_SLOWDOWN] = {"slowdown", .signs = 7},
};

const char *pt_cause_name(enum pt_cause cause)
{
    return causes[cause].name;
}

static int places_of(const struct pt_analyzer *analyzer, enum pt_cause cause)
{
    return (causes[cause].by_rank ? analyzer->world : 1) *
           (causes[cause].by_dimension ? PT_DIMENSION_COUNT : 1);
}

static int by_work(const void *a, const void *b, void *ranks)
{
    uint64_t one = ((const struct pt_rank_info *)ranks)[*(const int *)a].work;
    uint64_t other = ((const struct pt_rank_info *)ranks)[*(const int *)b].work;
    return (one > other) - (one < other);
}

/* Hoare's selection. Not qsort(), which allocates, and would keep rank 0's device idle longer. */
static float select_nth(float *values, int count, int nth)
{
    for (int low = 0, high = count - 1; low < high;) {
        float pivot = values[nth];
        int i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i <= j) {
                float swapped = values[i];
                values[i++] = values[j];
                values[j--] = swapped;
            }
        }
        low = j < nth ? i : low;
        high = nth < i ? j : high;
    }
    return values[nth];
}

/* Of the ranks from order[first] up to order[end]. */
static float median(const struct pt_analyzer *analyzer, const float *values, int first, int end)
{
    int count = 0;
    for (int i = first; i < end; i++)
        if (!isnan(values[analyzer->order[i]]))
            analyzer->scratch[count++] = values[analyzer->order[i]];
    return count ? select_nth(analyzer->scratch, count, (count - 1) / 2) : NAN;
}

void pt_peers_medians(const struct pt_analyzer *analyzer, const float *values, float *medians)
{
    const int *order = analyzer->order;
    for (int first = 0, end = 0; first < analyzer->world;) {
        while (end < analyzer->world &&
               analyzer->ranks[order[end]].work == analyzer->ranks[order[first]].work)
            end++;
        for (float middle = median(analyzer, values, first, end); first < end; first++)
            medians[order[first]] = middle;
    }
}

int pt_analyzer_open(struct pt_analyzer **analyzer, const struct pt_rank_info *ranks, int world,
                     struct pt_error *error)
{
    struct pt_analyzer *fresh = *analyzer = calloc(1, sizeof *fresh);
    if (!fresh || !(fresh->values = calloc(world, 5 * sizeof(float))) ||
        !(fresh->order = calloc(world, sizeof *fresh->order)))
        return pt_out_of_memory(error);
    fresh->world = world;
    fresh->ranks = ranks;
    fresh->medians = fresh->values + world;
    fresh->loads = fresh->medians + world;
    fresh->usual_loads = fresh->loads + world;
    fresh->scratch = fresh->usual_loads + world;
    for (int rank = 0; rank < world; rank++)
        fresh->order[rank] = rank;
    qsort_r(fresh->order, world, sizeof *fresh->order, by_work, (void *)ranks);
    for (enum pt_cause cause = PT_CAUSE_NONE + 1; cause < PT_CAUSE_COUNT; cause++) {
        fresh->evidence[cause] = calloc(places_of(fresh, cause), sizeof(struct evidence));
        if (!fresh->evidence[cause])
            return pt_out_of_memory(error);
    }
    return 0;
}

void pt_analyzer_close(struct pt_analyzer *analyzer)
{
    if (!analyzer)
        return;
    for (int cause = 0; cause < PT_CAUSE_COUNT; cause++)
        free(analyzer->evidence[cause]);
    free(analyzer->values);
    free(analyzer->order);
    free(analyzer);
}

static uint8_t history_at(const struct evidence *evidence, int64_t step)
{
    int64_t age = step - evidence->seen_at;
    return age < HISTORY_STEPS ? (uint8_t)(evidence->history << age) : 0;
}

static void add_evidence(struct pt_analyzer *analyzer, struct sign sign)
{
    int place = causes[sign.cause].by_rank ? sign.rank : 0;
    if (causes[sign.cause].by_dimension)
        place = place * PT_DIMENSION_COUNT + sign.dimension;
    struct evidence *evidence = &analyzer->evidence[sign.cause][place];
    uint8_t history = history_at(evidence, analyzer->steps);
    float earlier = (float)__builtin_popcount(history);
    sign.lost = (evidence->sign.lost * earlier + sign.lost) / (earlier + 1);
    sign.size = (evidence->sign.size * earlier + sign.size) / (earlier + 1);
    evidence->sign = sign;
    evidence->told = history
                         ? evidence->told
                         : evidence->told_at && analyzer->steps - evidence->told_at < REPEAT_AFTER;
    evidence->history = history | 1;
    evidence->seen_at = analyzer->seen_at[sign.cause] = analyzer->steps;
}

/* What one step's timings show. A rank that waits is a victim, so the signs are in the others. */
struct step_timings {
    struct pt_analyzer *analyzer;
    const struct pt_timings *table;
    int world;
    double mean[PT_TIME_COUNT];
    double length; /* without its checkpoint and evaluation */
};

static bool costs(const struct step_timings *step, double seconds, double share)
{
    return seconds >= LEAST_LOSS && seconds >= share * step->length;
}

static void add(const struct step_timings *step, enum pt_cause cause, int rank, int dimension,
                double seconds, double size)
{
    float lost = (float)fmin(seconds / step->length, 1);
    add_evidence(step->analyzer, (struct sign){cause, rank, dimension, lost, (float)size});
}

/* One rank that waits for its data or its writer holds up all, so the longest wait counts. */
static void look_at_storage(const struct step_timings *step)
{
    const struct pt_timings *table = step->table;
    int reader = 0, writer = 0, readers = 0;
    for (int rank = 1; rank < step->world; rank++) {
        if (table[rank].seconds[PT_TIME_DATA] > table[reader].seconds[PT_TIME_DATA])
            reader = rank;
        if (table[rank].writer_seconds > table[writer].writer_seconds)
            writer = rank;
    }
    double data = table[reader].seconds[PT_TIME_DATA], wait = table[writer].writer_seconds;
    if (costs(step, data, FAULT_SHARE)) {
        for (int rank = 0; rank < step->world; rank++)
            readers += table[rank].seconds[PT_TIME_DATA] >= data / 2;
        add(step, PT_CAUSE_STORAGE, reader, -1, data, readers);
    }

    /* Writers wait for each other, so the slowest cannot be told from here. */
    double share = wait / (step->analyzer->since_save + wait);
    if (wait >= LEAST_WRITER_WAIT && share >= FAULT_SHARE)
        add_evidence(step->analyzer,
                     (struct sign){PT_CAUSE_CHECKPOINT, -1, -1, (float)share, (float)wait});
    if (step->mean[PT_TIME_CHECKPOINT] > 0)
        step->analyzer->since_save = 0;
    step->analyzer->since_save += step->length + step->mean[PT_TIME_EVALUATION];
}

static void look_at_experts(const struct step_timings *step)
{
    struct pt_analyzer *analyzer = step->analyzer;
    int busiest = 0;
    double rounds = 0, wait = step->mean[PT_TIME_WAITING + PT_EP];
    for (int rank = 0; rank < step->world; rank++) {
        analyzer->loads[rank] = step->table[rank].load.rank;
        busiest = analyzer->loads[rank] > analyzer->loads[busiest] ? rank : busiest;
        rounds = fmax(rounds, step->table[rank].load.rounds);
    }
    pt_peers_medians(analyzer, analyzer->loads, analyzer->usual_loads);
    if (!costs(step, wait, FAULT_SHARE))
        return;
    if (analyzer->loads[busiest] >= UNEVEN)
        add(step, PT_CAUSE_EXPERTS, busiest, -1, wait, analyzer->loads[busiest]);
    else if (rounds >= 1.5) /* each layer has a busiest rank of its own */
        add(step, PT_CAUSE_EXPERTS, -1, -1, wait, analyzer->loads[busiest]);
}

static void compare_with_earlier(const struct step_timings *step, double compute)
{
    struct pt_analyzer *analyzer = step->analyzer;
    double usual = analyzer->usual_compute;
    if (analyzer->usual_steps >= LEAST_USUAL_STEPS && compute >= UNEVEN * usual &&
        costs(step, compute - usual, FAULT_SHARE)) {
        add(step, PT_CAUSE_SLOWDOWN, -1, -1, compute - usual, compute / usual);
        return;
    }
    analyzer->usual_steps += analyzer->usual_steps < MOST_USUAL_STEPS;
    analyzer->usual_compute += (compute - usual) / analyzer->usual_steps;
}

/* After look_at_experts(): more tokens excuse a rank that takes longer in proportion. */
static void look_at_compute(const struct step_timings *step)
{
    const struct pt_analyzer *analyzer = step->analyzer;
    float *own = analyzer->values, *usual = analyzer->medians;
    for (int rank = 0; rank < step->world; rank++)
        own[rank] = step->table[rank].seconds[PT_TIME_COMPUTE];
    pt_peers_medians(analyzer, own, usual);

    int laden = 0; /* of the peers that take longest */
    for (int rank = 0; rank < step->world; rank++) {
        double excess = own[rank] - usual[rank], excuse = 1;
        if (analyzer->loads[rank] > analyzer->usual_loads[rank])
            excuse = analyzer->loads[rank] / fmax(analyzer->usual_loads[rank], 0.01);
        if (usual[rank] > 0 && own[rank] >= SLOW_RANK * excuse * usual[rank] &&
            excess >= LEAST_EXCESS && excess >= FAULT_SHARE / 2 * step->length)
            add(step, PT_CAUSE_SLOW_RANK, rank, -1, excess, own[rank] / usual[rank]);
        laden = usual[rank] > usual[laden] ? rank : laden;
    }
    double most = median(analyzer, own, 0, step->world);
    if (most > 0 && usual[laden] >= UNEVEN * most && costs(step, usual[laden] - most, FAULT_SHARE))
        add(step, PT_CAUSE_IMBALANCE, laden, -1, usual[laden] - most, usual[laden] / most);
    compare_with_earlier(step, most);
}

/* Nobody keeps a group's last member waiting, so the shortest wait in it is the network's. */
static void look_at_dimension(const struct step_timings *step, enum pt_dimension dimension)
{
    const struct pt_analyzer *analyzer = step->analyzer;
    const struct pt_rank_info *ranks = analyzer->ranks;
    float *shortest = analyzer->values, *usual = analyzer->medians; /* at each group's first rank */
    double sum = 0;
    int groups = 0;
    for (int rank = 0; rank < step->world; rank++) {
        int first = ranks[rank].groups[dimension];
        float wait = step->table[rank].seconds[PT_TIME_WAITING + dimension];
        shortest[rank] = NAN;
        if (first >= 0 && first <= rank)
            shortest[first] = fminf(shortest[first], wait);
    }
    pt_peers_medians(analyzer, shortest, usual);
    for (int rank = 0; rank < step->world; rank++) {
        if (isnan(shortest[rank]))
            continue;
        double excess = shortest[rank] - usual[rank];
        if (shortest[rank] >= SLOW_LINK * usual[rank] && costs(step, excess, FAULT_SHARE))
            add(step, PT_CAUSE_SLOW_LINK, rank, dimension, excess, excess);
        sum += shortest[rank];
        groups++;
    }
    if (groups && costs(step, sum / groups, LAYOUT_SHARE))
        add(step, PT_CAUSE_COMMUNICATION, -1, dimension, sum / groups, 0);
}

static void find_signs(struct pt_analyzer *analyzer, const struct pt_timings *table)
{
    struct step_timings step = {analyzer, table, .world = analyzer->world};
    for (int rank = 0; rank < step.world; rank++)
        for (int i = 0; i < PT_TIME_COUNT; i++)
            step.mean[i] += table[rank].seconds[i];
    for (int i = 0; i < PT_TIME_COUNT; i++) {
        step.mean[i] /= step.world;
        step.length += i == PT_TIME_CHECKPOINT || i == PT_TIME_EVALUATION ? 0 : step.mean[i];
    }
    if (step.length <= 0)
        return;
    look_at_storage(&step);
    look_at_experts(&step);
    look_at_compute(&step);
    for (enum pt_dimension dimension = 0; dimension < PT_DIMENSION_COUNT; dimension++)
        if (step.mean[PT_TIME_WAITING + dimension] > 0)
            look_at_dimension(&step, dimension);
    if (costs(&step, step.mean[PT_TIME_BUBBLE], LAYOUT_SHARE))
        add(&step, PT_CAUSE_BUBBLE, -1, -1, step.mean[PT_TIME_BUBBLE], 0);
}

static const char *const remedies[PT_DIMENSION_COUNT] = {
    [PT_TP] = "lower tp, or keep each group on one NVLink domain",
    [PT_CP] = "lower cp, or keep each group on one node",
    [PT_DP] = "raise batch, or lower zero",
    [PT_PP] = "lower vpp or pp",
    [PT_EP] = "lower ep, or keep each group on one node",
};

static struct pt_node_list nodes_of_group(const struct pt_analyzer *analyzer,
                                          const struct sign *sign)
{
    const char **names = calloc(analyzer->world, sizeof *names);
    if (!names)
        return (struct pt_node_list){0};
    int count = 0;
    for (int rank = 0; rank < analyzer->world; rank++)
        if (analyzer->ranks[rank].groups[sign->dimension] == sign->rank)
            names[count++] = analyzer->ranks[rank].node;
    struct pt_node_list nodes = pt_node_list_of(names, count);
    free(names);
    return nodes;
}

#define WORD(...) pt_error_set(text, PT_OK, __VA_ARGS__)

static void describe_link(const struct pt_analyzer *analyzer, const struct sign *sign,
                          const char *more, struct pt_error *text)
{
    struct pt_node_list nodes = nodes_of_group(analyzer, sign);
    WORD("a slow link: the %s group of rank %d, on %s, loses %.0f%% of each step more to its "
         "transfers than others do%s; check the links there with pentad doctor",
         pt_dimension_name(sign->dimension), sign->rank, nodes.text[0] ? nodes.text : "many nodes",
         100 * sign->lost, more);
}

/* Whether a rank's stage has enough more to do than most, in FLOPs or in layers, to take so long.
 */
static bool split_explains(const struct pt_analyzer *analyzer, const struct sign *sign)
{
    float *values = analyzer->values;
    double more = 0;
    for (int in_layers = 0; in_layers < 2; in_layers++) {
        for (int rank = 0; rank < analyzer->world; rank++)
            values[rank] =
                in_layers ? analyzer->ranks[rank].stage_layers : analyzer->ranks[rank].stage_flops;
        float usual = median(analyzer, values, 0, analyzer->world);
        more = fmax(more, usual > 0 ? values[sign->rank] / usual : 0);
    }
    return more > 1 && sign->size < ROUGHLY * more;
}

/* The cause, its cost, and what to do. `others` is how many more ranks or groups are hit. */
static void describe_sign(const struct pt_analyzer *analyzer, const struct sign *sign, int others,
                          struct pt_error *text)
{
    char who[128] = "each layer's busiest rank", more[64] = "";
    double lost = 100 * sign->lost, longer = 100 * (sign->size - 1);
    const char *node = sign->rank < 0 ? "" : analyzer->ranks[sign->rank].node;
    if (sign->rank >= 0)
        snprintf(who, sizeof who, "rank %d on %s", sign->rank, node);
    if (sign->cause == PT_CAUSE_STORAGE)
        others = (int)lroundf(sign->size) - 1;
    if (others > 0)
        snprintf(more, sizeof more, ", and %d more %s hit too", others, others > 1 ? "are" : "is");

    switch (sign->cause) {
    case PT_CAUSE_STORAGE:
        WORD("waiting on storage: %s spends %.0f%% of a step waiting for its data%s; copy --data "
             "to a faster or local disk",
             who, lost, more);
        break;
    case PT_CAUSE_CHECKPOINT:
        WORD("waiting on a checkpoint: the last one was still being written when the next was "
             "due, which took %.2g s, or %.0f%% of the time; save less often, or to faster storage",
             sign->size, lost);
        break;
    case PT_CAUSE_SLOW_RANK:
        WORD("%s is %.0f%% slower than its peers%s; look for a hot device or another process "
             "there, or resubmit with --exclude=%s",
             who, longer, more, node);
        break;
    case PT_CAUSE_EXPERTS:
        WORD("the experts are out of balance: %s gets %.0f%% or more over its share of the tokens, "
             "and waiting takes %.0f%% of a step; raise --aux-loss, or lower ep",
             who, sign->rank < 0 ? 25 : longer, lost);
        break;
    case PT_CAUSE_SLOW_LINK:
        describe_link(analyzer, sign, more, text);
        break;
    case PT_CAUSE_IMBALANCE:
        if (split_explains(analyzer, sign))
            WORD("the stages are uneven: %s computes for %.0f%% longer than most ranks, since its "
                 "stage has more to do; use split=auto, or give it fewer layers with split=",
                 who, longer);
        else
            WORD("%s computes for %.0f%% longer than most ranks, which have other work or other "
                 "devices; check its device, or give it less to do",
                 who, longer);
        break;
    case PT_CAUSE_COMMUNICATION:
        WORD("waiting on the network: %s's transfers take %.0f%% of a step; %s",
             pt_dimension_name(sign->dimension), lost, remedies[sign->dimension]);
        break;
    case PT_CAUSE_BUBBLE:
        WORD("the pipeline bubble takes %.0f%% of a step; raise batch, lower mbs or pp, or choose "
             "schedule=interleaved or zero-bubble",
             lost);
        break;
    default:
        WORD("most ranks compute %.0f%% slower than they did; look for hot devices, a power cap "
             "or other processes",
             longer);
    }
}

static bool convinces(const struct pt_analyzer *analyzer, const struct evidence *evidence)
{
    uint8_t history = history_at(evidence, analyzer->steps);
    return history && __builtin_popcount(history) >= causes[evidence->sign.cause].signs;
}

/* The costliest cause; or, if there is none, the first symptom. */
static struct evidence *weigh(const struct pt_analyzer *analyzer)
{
    struct evidence *worst = NULL;
    for (int cause = PT_CAUSE_NONE + 1; cause < PT_CAUSE_COUNT; cause++) {
        if (worst && cause >= FIRST_SYMPTOM)
            break;
        if (!analyzer->seen_at[cause] ||
            analyzer->steps - analyzer->seen_at[cause] >= HISTORY_STEPS)
            continue;
        struct evidence *all = analyzer->evidence[cause], *end = all + places_of(analyzer, cause);
        for (struct evidence *evidence = all; evidence < end; evidence++)
            if (convinces(analyzer, evidence) && (!worst || evidence->sign.lost > worst->sign.lost))
                worst = evidence;
    }
    return worst;
}

/* One line does for all the places that have this cause now. Returns how many there are. */
static int mark_told(struct pt_analyzer *analyzer, enum pt_cause cause)
{
    int count = 0;
    struct evidence *all = analyzer->evidence[cause], *end = all + places_of(analyzer, cause);
    for (struct evidence *evidence = all; evidence < end; evidence++) {
        if (!convinces(analyzer, evidence))
            continue;
        evidence->told = true;
        evidence->told_at = analyzer->told_at[cause] = analyzer->steps;
        count++;
    }
    return count;
}

void pt_diagnose(struct pt_analyzer *analyzer, const struct pt_timings *table,
                 struct pt_diagnosis *diagnosis)
{
    *diagnosis = (struct pt_diagnosis){.rank = -1, .dimension = -1};
    /* The first step connects to peers, loads kernels and touches memory for the first time. */
    if (analyzer->steps++ == 0)
        return;
    find_signs(analyzer, table);
    const struct evidence *worst = weigh(analyzer);
    if (!worst)
        return;
    const struct sign *sign = &worst->sign;
    int64_t told_at = analyzer->told_at[sign->cause];
    diagnosis->cause = sign->cause;
    diagnosis->rank = sign->rank;
    diagnosis->dimension = sign->dimension;
    diagnosis->lost = sign->lost;
    diagnosis->is_news = !worst->told && worst->seen_at == analyzer->steps &&
                         (!told_at || analyzer->steps - told_at >= HISTORY_STEPS);
    if (diagnosis->is_news)
        describe_sign(analyzer, sign, mark_told(analyzer, sign->cause) - 1, &diagnosis->text);
}
