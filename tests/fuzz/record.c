/*
 * What tasks send each other, and what the launcher sends the plugin. The first byte says which:
 *
 *     H  a node's hardware as a part, and then its host
 *     S  a node: its tasks' records, each without the release, with NEXT between them
 *     N  a step: likewise its nodes' records, the last of which may be a description
 *     B  a bundle
 *     A  Slurm's list of nodes, a NUL, their counts of tasks, a NUL, and a hub's roll
 *     R  the launcher's reply
 *     K  the copy of a reply that the plugin keeps in the environment
 */
#include <stdlib.h>
#include <string.h>

#include "launcher/launch/exchange/absence.h"
#include "launcher/launch/record.h"
#include "launcher/launch/step.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/placing.h"
#include "tests/fuzz/reply.h"

#define NEXT "\n--\n"

enum { MOST_TASKS = 8 };

static void read_host(struct pt_bytes rest)
{
    struct pt_error error;
    struct pt_host hosts[3];
    struct pt_node node = {0};
    struct pt_bytes hardware;
    if (!pt_parts_take(&rest, &hardware))
        return;
    if (pt_hardware_decode(hardware.data, hardware.size, &node, &error) ||
        pt_host_decode(rest.data, rest.size, &hosts[0], &node, &error)) {
        fuzz_check_refusal(&error);
        pt_node_free(&node);
        return;
    }
    size_t size = hardware.size + rest.size;
    fuzz_check_exchange(&hosts[0]);
    hosts[0].tasks = 1 + (hosts[0].tasks - 1) % (2 * PT_MAX_GPUS);
    hosts[1] = hosts[0];
    hosts[2] = (struct pt_host){.name = "n", .node = fuzz_plain_node(), .tasks = 4, .gpus = 0xf};
    fuzz_place_some(size, hosts, 2 + (int)(size % 2));
    pt_node_free(&node);
}

static void use_step(const struct pt_step *step)
{
    struct pt_cpuset cpus;
    fuzz_check_placement(&step->placement);
    FUZZ_REQUIRE(step->placement.ranks[pt_step_rank(step, 0)].host == step->own);
    pt_step_cpus(step, 0, &cpus);
}

static int place(const struct pt_census *census, struct pt_error *error)
{
    struct pt_spec spec;
    struct pt_step step;
    if (pt_spec_parse(census->nodes[0].record.fields[PT_FIELD_LAYOUT], &spec, error))
        return -1;
    if (spec.automatic) /* the planner comes first */
        return 0;
    int status = pt_step_assemble(&spec, census, &step, error);
    bool small = true; /* placing millions of ranks would only be slow */
    for (int host = 0; !status && host < step.host_count; host++)
        small &= step.hosts[host].tasks <= 2 * PT_MAX_GPUS;
    pt_step_free(&step);
    if (status || !small)
        return status;
    status = pt_step_place(&spec, census, &step, error);
    if (!status)
        use_step(&step);
    pt_step_free(&step);
    return status;
}

/* Each node's description, if it owes one, is the last of the blobs. */
static int read_nodes(const struct pt_blob *blobs, int count, const struct pt_summary *own,
                      struct pt_error *error)
{
    struct pt_blob descriptions[MOST_TASKS];
    for (int i = 0; i < count; i++)
        descriptions[i] = blobs[count - 1];
    struct pt_census census;
    bool failed = pt_census_read(blobs, count, own, &census, error) ||
                  pt_census_complete(&census, descriptions, error) || place(&census, error);
    pt_census_free(&census);
    return failed ? -1 : 0;
}

static int read_tasks(const struct pt_blob *blobs, int count, struct pt_summary *own,
                      struct pt_error *error)
{
    static const int peers[MOST_TASKS] = {0, 1, 2, 3, 4, 5, 6, 7};
    const struct pt_host host = {.name = "n", .node = fuzz_plain_node(), .tasks = count};
    struct pt_blob record = {0};
    bool failed = pt_summarize(&host, blobs, peers, own, error) ||
                  pt_record_encode(&own->record, NULL, &record, error) ||
                  read_nodes(&record, 1, own, error);
    free(record.data);
    return failed ? -1 : 0;
}

static void check_round_trip(struct pt_blob blob)
{
    struct pt_error error;
    struct pt_record record;
    struct pt_blob again;
    if (pt_record_decode(blob, &record, &error))
        return;
    FUZZ_REQUIRE(!pt_record_encode(&record, NULL, &again, &error));
    FUZZ_REQUIRE(again.size == blob.size && !memcmp(again.data, blob.data, blob.size));
    free(again.data);
}

static void read_records(const uint8_t *data, size_t size, bool of_nodes)
{
    struct pt_error error;
    struct pt_blob *blobs = calloc(MOST_TASKS, sizeof *blobs);
    struct pt_summary *own = calloc(1, sizeof *own);
    FUZZ_REQUIRE(blobs && own);
    int count = 0;
    for (const uint8_t *end = data + size; data && count < MOST_TASKS; count++) {
        const uint8_t *mark = memmem(data, end - data, NEXT, strlen(NEXT));
        size_t length = (mark ? mark : end) - data;
        struct pt_blob *blob = &blobs[count];
        blob->size = sizeof PACKAGE_VERSION + length;
        FUZZ_REQUIRE((blob->data = malloc(blob->size)));
        memcpy(stpcpy(blob->data, PACKAGE_VERSION) + 1, data, length);
        check_round_trip(*blob);
        data = mark ? mark + strlen(NEXT) : NULL;
    }
    if (of_nodes ? read_nodes(blobs, count, own, &error) : read_tasks(blobs, count, own, &error)) {
        pt_error_prefix(&error, "a task"); /* which may have said its message already */
        fuzz_check_refusal(&error);
    }
    pt_blobs_free(blobs, count);
    free(own);
}

static void read_bundle(struct pt_bytes bundle)
{
    struct pt_error error;
    struct pt_blob content = {0};
    bool follows[MOST_TASKS] = {0};
    if (pt_bundle_unpack(bundle, 1, follows, MOST_TASKS, &content, &error))
        fuzz_check_refusal(&error);
    FUZZ_REQUIRE(!follows[0] && !follows[1] && content.size <= bundle.size);
    free(content.data);
}

static void read_roll(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size, *first = memchr(data, 0, size);
    const uint8_t *second = first ? memchr(first + 1, 0, end - first - 1) : NULL;
    struct pt_error error;
    if (second && !fuzz_lists_many(data, size) &&
        pt_absence_from_roll((struct pt_bytes){second + 1, end - second - 1}, (const char *)data,
                             (const char *)first + 1, 1, &error))
        fuzz_check_refusal(&error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    switch (size-- ? *data++ : 0) {
    case 'H':
        read_host((struct pt_bytes){data, size});
        break;
    case 'S':
        read_records(data, size, false);
        break;
    case 'N':
        read_records(data, size, true);
        break;
    case 'B':
        read_bundle((struct pt_bytes){data, size});
        break;
    case 'A':
        read_roll(data, size);
        break;
    case 'R':
        fuzz_reply(data, size);
        break;
    case 'K':
        fuzz_kept_reply(data, size);
        break;
    default:
        break;
    }
    return 0;
}
