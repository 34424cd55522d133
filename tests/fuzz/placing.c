#include "tests/fuzz/placing.h"

#include <string.h>

#include "common/arithmetic.h"
#include "tests/fuzz/fuzz.h"
#include "topology/placement/placement.h"

void fuzz_check_exchange(const struct pt_host *host)
{
    static unsigned char record[PT_HARDWARE_RECORD_SIZE], again[PT_HARDWARE_RECORD_SIZE];
    struct pt_error error;
    struct pt_host decoded;
    struct pt_node node;
    size_t size = pt_hardware_encode(host->node, record);
    FUZZ_REQUIRE(!pt_hardware_decode(record, size, &node, &error));
    FUZZ_REQUIRE(pt_hardware_encode(&node, again) == size && !memcmp(record, again, size));
    size = pt_host_encode(host, record);
    FUZZ_REQUIRE(!pt_host_decode(record, size, &decoded, &node, &error));
    FUZZ_REQUIRE(pt_host_encode(&decoded, again) == size && !memcmp(record, again, size));
    pt_node_free(&node);
}

void fuzz_check_placement(const struct pt_placement *placement)
{
    for (int i = 0; i < placement->spec.world; i++) {
        const struct pt_placed_rank *rank = &placement->ranks[i];
        FUZZ_REQUIRE(rank->host >= 0 && rank->host < placement->host_count);
        const struct pt_host *host = &placement->hosts[rank->host];
        FUZZ_REQUIRE(rank->local_rank >= 0 && rank->local_rank < host->tasks);
        FUZZ_REQUIRE(placement->placed[rank->host].first_rank + rank->local_rank == i);
        FUZZ_REQUIRE(rank->gpu < 0 ? !host->gpus : host->gpus & pt_bit(rank->gpu));
        FUZZ_REQUIRE(rank->nic < host->node->nic_count);
    }
}

static void check_binding(const struct pt_placement *placement)
{
    const struct pt_cpuset allowed = {.words = {0xfffe, [PT_MAX_CPUS / 64 - 1] = pt_bit(63)}};
    struct pt_cpuset chosen;
    struct pt_warnings warnings = {0};
    pt_choose_cpus(placement, placement->placed[0].first_rank, &allowed, &chosen, &warnings);
    struct pt_cpuset within = pt_cpuset_and(&chosen, &allowed);
    FUZZ_REQUIRE(pt_cpuset_count(&chosen) && !memcmp(&within, &chosen, sizeof chosen));
}

void fuzz_place(const struct pt_spec *spec, const struct pt_host *hosts, int count)
{
    struct pt_error error;
    struct pt_placement placement;
    if (pt_place_model(spec, NULL, hosts, count, &placement, &error)) {
        fuzz_check_refusal(&error);
        return;
    }
    fuzz_check_placement(&placement);
    check_binding(&placement);
    pt_placement_free(&placement);
}

void fuzz_place_some(size_t choice, const struct pt_host *hosts, int count)
{
    static const char *const layouts[] = {"", "tp=2", "pp=2,ep=2"};
    struct pt_error error;
    struct pt_spec spec;
    FUZZ_REQUIRE(!pt_spec_parse(layouts[choice % PT_COUNT(layouts)], &spec, &error));
    fuzz_place(&spec, hosts, count);
}

bool fuzz_lists_many(const uint8_t *data, size_t size)
{
    double names = 1, numbers = 0, first = -1, number = 0;
    for (const uint8_t *at = data; at < data + size && names < 300; at++) {
        if (*at >= '0' && *at <= '9') {
            number = 10 * number + (*at - '0');
        } else if (*at == '-') {
            first = number;
            number = 0;
        } else if (*at == '[' || *at == ',' || *at == ']') {
            numbers =
                *at == '[' ? 0 : numbers + 1 + (first >= 0 && number > first ? number - first : 0);
            names *= *at == ']' ? numbers : 1;
            first = -1;
            number = 0;
        } else if (*at == '\n' && !numbers) {
            names = 1;
        }
        numbers = *at == ']' ? 0 : numbers;
    }
    return names >= 300;
}

const struct pt_node *fuzz_plain_node(void)
{
    static struct pt_node node;
    struct pt_error error;
    FUZZ_REQUIRE(node.gpus || !pt_node_read(PT_SANDBOX_PRESET, &node, &error));
    return &node;
}
