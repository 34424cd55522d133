/*
 * Tensor, context and expert groups trade activations many times in each layer, which a bridge
 * could not keep up with. The ranks that share a sequence are then of one kind too.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/layout/grid.h"
#include "worker/train/kinds.h"

struct survey {
    const struct pt_kinds *kinds;
    int *members; /* room for the world */
    /* The first group that was found to have two kinds, and a rank of each. */
    const char *group;
    int one, other;
};

static bool keeps_apart(struct survey *survey, const struct pt_spec *spec)
{
    static const struct {
        const char *name;
        enum pt_grid_group members;
    } groups[] = {{"a tensor", PT_GRID_TP}, {"a context", PT_GRID_CP}, {"an expert", PT_GRID_EP}};
    for (int rank = 0; rank < spec->world; rank++) {
        for (int i = 0; i < PT_COUNT(groups); i++) {
            pt_grid_members(spec, rank, groups[i].members, survey->members);
            if (pt_kind_of(survey->kinds, rank) == pt_kind_of(survey->kinds, survey->members[0]))
                continue;
            survey->group = groups[i].name;
            survey->one = survey->members[0];
            survey->other = rank;
            return false;
        }
    }
    return true;
}

/* Tries the order that the spec has, and then all, the default first. Keeps one that works. */
static bool find_order(struct survey *survey, struct pt_spec *spec)
{
    if (keeps_apart(survey, spec))
        return true;
    struct pt_spec other = *spec;
    for (int code = 0; code < 1 << 2 * PT_AXIS_COUNT; code++) { /* two bits for each axis */
        int used = 0;
        for (int i = 0; i < PT_AXIS_COUNT; i++) {
            other.order[i] = code >> 2 * (PT_AXIS_COUNT - 1 - i) & 3;
            used |= 1 << other.order[i];
        }
        if (used == (1 << PT_AXIS_COUNT) - 1 && keeps_apart(survey, &other)) {
            *spec = other;
            return true;
        }
    }
    return false;
}

/* Raises one degree to the largest divisor of `wanted` that works, at the expense of dp. */
static void raise_degree(struct survey *survey, struct pt_spec *spec, int *degree, int wanted)
{
    struct pt_degrees *degrees = &spec->degrees;
    for (*degree = wanted; *degree >= 1; --*degree) {
        degrees->dp = spec->world / (degrees->tp * degrees->cp * degrees->pp);
        if (wanted % *degree == 0 && find_order(survey, spec))
            return;
    }
}

/* With the three degrees at 1, any ranks will do. This gives back as much of each as it can. */
static const char *suggest(struct survey survey, const struct pt_spec *asked,
                           char text[PT_SPEC_TEXT_SIZE])
{
    struct pt_spec spec;
    struct pt_error unused;
    pt_spec_parse("", &spec, &unused);
    spec.world = asked->world;
    spec.degrees = asked->degrees;
    memcpy(spec.order, asked->order, sizeof spec.order);
    if (!find_order(&survey, &spec)) {
        spec.degrees.tp = spec.degrees.cp = spec.degrees.ep = 1;
        raise_degree(&survey, &spec, &spec.degrees.tp, asked->degrees.tp);
        raise_degree(&survey, &spec, &spec.degrees.cp, asked->degrees.cp);
        raise_degree(&survey, &spec, &spec.degrees.ep, asked->degrees.ep);
    }
    spec.world = 0;
    return pt_spec_format(&spec, text);
}

int pt_kinds_check_layout(const struct pt_kinds *kinds, const struct pt_spec *spec,
                          struct pt_error *error)
{
    if (kinds->count == 1)
        return 0;
    struct survey survey = {kinds, .members = calloc(spec->world, sizeof *survey.members)};
    if (!survey.members)
        return pt_out_of_memory(error);
    char text[PT_SPEC_TEXT_SIZE];
    int status = 0;
    if (!keeps_apart(&survey, spec))
        status = pt_refuse(error,
                           "ranks %d (%s) and %d (%s) are in %s group, and backends can meet "
                           "only across pp and dp; with the same backend on each rank, use %s",
                           survey.one, pt_kind_of(kinds, survey.one)->name, survey.other,
                           pt_kind_of(kinds, survey.other)->name, survey.group,
                           suggest(survey, spec, text));
    free(survey.members);
    return status;
}
