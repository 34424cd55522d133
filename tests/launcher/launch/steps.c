#include "tests/launcher/launch/steps.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/rendezvous/protocol.h"
#include "common/text.h"
#include "launcher/launch/record.h"

enum { GPUS = 8, NODES_PER_LEAF = 32, LEAVES_PER_SPINE = 8 };

static int task_at(const struct generated_step *step, int node, int position)
{
    return step->cyclic ? position * step->nodes + node : node * GPUS + position;
}

static int summarize(const struct generated_step *step, int index, struct pt_node *node,
                     const int *peers, struct pt_blob *ours, struct pt_summary *summary,
                     struct pt_error *error)
{
    char visible[PT_DEVICE_LIST_SIZE] = "";
    for (int gpu = 0; gpu < GPUS; gpu++) {
        snprintf(node->gpus[gpu].uuid, PT_UUID_SIZE, "GPU-%08x-0000-0000-0000-%012x", index, gpu);
        pt_append(visible, sizeof visible, "%s%s", gpu ? "," : "", node->gpus[gpu].uuid);
        node->nics[gpu].port = gpu < index % step->kinds ? PT_PORT_DOWN : PT_PORT_UP;
    }
    const struct pt_record task = {.fields = {[PT_FIELD_LAYOUT] = GENERATED_LAYOUT,
                                              [PT_FIELD_CPUS] = "0-223",
                                              [PT_FIELD_VISIBLE] = visible}};
    for (int i = 0; i < GPUS; i++)
        if (pt_record_encode(&task, NULL, &ours[i], error))
            return -1;

    struct pt_host host = {.node = node, .path.depth = 3, .path.switches = {"core"}, .tasks = GPUS};
    int leaf = index / NODES_PER_LEAF;
    snprintf(host.name, sizeof host.name, "gpu-%05d", index);
    snprintf(host.path.switches[1], PT_SWITCH_NAME_SIZE, "spine%03d", leaf / LEAVES_PER_SPINE);
    snprintf(host.path.switches[2], PT_SWITCH_NAME_SIZE, "leaf%04d", leaf);
    summary->record.fields[PT_FIELD_ADDRESS] = "192.0.2.100";
    summary->record.fields[PT_FIELD_PORT] = "20000";
    return pt_summarize(&host, ours, peers, summary, error);
}

static int send_record(struct generated_step *step, int round, const int *peers,
                       const struct pt_record *record, struct pt_error *error)
{
    struct pt_blob blob = {0};
    bool failed = (record && pt_record_encode(record, NULL, &blob, error)) ||
                  pt_bundle_pack(peers, round ? 1 : GPUS, pt_blob_bytes(blob),
                                 &step->bundles[round][peers[0]], error);
    free(blob.data);
    return failed ? -1 : 0;
}

static int generate_node(struct generated_step *step, int index, struct pt_node *node,
                         struct pt_error *error)
{
    int peers[GPUS];
    for (int i = 0; i < GPUS; i++)
        peers[i] = task_at(step, index, i);
    struct pt_summary *summary = calloc(1, sizeof *summary);
    struct pt_blob *ours = calloc(GPUS, sizeof *ours);
    bool describes = index > 0 && index < step->kinds;
    bool failed = (!(summary && ours) && pt_out_of_memory(error)) ||
                  summarize(step, index, node, peers, ours, summary, error) ||
                  send_record(step, 0, peers, &summary->record, error) ||
                  (step->kinds > 1 &&
                   send_record(step, 1, peers, describes ? &summary->description : NULL, error)) ||
                  send_record(step, step->rounds - 1, peers, NULL, error);
    if (index == 0) {
        step->first = summary;
        step->ours = ours;
    } else {
        free(summary);
        pt_blobs_free(ours, GPUS);
    }
    return failed ? -1 : 0;
}

int generate_step(struct generated_step *step, struct pt_error *error)
{
    step->tasks = step->nodes * GPUS;
    step->rounds = step->kinds > 1 ? 3 : 2;
    for (int round = 0; round < step->rounds; round++)
        if (!(step->bundles[round] = calloc((size_t)step->tasks, sizeof(struct pt_blob))))
            return pt_out_of_memory(error);
    struct pt_node node;
    int status = pt_node_read("dgx-h100", &node, error);
    for (int index = 0; !status && index < step->nodes; index++)
        status = generate_node(step, index, &node, error);
    pt_node_free(&node);
    return status;
}

static int receive_round(const struct generated_step *step, int round, bool *follows,
                         struct pt_blob **all, size_t *bytes, struct pt_error *error)
{
    *bytes = 0;
    *all = calloc((size_t)step->tasks, sizeof **all);
    if (!*all || !follows)
        return pt_out_of_memory(error);
    for (int task = 0; task < step->tasks; task++) {
        if (!follows[task] && pt_bundle_unpack(pt_blob_bytes(step->bundles[round][task]), task,
                                               follows, step->tasks, &(*all)[task], error))
            return -1;
        *bytes += (*all)[task].size;
    }
    return 0;
}

int receive_step(const struct generated_step *step, size_t bytes[3], struct pt_error *error)
{
    struct pt_blob *heard[3] = {0};
    struct pt_census census = {0};
    struct pt_step placed = {0};
    struct pt_spec spec;
    bool *follows = calloc((size_t)step->tasks, sizeof *follows), failed = false;
    for (int round = 0; !failed && round < step->rounds; round++)
        failed = receive_round(step, round, follows, &heard[round], &bytes[round], error);
    failed = failed || pt_spec_parse(GENERATED_LAYOUT, &spec, error) ||
             pt_census_read(heard[0], step->tasks, step->first, &census, error) ||
             (census.types > 1 && pt_census_complete(&census, heard[1], error)) ||
             pt_step_place(&spec, &census, &placed, error);
    for (int task = 0; !failed && task < GPUS; task++)
        pt_step_cpus(&placed, task, &(struct pt_cpuset){0});
    int ranks = failed ? -1 : placed.placement.spec.world;
    pt_step_free(&placed);
    pt_census_free(&census);
    for (int round = 0; round < step->rounds; round++)
        pt_blobs_free(heard[round], step->tasks);
    free(follows);
    return ranks;
}

size_t bytes_over_tcp(const struct generated_step *step, const size_t bytes[3])
{
    enum { RELAY_MEMBERS = 9 };
    size_t total = 0;
    for (int round = 0; round < step->rounds; round++)
        total += bytes[round] + 2 * (size_t)PT_FRAME_HEADER +
                 PT_PART_HEADER * (size_t)(step->tasks + RELAY_MEMBERS);
    return total;
}

size_t bytes_through_pmix(const struct generated_step *step)
{
    size_t total = 0, fence = (size_t)step->nodes * (sizeof "pentad.arrival" + 1);
    for (int round = 0; round < step->rounds; round++) {
        fence += (size_t)step->nodes * sizeof "pentad.0";
        for (int task = 0; task < step->tasks; task++)
            fence += step->bundles[round][task].size;
        total += fence;
    }
    return total;
}

void free_generated_step(struct generated_step *step)
{
    for (int round = 0; round < step->rounds; round++)
        pt_blobs_free(step->bundles[round], step->tasks);
    pt_blobs_free(step->ours, GPUS);
    free(step->first);
}
