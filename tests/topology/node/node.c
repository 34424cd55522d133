/* What only a live node tells, and how the nodes of a step are compared. */
#include "tests/topology/helpers.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/common/scratch.h"
#include "topology/input.h"
#include "topology/node/sources.h"
#include "topology/placement/placement.h"

enum { HOSTS = 4 };

struct step {
    struct pt_node nodes[HOSTS];
    struct pt_host hosts[HOSTS];
};

static void start_step(struct step *step)
{
    for (int i = 0; i < HOSTS; i++) {
        assert_ok(pt_node_read("dgx-h100", &step->nodes[i], &error));
        step->hosts[i] = (struct pt_host){.node = &step->nodes[i], .tasks = 8, .gpus = 0xff};
        snprintf(step->hosts[i].name, sizeof step->hosts[i].name, "n%d", i + 1);
    }
}

/* Expects one warning that holds `expected`, or none if that is NULL. */
static void finish_step(struct step *step, const char *expected)
{
    struct pt_warnings warnings = {0};
    pt_warn_of_odd_nodes(step->hosts, HOSTS, &warnings);
    for (int i = 0; i < HOSTS; i++)
        pt_node_free(&step->nodes[i]);
    assert_int_equal(warnings.count, expected != NULL);
    if (expected)
        assert_contains(warnings.messages[0], expected);
}

/* As on a live node, its GPU turns to the next one. */
static void kill_port(struct pt_node *node, int nic)
{
    node->nics[nic].port = PT_PORT_DOWN;
    node->gpus[nic].nics = pt_bit(nic ^ 1);
}

static void a_dead_port_is_named_even_if_most_nodes_have_it(void **state)
{
    (void)state;
    struct step step;
    start_step(&step);
    for (int i = 0; i < 3; i++)
        kill_port(&step.nodes[i], 5);
    finish_step(&step, "mlx5_5 is down on n1 but not on n4 (2 more nodes are like it); avoid");

    start_step(&step);
    for (int i = 0; i < HOSTS; i++)
        kill_port(&step.nodes[i], 5);
    finish_step(&step, NULL);
}

static void missing_slow_and_renamed_nics_are_named(void **state)
{
    (void)state;
    struct step step;
    start_step(&step);
    kill_port(&step.nodes[2], 7);
    step.nodes[2].nic_count = 7;
    finish_step(&step, "n3 has no NIC where n1 has mlx5_7;");

    start_step(&step);
    step.nodes[0].nics[2].gbps = 200;
    finish_step(&step, "mlx5_2 runs at 200 Gb/s on n1 but at 400 on n2;");

    start_step(&step);
    pt_input_copy(step.nodes[0].nics[4].name, PT_LABEL_SIZE, "ibp81s0");
    finish_step(&step, "the NIC that is mlx5_4 on n3 is ibp81s0 on n1;");
}

static void another_kind_of_machine_is_not_odd(void **state)
{
    (void)state;
    struct step step;
    start_step(&step);
    pt_node_free(&step.nodes[1]);
    assert_ok(pt_node_read("h100-nvl", &step.nodes[1], &error));
    finish_step(&step, NULL);
}

static void a_partitioned_gpu_matters_if_the_step_has_it(void **state)
{
    (void)state;
    struct step step;
    start_step(&step);
    step.nodes[1].gpus[0].partitions = step.nodes[3].gpus[6].partitions = 7;
    step.hosts[1].gpus = 0xfe;
    finish_step(&step, "GPU 6 of n4 is split into 7 MIG instances; ");
}

static void a_gpu_keeps_its_only_nic_to_itself(void **state)
{
    (void)state;
    struct pt_gpu gpus[] = {{.nics = 3}, {.nics = 1}, {.nics = 0}};
    int nics[PT_MAX_GPUS];
    pt_node_share_nics(&(struct pt_node){.gpu_count = 3, .nic_count = 2, .gpus = gpus}, nics);
    assert_memory_equal(nics, ((int[]){1, 0, -1}), 3 * sizeof *nics);
}

static void read_fixture(const char *name, struct pt_draft *draft)
{
    char path[PATH_MAX], *text;
    *draft = (struct pt_draft){0};
    assert_ok(pt_input_read(source_path(path, name), 1 << 20, &text, &error));
    assert_ok(pt_capture_read(text, draft, &error));
    free(text);
}

static void a_capture_of_this_machine_gains_what_it_cannot_tell(void **state)
{
    (void)state;
    static struct pt_draft live, capture;
    read_fixture("tests/topology/node/node.xml", &live);
    pt_input_copy(live.gpus[1].uuid, PT_UUID_SIZE, "GPU-1");
    pt_input_copy(live.clique, PT_LABEL_SIZE, "rack.7");
    live.nics[1].nic.port = PT_PORT_DOWN;
    for (int nic = 0; nic < live.nic_count; nic++)
        memset(live.nics[nic].nearness, 0, sizeof live.nics[nic].nearness); /* a false PCI tree */

    struct pt_node node;
    read_fixture("tests/topology/node/smi.txt", &capture);
    capture.links = (struct pt_links){0};
    pt_live_overlay(&live, &capture);
    assert_ok(pt_draft_finish(&capture, &node, &error));
    assert_int_equal(pt_node_find_gpu(&node, "GPU-1"), 1);
    assert_string_equal(node.clique, "rack.7");
    assert_true(node.gpus[3].domain == 1 && node.cores[4] == 0);
    assert_true(node.gpus[0].nics == pt_bit(0) && node.gpus[2].nics == pt_bit(2));
    pt_node_free(&node);

    read_fixture("tests/topology/node/nccl.xml", &capture);
    pt_input_copy(capture.gpus[0].pci, PT_PCI_SIZE, "0000:50:00.0");
    pt_live_overlay(&live, &capture);
    assert_string_equal(capture.clique, "");
}

static void write_sysfs(const char *name, const char *value)
{
    char path[PATH_MAX];
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        snprintf(path, sizeof path, "%.*s", (int)(slash - name), name);
        mkdir(path, 0700);
    }
    scratch_write_text(name, value);
}

static void sysfs_gives_rates_link_layers_and_slingshot_ports(void **state)
{
    (void)state;
    static struct pt_draft draft = {
        .nic_count = 4,
        .nics = {{.nic = {.name = "mlx5_0", .kind = PT_NIC_INFINIBAND, .port = PT_PORT_UP}},
                 {.nic = {.name = "mlx5_1", .kind = PT_NIC_INFINIBAND, .port = PT_PORT_DOWN}},
                 {.nic = {.name = "hsi0", .kind = PT_NIC_SLINGSHOT}},
                 {.nic = {.name = "0000:11:00.0", .pci = "0000:11:00.0"}}}};
    write_sysfs("sys/class/infiniband/mlx5_0/ports/1/rate", "400 Gb/sec (4X NDR)\n");
    write_sysfs("sys/class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet\n");
    write_sysfs("sys/class/infiniband/mlx5_1/ports/1/rate", "10 Gb/sec (4X SDR)\n");
    write_sysfs("sys/class/net/hsi0/operstate", "down\n");
    pt_ports_complete("sys", &draft);
    assert_true(draft.nics[0].nic.gbps == 400 && draft.nics[0].nic.kind == PT_NIC_ROCE);
    assert_true(draft.nics[1].nic.gbps == 0 && draft.nics[1].nic.kind == PT_NIC_INFINIBAND);
    assert_true(draft.nics[2].nic.port == PT_PORT_DOWN && draft.nics[3].nic.port == PT_PORT_DOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dead_port_is_named_even_if_most_nodes_have_it),
        cmocka_unit_test(missing_slow_and_renamed_nics_are_named),
        cmocka_unit_test(another_kind_of_machine_is_not_odd),
        cmocka_unit_test(a_partitioned_gpu_matters_if_the_step_has_it),
        cmocka_unit_test(a_gpu_keeps_its_only_nic_to_itself),
        cmocka_unit_test(a_capture_of_this_machine_gains_what_it_cannot_tell),
        cmocka_unit_test(sysfs_gives_rates_link_layers_and_slingshot_ports),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
