/*
 * usage: exchange step NODES | host | gathered | kept
 * For limits.bash: hands the launcher's and the store's readers what only other tasks can send,
 * and ends as pentad would. The last three are past a limit.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/rendezvous/membership.h"
#include "common/rendezvous/server.h"
#include "common/text.h"
#include "tests/launcher/launch/steps.h"

static int place_step(int nodes, struct pt_error *error)
{
    struct generated_step step = {.nodes = nodes, .kinds = 1};
    size_t bytes[3];
    int ranks = generate_step(&step, error) ? -1 : receive_step(&step, bytes, error);
    if (ranks > 0)
        printf("%d ranks\n", ranks);
    free_generated_step(&step);
    return ranks < 0 ? -1 : 0;
}

static int claim_too_many_gpus(const struct pt_node *node, struct pt_error *error)
{
    static unsigned char encoded[PT_HARDWARE_RECORD_SIZE];
    struct pt_node decoded;
    size_t size = pt_hardware_encode(node, encoded);
    memset(encoded + 1, 0xff, 4); /* after the version comes the number of GPUs */
    return pt_hardware_decode(encoded, size, &decoded, error);
}

/* Ranks make the request, with the largest record, until the job fails. Rank 0 only listens. */
static int flood(enum pt_frame_type request, struct pt_error *error)
{
    static const unsigned char value[PT_LARGEST_RECORD];
    static struct pt_inbox inbox;
    const struct pt_store_options options = {.secret = "", .world = 1 << 14};
    int pair[2];
    struct pt_store_membership *membership = pt_membership_new(&options, NULL);
    if (!membership || socketpair(AF_UNIX, SOCK_STREAM, 0, pair))
        abort();
    for (int rank = 0; rank < options.world && !pt_membership_has_failed(membership); rank++) {
        char key[16];
        snprintf(key, sizeof key, "%d", rank);
        pt_membership_admit(membership, rank ? -1 : pair[1],
                            &(struct pt_frame){PT_FRAME_HELLO, rank, key, value, PT_HELLO_TERMS},
                            0);
        if (rank)
            pt_membership_handle(membership, rank,
                                 &(struct pt_frame){request, 0, key, value, sizeof value}, 0);
    }
    pt_membership_free(membership);
    struct pt_frame frame;
    while (pt_frame_receive(pair[0], &inbox, &frame) == PT_INBOX_FRAME) {
        if (frame.type == PT_FRAME_FAILED) {
            pt_frame_to_error(&frame, error);
            return -1;
        }
    }
    return 0;
}

static int run(const char *what, const char *count, const struct pt_node *node,
               struct pt_error *error)
{
    int64_t nodes;
    if (!strcmp(what, "step") && count && pt_parse_integer(count, 1, PT_MAX_HOSTS, &nodes))
        return place_step((int)nodes, error);
    if (!strcmp(what, "host"))
        return claim_too_many_gpus(node, error);
    if (!strcmp(what, "gathered"))
        return flood(PT_FRAME_GATHER, error);
    if (!strcmp(what, "kept"))
        return flood(PT_FRAME_PUT, error);
    return pt_refuse(error, "usage: exchange step NODES | host | gathered | kept");
}

int main(int argc, char **argv)
{
    struct pt_error error;
    struct pt_node node;
    bool failed = pt_node_read("dgx-h100", &node, &error) ||
                  run(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : NULL, &node, &error);
    pt_node_free(&node);
    if (failed)
        fprintf(stderr, "pentad: %s\n", error.message);
    return failed ? (int)error.status : 0;
}
