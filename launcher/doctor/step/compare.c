#include "launcher/doctor/step/compare.h"

#include <stdlib.h>
#include <string.h>

#include "common/text.h"

enum {
    MOST_PARTIES = 8, /* that get a finding, or a mention, of their own */
    MOST_NAMES = 256, /* of facts, over all nodes */
    BRIEF_SIZE = 64,  /* of a hostlist within a message */
};

/* What one node says, to be sorted and counted. */
struct vote {
    const char *value; /* NULL if it has none */
    const struct pt_node_report *voter;
};

/* The nodes that say the same. */
struct party {
    const struct vote *votes;
    int size;
};

struct comparison {
    const struct pt_node_reports *reports;
    struct pt_findings *findings;
    const char *names[MOST_NAMES];
    int name_count;
    /* Each has room for one per node. */
    struct vote *members, *votes;
    struct party *types, *parties;
    const char **nodes;
};

static int compare_values(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : !!a - !!b;
}

static int by_value(const void *a, const void *b)
{
    return compare_values(((const struct vote *)a)->value, ((const struct vote *)b)->value);
}

static int by_size(const void *left, const void *right)
{
    const struct party *a = left, *b = right;
    return a->size != b->size ? b->size - a->size : by_value(a->votes, b->votes);
}

/* Reorders the votes. Fills in parties[count] at most, the largest first, and returns how many. */
static int count_votes(struct vote *votes, int count, struct party *parties)
{
    int found = 0;
    qsort(votes, count, sizeof *votes, by_value);
    for (int i = 0; i < count; i++) {
        if (!i || by_value(&votes[i - 1], &votes[i]))
            parties[found++] = (struct party){&votes[i], 0};
        parties[found - 1].size++;
    }
    qsort(parties, found, sizeof *parties, by_size);
    return found;
}

static const char *value_of(const struct party *party)
{
    return party->votes->value ? party->votes->value : "absent";
}

/* Puts their nodes into `nodes`, and returns how many there are. */
static int list_nodes(const struct comparison *c, const struct party *parties, int count)
{
    int listed = 0;
    for (const struct party *party = parties; party < parties + count; party++)
        for (int i = 0; i < party->size; i++)
            c->nodes[listed++] = party->votes[i].voter->node;
    return listed;
}

static void add(const struct comparison *c, struct pt_finding finding, const struct party *parties,
                int count)
{
    pt_findings_add_for(c->findings, finding, c->nodes, list_nodes(c, parties, count));
}

static void name_odd_ones(const struct comparison *c, const char *name, int count, int voters)
{
    const struct party *most = c->parties;
    char fix[sizeof c->findings->findings->fix] = "";
    list_nodes(c, most, 1);
    pt_append(fix, sizeof fix,
              "make it the same as on %s, or until then keep these nodes out with --exclude",
              pt_name_some(c->nodes, most->size, (char[BRIEF_SIZE]){0}, BRIEF_SIZE));
    for (int i = 1; i < count && i <= MOST_PARTIES; i++) {
        int parties = i == MOST_PARTIES ? count - i : 1;
        add(c,
            pt_finding_of("odd-node", PT_DOUBTFUL, fix,
                          "%s is %s%s, but %s on %d of the %d nodes of this type", name,
                          value_of(&c->parties[i]), parties > 1 ? " or yet otherwise" : "",
                          value_of(most), most->size, voters),
            &c->parties[i], parties);
    }
}

static void name_all_sides(const struct comparison *c, const char *name, int count)
{
    struct pt_finding finding =
        pt_finding_of("odd-node", PT_DOUBTFUL,
                      "find out which is meant, and make it so on all; over more nodes, the doctor "
                      "may find a majority",
                      "%s differs, with no majority:", name);
    for (int i = 0; i < count && i < MOST_PARTIES; i++) {
        char brief[BRIEF_SIZE];
        pt_name_some(c->nodes, list_nodes(c, &c->parties[i], 1), brief, sizeof brief);
        pt_append(finding.message, sizeof finding.message, "%s %s on %s", i ? ";" : "",
                  value_of(&c->parties[i]), brief);
    }
    if (count > MOST_PARTIES)
        pt_append(finding.message, sizeof finding.message, "; and %d more", count - MOST_PARTIES);
    add(c, finding, c->parties, count);
}

/* Fills in `parties`, and returns their number. */
static int poll_nodes(const struct comparison *c, const struct party *voters, const char *name)
{
    for (int i = 0; i < voters->size; i++)
        c->votes[i] = (struct vote){pt_node_report_fact(voters->votes[i].voter, name),
                                    voters->votes[i].voter};
    return count_votes(c->votes, voters->size, c->parties);
}

static void compare_type(const struct comparison *c, const struct party *type)
{
    int agreed = 0;
    bool alike = true;
    for (int i = 0; i < c->name_count; i++) {
        int count = poll_nodes(c, type, c->names[i]);
        if (count == 1)
            agreed += c->parties->votes->value != NULL;
        else if (2 * c->parties->size > type->size)
            name_odd_ones(c, c->names[i], count, type->size);
        else
            name_all_sides(c, c->names[i], count);
        alike &= count == 1;
    }
    if (alike)
        add(c,
            pt_finding_of("odd-node", PT_SOUND, "", "the %d nodes with %s agree in all %d facts",
                          type->size, type->votes->value ? type->votes->value : "no known GPU",
                          agreed),
            type, 1);
}

/* A node that has lost its GPUs looks like this, so it must not pass as a type without comment. */
static void name_loner(const struct comparison *c, const struct party *type)
{
    add(c,
        pt_finding_of("odd-node", PT_DOUBTFUL,
                      "if it should be like the others, check its GPUs and their driver; if not, "
                      "examine it with more nodes of its type",
                      "it is the only node with %s, so it was compared with no other",
                      type->votes->value ? type->votes->value : "no known GPU"),
        type, 1);
}

static void learn_name(struct comparison *c, const char *name)
{
    for (int i = 0; i < c->name_count; i++)
        if (!strcmp(c->names[i], name))
            return;
    if (c->name_count < MOST_NAMES)
        c->names[c->name_count++] = name;
}

/* A node without facts could not be examined, which is a finding already. */
static void compare(struct comparison *c)
{
    struct party all = {c->members, 0};
    for (const struct pt_node_report *at = c->reports->of; at < c->reports->of + c->reports->count;
         at++) {
        if (at->found.fact_count)
            c->members[all.size++] = (struct vote){pt_node_report_fact(at, PT_TYPE_FACT), at};
        for (int i = 0; i < at->found.fact_count; i++)
            learn_name(c, at->found.facts[i].name);
    }
    for (int i = 0; i < c->name_count; i++)
        if (poll_nodes(c, &all, c->names[i]) == 1)
            pt_findings_add_fact(c->findings, c->names[i], "%s", value_of(c->parties));

    int types = all.size > 1 ? count_votes(c->members, all.size, c->types) : 0;
    for (const struct party *type = c->types; type < c->types + types; type++)
        (type->size > 1 ? compare_type : name_loner)(c, type);
}

/* False, with the findings marked as incomplete, if memory runs out. End it even then. */
static bool begin(struct comparison *c, const struct pt_node_reports *reports,
                  struct pt_findings *findings)
{
    size_t room = (size_t)reports->count + 1;
    *c = (struct comparison){.reports = reports,
                             .findings = findings,
                             .members = calloc(room, sizeof *c->members),
                             .votes = calloc(room, sizeof *c->votes),
                             .types = calloc(room, sizeof *c->types),
                             .parties = calloc(room, sizeof *c->parties),
                             .nodes = calloc(room, sizeof *c->nodes)};
    bool has_room = c->members && c->votes && c->types && c->parties && c->nodes;
    findings->incomplete |= !has_room;
    return has_room;
}

static void end(struct comparison *c)
{
    free(c->members);
    free(c->votes);
    free(c->types);
    free(c->parties);
    free(c->nodes);
}

void pt_compare_facts(const struct pt_node_reports *reports, struct pt_findings *findings)
{
    struct comparison c;
    if (begin(&c, reports, findings))
        compare(&c);
    end(&c);
}

/* Equal findings of many nodes become one. */

enum { MOST_WORDINGS = 32 }; /* of one check and verdict; messages can hold a node's own figures */

struct node_finding {
    const struct pt_finding *finding;
    const char *node;
    int position; /* in its node's report */
};

/* Entries with one finding. */
struct wording {
    const struct node_finding *entries;
    int count;
    bool stands_for_others;
};

static int by_topic(const struct pt_finding *a, const struct pt_finding *b)
{
    int order = strcmp(a->check, b->check);
    return order ? order : (int)a->verdict - (int)b->verdict;
}

static int by_wording(const struct pt_finding *a, const struct pt_finding *b)
{
    int order = by_topic(a, b);
    order = order ? order : strcmp(a->message, b->message);
    return order ? order : strcmp(a->fix, b->fix);
}

static int compare_entries(const void *left, const void *right)
{
    const struct node_finding *a = left, *b = right;
    int order = by_wording(a->finding, b->finding);
    return order ? order : a->position - b->position;
}

/* The order in which a node alone would print them. */
static int by_position(const void *left, const void *right)
{
    const struct node_finding *a = ((const struct wording *)left)->entries;
    const struct node_finding *b = ((const struct wording *)right)->entries;
    return a->position != b->position ? a->position - b->position : (a > b) - (a < b);
}

static int find_wordings(const struct node_finding *entries, int count, struct wording *wordings)
{
    int found = 0, of_topic = 0;
    for (int i = 0; i < count; i++) {
        if (!i || by_topic(entries[i - 1].finding, entries[i].finding))
            of_topic = 0;
        if (of_topic <= MOST_WORDINGS &&
            (!i || by_wording(entries[i - 1].finding, entries[i].finding)))
            wordings[found++] = (struct wording){&entries[i], 0, of_topic++ == MOST_WORDINGS};
        wordings[found - 1].count++;
    }
    return found;
}

static void add_wording(const struct wording *wording, const char **nodes,
                        struct pt_findings *findings)
{
    struct pt_finding finding = *wording->entries->finding;
    if (wording->stands_for_others)
        finding = pt_finding_of(finding.check, finding.verdict,
                                finding.verdict < PT_DOUBTFUL
                                    ? ""
                                    : "run `pentad doctor` on fewer nodes to see each one's own",
                                "more of this sort, such as: %s", finding.message);
    for (int i = 0; i < wording->count; i++)
        nodes[i] = wording->entries[i].node;
    pt_findings_add_for(findings, finding, nodes, wording->count);
}

static int list_entries(const struct pt_node_reports *reports, struct node_finding *entries)
{
    int count = 0;
    for (const struct pt_node_report *at = reports->of; at < reports->of + reports->count; at++)
        for (int i = 0; i < at->found.finding_count; i++)
            entries[count++] = (struct node_finding){&at->found.findings[i], at->node, i};
    qsort(entries, count, sizeof *entries, compare_entries);
    return count;
}

void pt_merge_findings(const struct pt_node_reports *reports, struct pt_findings *findings)
{
    size_t room = 1;
    for (int i = 0; i < reports->count; i++)
        room += reports->of[i].found.finding_count;
    struct node_finding *entries = calloc(room, sizeof *entries);
    struct wording *wordings = calloc(room, sizeof *wordings);
    const char **nodes = calloc(room, sizeof *nodes);
    if (entries && wordings && nodes) {
        int count = find_wordings(entries, list_entries(reports, entries), wordings);
        qsort(wordings, count, sizeof *wordings, by_position);
        for (int i = 0; i < count; i++)
            add_wording(&wordings[i], nodes, findings);
    } else {
        findings->incomplete = true;
    }
    free(entries);
    free(wordings);
    free(nodes);
}

/* What the nodes have found about a directory. */

/* Of the median. File servers share themselves out unevenly, so only a wide gap means anything. */
#define SLOW_SHARE 0.25

struct node_rate {
    double rate;
    const char *node;
};

static void name_strangers(const struct comparison *c, int voters, const char *directory)
{
    static const char fix[] = "mount one file system there on all nodes, if checkpoints or data "
                              "are to be in it; a directory that is meant to be local is fine";
    int count = count_votes(c->votes, voters, c->parties);
    const struct party *most = c->parties;
    bool shared = count == 1, majority = !shared && 2 * most->size > voters;
    struct pt_finding finding =
        shared     ? pt_finding_of("folder-shared", PT_SOUND, "",
                                   "all %d nodes see the same directory at %s", voters, directory)
        : majority ? pt_finding_of("folder-shared", PT_DOUBTFUL, fix,
                                   "%s is not the directory that %d of the %d nodes share",
                                   directory, most->size, voters)
                   : pt_finding_of("folder-shared", PT_DOUBTFUL, fix,
                                   "%s is not shared: no more than %d of the %d nodes see the same "
                                   "directory there",
                                   directory, most->size, voters);
    add(c, finding, most + majority, count - majority);
}

void pt_compare_sharing(const struct pt_node_reports *reports, const char *directory,
                        struct pt_findings *findings)
{
    struct comparison c;
    bool has_room = begin(&c, reports, findings);
    int voters = 0;
    for (int i = 0; has_room && i < reports->count; i++) {
        const char *maker = pt_node_report_fact(&reports->of[i], PT_DIRECTORY_FACT);
        if (maker)
            c.votes[voters++] = (struct vote){maker, &reports->of[i]};
    }
    if (voters > 1)
        name_strangers(&c, voters, directory);
    end(&c);
}

static int by_rate(const void *left, const void *right)
{
    const struct node_rate *a = left, *b = right;
    return (a->rate > b->rate) - (a->rate < b->rate);
}

static int take_samples(const struct pt_node_reports *reports, const char *subject,
                        struct node_rate *samples)
{
    int count = 0;
    for (const struct pt_node_report *at = reports->of; at < reports->of + reports->count; at++) {
        for (int i = 0; i < at->found.rate_count; i++) {
            if (!strcmp(at->found.rates[i].subject, subject)) {
                samples[count++] = (struct node_rate){at->found.rates[i].median, at->node};
                break;
            }
        }
    }
    qsort(samples, count, sizeof *samples, by_rate);
    return count;
}

static void compare_rate(const struct node_rate *samples, int count, const char *subject,
                         const char *directory, const char **nodes, struct pt_findings *findings)
{
    struct pt_rate rate = {.median = samples[count / 2].rate, .low = samples[0].rate};
    snprintf(rate.subject, sizeof rate.subject, "%s", subject);
    snprintf(rate.slowest, sizeof rate.slowest, "%s", samples[0].node);
    snprintf(rate.method, sizeof rate.method, "one stream%s, past the page cache",
             count > 1 ? " from each node at once" : "");
    pt_findings_add_rate(findings, &rate);

    int slow = 0;
    for (; samples[slow].rate < SLOW_SHARE * rate.median; slow++)
        nodes[slow] = samples[slow].node;
    pt_findings_add_for(
        findings,
        pt_finding_of("folder-rate", PT_DOUBTFUL,
                      "run it again, in case the servers were busy; then check these nodes' mount "
                      "options and their link to the storage",
                      "the %s rate of %s is as low as %.3g GB/s, where the median node has %.3g",
                      subject, directory, rate.low / 1e9, rate.median / 1e9),
        nodes, slow);
}

void pt_compare_directory_rates(const struct pt_node_reports *reports, const char *directory,
                                struct pt_findings *findings)
{
    static const char *const subjects[] = {"write", "read", NULL};
    size_t room = (size_t)reports->count + 1;
    struct node_rate *samples = calloc(room, sizeof *samples);
    const char **nodes = calloc(room, sizeof *nodes);
    for (const char *const *subject = subjects; samples && nodes && *subject; subject++) {
        int count = take_samples(reports, *subject, samples);
        if (count)
            compare_rate(samples, count, *subject, directory, nodes, findings);
    }
    findings->incomplete |= !samples || !nodes;
    free(samples);
    free(nodes);
}
