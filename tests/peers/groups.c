/* usage: groups SPEC. Prints a layout's groups and flags as JSON, for compare_groups.py. */
#include <stdio.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "topology/layout/grid.h"
#include "topology/layout/stack.h"

static void print_groups(const struct pt_spec *spec, enum pt_grid_group group, int *members)
{
    for (int rank = 0; rank < spec->world; rank++) {
        int size = pt_grid_members(spec, rank, group, members);
        if (members[0] != rank)
            continue;
        for (int i = 0; i < size; i++)
            printf("%s%d", i ? ", " : rank ? "], [" : "[[", members[i]);
    }
    printf("]]");
}

static int print_layout(const char *text, struct pt_error *error)
{
    static const char *const names[] = {
        [PT_GRID_TP] = "tp", [PT_GRID_CP] = "cp",   [PT_GRID_DP] = "dp",   [PT_GRID_PP] = "pp",
        [PT_GRID_EP] = "ep", [PT_GRID_EDP] = "edp", [PT_GRID_ETP] = "etp",
    };
    struct pt_spec spec;
    if (pt_spec_parse(text, &spec, error) || pt_spec_resolve(&spec, spec.world, error))
        return -1;
    int *members = calloc(spec.world, sizeof *members);
    if (!members)
        return pt_out_of_memory(error);

    char flags[PT_STACK_ARGS_SIZE];
    printf("{\"flags\": \"%s\"", spec.stack ? pt_stack_args(&spec, 0, flags) : "");
    for (int group = 0; group < PT_COUNT(names); group++) {
        printf(", \"%s\": ", names[group]);
        print_groups(&spec, group, members);
    }
    puts("}");
    free(members);
    return 0;
}

int main(int argc, char **argv)
{
    struct pt_error error = {PT_BAD_INPUT, "usage: groups SPEC, which must give world"};
    if (argc == 2 && !print_layout(argv[1], &error))
        return PT_OK;
    fprintf(stderr, "groups: %s\n", error.message);
    return error.status;
}
