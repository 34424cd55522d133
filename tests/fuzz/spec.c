/*
 * What the plugin reads. The first line is the value of --parallel-layout, and each further line an
 * argument in plugstack.conf.
 */
#include "topology/layout/spec.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/placing.h"
#include "topology/layout/grid.h"
#include "topology/layout/stack.h"
#include "topology/site.h"

enum { MOST_ARGUMENTS = 16 };

static void check_round_trip(const struct pt_spec *spec)
{
    struct pt_error error;
    struct pt_spec again;
    char first[PT_SPEC_TEXT_SIZE], second[PT_SPEC_TEXT_SIZE];
    FUZZ_REQUIRE(strlen(pt_spec_format(spec, first)) < PT_SPEC_TEXT_SIZE - 1);
    FUZZ_REQUIRE(!pt_spec_parse(first, &again, &error));
    FUZZ_REQUIRE(!strcmp(pt_spec_format(&again, second), first));
}

static void check_portions(const struct pt_partition *portions, int total)
{
    int length = pt_partition_length(portions);
    if (!length)
        return;
    FUZZ_REQUIRE(pt_partition_at(portions, length - 1) ==
                 portions->runs[portions->count - 1].value);
    FUZZ_REQUIRE(pt_partition_share(portions, length, total) == total);
}

static void check_resolved(struct pt_spec spec, int world)
{
    struct pt_error error;
    if (pt_spec_resolve(&spec, world, &error)) {
        fuzz_check_refusal(&error);
        return;
    }
    check_round_trip(&spec);
    if (spec.automatic)
        return;
    FUZZ_REQUIRE(pt_world_size(&spec.degrees) == world);
    struct pt_degrees middle = pt_grid_coordinates(&spec, world / 2);
    FUZZ_REQUIRE(pt_grid_rank(&spec, &middle) == world / 2 && middle.ep < spec.degrees.ep);
    char text[PT_STACK_ARGS_SIZE];
    FUZZ_REQUIRE(!pt_stack_args(&spec, 24, text) || strlen(text) < PT_STACK_ARGS_SIZE - 1);
}

static void use(const struct pt_spec *spec)
{
    check_round_trip(spec);
    check_portions(&spec->split, spec->batch);
    check_portions(&spec->shares, spec->batch);
    if (spec->off)
        return;
    const struct pt_degrees *degrees = &spec->degrees;
    const int worlds[] = {1, 24, PT_MAX_WORLD, spec->world,
                          degrees->tp * degrees->cp * degrees->pp * (int)pt_max(degrees->dp, 1)};
    for (int i = 0; i < PT_COUNT(worlds); i++)
        check_resolved(*spec, worlds[i]);

    const struct pt_host host = {.name = "n", .node = fuzz_plain_node(), .tasks = 4, .gpus = 0xf};
    if (!spec->automatic) /* else the planner comes first */
        fuzz_place(spec, (struct pt_host[]){host, host}, 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_string(data, size), *rest = text, *arguments[MOST_ARGUMENTS];
    const char *layout = strsep(&rest, "\n");
    int count = 0;
    while (rest && *rest && count < MOST_ARGUMENTS)
        arguments[count++] = strsep(&rest, "\n");

    struct pt_error error;
    struct pt_site site;
    struct pt_spec spec;
    if (pt_site_parse(count, arguments, &site, &error) ||
        pt_spec_parse_over(site.defaults, layout, &spec, &error)) {
        fuzz_check_refusal(&error);
    } else {
        int port = pt_ports_candidate(site.port_range, (int)size);
        FUZZ_REQUIRE(port >= site.port_range.first && port <= site.port_range.last);
        use(&spec);
    }
    free(text);
    return 0;
}
