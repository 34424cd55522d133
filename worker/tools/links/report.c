#include "worker/tools/links/report.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "common/text.h"
#include "worker/monitor/nodes.h"

struct member {
    int first, rank;
};

/* Rates are nccl-tests' bus bandwidth, in bytes a second. */
struct group {
    const struct member *members;
    double rate, best; /* in the median trial, and in the fastest */
};

/* One test, in all of its groups. */
struct outcome {
    const struct pt_link_report *report;
    int test, size, count;
    int64_t bytes, bus_bytes;
    struct member *members; /* [world], group by group */
    struct group *groups;   /* [count] */
    const char **names;     /* room for a group's */
};

static int by_group(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return a->first != b->first ? a->first - b->first : a->rank - b->rank;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static int by_rate(const void *left, const void *right)
{
    return ascending(&((const struct group *)left)->rate, &((const struct group *)right)->rate);
}

static const struct pt_link_timing *timing_of(const struct outcome *outcome, int rank)
{
    return &outcome->report->records[rank].timings[outcome->test];
}

/* A trial lasts until the group's last member is done. */
static struct group rate_group(const struct outcome *outcome, const struct member *members)
{
    double seconds[PT_LINK_TRIALS] = {0}, bytes = (double)outcome->bus_bytes;
    for (int i = 0; i < outcome->size; i++)
        for (int trial = 0; trial < PT_LINK_TRIALS; trial++)
            seconds[trial] =
                fmax(seconds[trial], timing_of(outcome, members[i].rank)->seconds[trial]);
    qsort(seconds, PT_LINK_TRIALS, sizeof *seconds, ascending);
    return (struct group){members, bytes / seconds[PT_LINK_TRIALS / 2], bytes / seconds[0]};
}

/* False if the layout has no such groups. */
static bool sum_up(struct outcome *outcome, int test)
{
    int world = outcome->report->spec->world;
    outcome->test = test;
    const struct pt_link_timing *first = timing_of(outcome, 0);
    if (!first->members)
        return false;
    int parts = pt_link_parts(pt_link_tests[test].transfer, first->members);
    outcome->size = first->members;
    outcome->count = world / outcome->size;
    outcome->bytes = parts * first->part_bytes;
    outcome->bus_bytes = (parts > 1 ? parts - 1 : 1) * first->part_bytes;

    for (int rank = 0; rank < world; rank++)
        outcome->members[rank] = (struct member){timing_of(outcome, rank)->first, rank};
    qsort(outcome->members, world, sizeof *outcome->members, by_group);
    for (int i = 0; i < outcome->count; i++)
        outcome->groups[i] = rate_group(outcome, outcome->members + (ptrdiff_t)i * outcome->size);
    return true;
}

static struct pt_node_list nodes_of(const struct outcome *outcome, const struct group *group)
{
    for (int i = 0; i < outcome->size; i++)
        outcome->names[i] = outcome->report->records[group->members[i].rank].node;
    return pt_node_list_of(outcome->names, outcome->size);
}

static void print_text(struct outcome *outcome, FILE *out)
{
    fprintf(out, "Bus bandwidth on %s, in GB/s, with all groups of a dimension at once\n",
            outcome->report->backend);
    fprintf(out, "%-2s  %-14s %7s %7s %9s %9s %9s  %s\n", "", "operation", "groups", "ranks", "KiB",
            "median", "slowest", "on");
    for (int test = 0; test < PT_LINK_TESTS; test++) {
        if (!sum_up(outcome, test))
            continue;
        qsort(outcome->groups, outcome->count, sizeof *outcome->groups, by_rate);
        const struct group *slowest = outcome->groups;
        pt_print_line(out, "%-2s  %-14s %7d %7d %9.0f %9.3g %9.3g  %s",
                      pt_dimension_name(pt_link_tests[test].dimension),
                      pt_link_tests[test].transfer->name, outcome->count, outcome->size,
                      (double)outcome->bytes / 1024, outcome->groups[outcome->count / 2].rate / 1e9,
                      slowest->rate / 1e9, nodes_of(outcome, slowest).text);
    }
}

/* Takes both over. Returns the array; or NULL, if it was NULL or memory has run out. */
static json_t *append(json_t *array, json_t *item)
{
    if (!json_array_append_new(array, item))
        return array;
    json_decref(array);
    return NULL;
}

static json_t *group_as_json(const struct outcome *outcome, const struct group *group)
{
    json_t *ranks = json_array(), *wrong = json_array();
    for (int i = 0; i < outcome->size; i++) {
        int rank = group->members[i].rank;
        ranks = append(ranks, json_integer(rank));
        if (timing_of(outcome, rank)->wrong)
            wrong = append(wrong, json_integer(rank));
    }
    struct pt_node_list nodes = nodes_of(outcome, group);
    return json_pack("{s:o, s:s, s:f, s:f, s:o}", "ranks", ranks, "nodes",
                     pt_make_plain(nodes.text), "rate", group->rate, "best_rate", group->best,
                     "wrong_ranks", wrong);
}

static json_t *test_as_json(const struct outcome *outcome)
{
    const struct pt_link_test *test = &pt_link_tests[outcome->test];
    json_t *groups = json_array();
    for (int i = 0; i < outcome->count; i++)
        groups = append(groups, group_as_json(outcome, &outcome->groups[i]));
    return json_pack("{s:s, s:s, s:I, s:I, s:o}", "dimension", pt_dimension_name(test->dimension),
                     "operation", test->transfer->name, "bytes", (json_int_t)outcome->bytes,
                     "bus_bytes", (json_int_t)outcome->bus_bytes, "groups", groups);
}

static int print_json(struct outcome *outcome, FILE *out, struct pt_error *error)
{
    const struct pt_link_report *report = outcome->report;
    char layout[PT_SPEC_TEXT_SIZE];
    json_t *tests = json_array();
    for (int test = 0; test < PT_LINK_TESTS; test++)
        if (sum_up(outcome, test))
            tests = append(tests, test_as_json(outcome));
    json_t *whole = json_pack("{s:i, s:s, s:s, s:o}", "format", 1, "backend", report->backend,
                              "layout", pt_spec_format(report->spec, layout), "tests", tests);
    if (!whole)
        return pt_out_of_memory(error);
    json_dumpf(whole, out, JSON_COMPACT | JSON_REAL_PRECISION(6));
    fputc('\n', out);
    json_decref(whole);
    return 0;
}

int pt_link_report_print(const struct pt_link_report *report, FILE *out, struct pt_error *error)
{
    size_t world = report->spec->world;
    struct outcome outcome = {.report = report,
                              .members = calloc(world, sizeof *outcome.members),
                              .groups = calloc(world, sizeof *outcome.groups),
                              .names = calloc(world, sizeof *outcome.names)};
    int status = 0;
    if (!outcome.members || !outcome.groups || !outcome.names)
        status = pt_out_of_memory(error);
    else if (report->json)
        status = print_json(&outcome, out, error);
    else
        print_text(&outcome, out);
    free(outcome.members);
    free(outcome.groups);
    free(outcome.names);
    if (!status && (fflush(out) || ferror(out)))
        return pt_fail(error, "cannot write the rates; check where standard output leads");
    return status;
}
