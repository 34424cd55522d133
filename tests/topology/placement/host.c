/* The record that nodes exchange. */
#include "tests/topology/helpers.h"

#include <stdlib.h>

#include "topology/placement/placement.h"

/* The tests keep the two records end to end. This is the length of the first. */
static size_t hardware_length;

static int decode(const unsigned char *record, size_t length, struct pt_host *host,
                  struct pt_node *node, struct pt_error *error)
{
    size_t first = length < hardware_length ? length : hardware_length;
    if (pt_hardware_decode(record, first, node, error))
        return -1;
    if (!pt_host_decode(record + first, length - first, host, node, error))
        return 0;
    pt_node_free(node);
    return -1;
}

static size_t encode_dgx(struct pt_host *host, struct pt_node *node, unsigned char *record)
{
    assert_ok(pt_node_read("dgx-h100", node, &error));
    node->gpus[7].domain = PT_UNKNOWN_DOMAIN;
    node->gpus[7].vendor = PT_AMD;
    node->gpus[6].peers = 0x81;
    node->gpus[6].partitions = 7;
    node->nics[3].port = PT_PORT_DOWN;
    node->cores[5] = -1;
    node->rack_nodes = 18;
    memcpy(node->clique, "rack.7", sizeof "rack.7");
    pt_cpuset_add(&node->gpus[1].cpus, PT_MAX_CPUS - 1);
    memcpy(node->gpus[2].uuid, "GPU-1234", sizeof "GPU-1234");
    *host = (struct pt_host){.name = "n17", .node = node, .tasks = 6, .gpus = 0xf3};
    pt_path_from_slurm("spine.leaf.n17", "switch.switch.node", "n17", &host->path);
    memcpy(host->path.block, "b2", sizeof "b2");
    hardware_length = pt_hardware_encode(node, record);
    return hardware_length + pt_host_encode(host, record + hardware_length);
}

static void the_records_hold_all_but_the_uuids(void **state)
{
    (void)state;
    unsigned char record[PT_HARDWARE_RECORD_SIZE];
    struct pt_host host, copy;
    struct pt_node node, decoded;
    size_t length = encode_dgx(&host, &node, record);
    assert_in_range(length, 1, 1536);
    assert_ok(decode(record, length, &copy, &decoded, &error));

    assert_string_equal(copy.name, "n17");
    assert_true(copy.node == &decoded && copy.tasks == 6 && copy.gpus == 0xf3);
    assert_true(pt_path_equal(&copy.path, &host.path) && decoded.switched);
    assert_true(decoded.gpu_count == 8 && decoded.nic_count == 8 && decoded.cpu_count == 224);
    assert_int_equal(decoded.rack_nodes, 18);
    assert_string_equal(decoded.clique, "rack.7");
    assert_string_equal(copy.path.block, "b2");
    memset(node.gpus[2].uuid, 0, PT_UUID_SIZE);
    assert_memory_equal(decoded.gpus, node.gpus, 8 * sizeof *node.gpus);
    assert_memory_equal(decoded.nics, node.nics, 8 * sizeof *node.nics);
    assert_memory_equal(decoded.cores, node.cores, 224 * sizeof *node.cores);
    pt_node_free(&node);
    pt_node_free(&decoded);
}

static void a_wrong_length_or_version_is_refused(void **state)
{
    (void)state;
    unsigned char record[PT_HARDWARE_RECORD_SIZE] = {0};
    struct pt_host host;
    struct pt_node node;
    struct pt_error error;
    size_t length = encode_dgx(&host, &node, record);
    pt_node_free(&node);
    for (size_t cut = 0; cut <= length + 1; cut++) {
        if (cut == length)
            continue;
        assert_int_equal(decode(record, cut, &host, &node, &error), -1);
        assert_contains(error.message, "damaged");
    }
    record[0]++;
    assert_int_equal(decode(record, length, &host, &node, &error), -1);
    assert_contains(error.message, "install the same pentad");
}

static void assert_placeable(const struct pt_host *host)
{
    struct pt_spec spec = spec_of("");
    struct pt_placement placement;
    assert_ok(pt_place_model(&spec, NULL, host, 1, &placement, &error));
    for (int rank = 0; rank < host->tasks; rank++) {
        assert_true(placement.ranks[rank].gpu < host->node->gpu_count);
        assert_true(placement.ranks[rank].nic < host->node->nic_count);
    }
    pt_placement_free(&placement);
}

static void whatever_is_accepted_can_be_placed(void **state)
{
    (void)state;
    unsigned char record[PT_HARDWARE_RECORD_SIZE];
    struct pt_host host;
    struct pt_node node;
    size_t length = encode_dgx(&host, &node, record);
    pt_node_free(&node);

    uint64_t seed = 3;
    int accepted = 0, rounds = 5000;
    unsigned char *exact = malloc(length); /* so that a sanitizer sees any overrun */
    assert_non_null(exact);
    for (int round = 0; exact && round < rounds; round++) {
        struct pt_error error;
        memcpy(exact, record, length);
        exact[draw(&seed, (int)length)] = (unsigned char)draw(&seed, 256);
        if (decode(exact, length, &host, &node, &error))
            continue;
        accepted++;
        assert_placeable(&host);
        pt_node_free(&node);
    }
    free(exact);
    assert_in_range(accepted, 1, rounds - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_records_hold_all_but_the_uuids),
        cmocka_unit_test(a_wrong_length_or_version_is_refused),
        cmocka_unit_test(whatever_is_accepted_can_be_placed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
