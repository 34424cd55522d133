/* The usual recipes, each at its best, to set beside the layout that was chosen. */
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "planner/search/forecast.h"

enum { OPEN = -1, NODE = -2 /* a node's GPUs */, EXPERTS = -3 /* as many as divide the world */ };

static const struct recipe {
    const char *name;
    int tp, pp, ep, zero;
} recipes[PT_MAX_OBVIOUS] = {
    {"data parallel alone", 1, 1, 1, 1},
    {"fully sharded (ZeRO-3)", 1, 1, 1, 3},
    {"tensor parallel in each node", NODE, 1, 1, OPEN},
    {"tensor in a node, pipeline across", NODE, OPEN, 1, 1},
    {"experts spread widest", 1, 1, EXPERTS, OPEN},
};

/* False if the recipe goes against the spec, or has no meaning here. */
static bool follow(const struct recipe *recipe, const struct pt_planner *planner,
                   struct pt_spec *spec)
{
    int node = planner->wiring.node_gpus, experts = pt_model_experts(&planner->model);
    int tp = recipe->tp == NODE ? node : recipe->tp;
    int ep = recipe->ep == EXPERTS ? pt_greatest_common_divisor(experts, spec->world) : recipe->ep;
    if ((recipe->tp == NODE && node == 1) || (recipe->ep == EXPERTS && (!experts || ep == 1)) ||
        (recipe->pp == OPEN && spec->world <= node) || spec->world == 1)
        return false;

    if (recipe->zero != OPEN) {
        /* torchtitan has no ZeRO-1, and its nearest is 2. */
        int zero = recipe->zero == 1 && spec->stack == PT_STACK_TORCHTITAN ? 2 : recipe->zero;
        if (spec->zero >= 0 && spec->zero != zero)
            return false;
        spec->zero = zero;
    }
    return pt_search_pin(spec, PT_TP, tp) && pt_search_pin(spec, PT_CP, 1) &&
           pt_search_pin(spec, PT_EP, ep) &&
           (recipe->pp == OPEN || pt_search_pin(spec, PT_PP, recipe->pp));
}

static bool is_same(const struct pt_candidate *a, const struct pt_candidate *b)
{
    return !memcmp(&a->spec.degrees, &b->spec.degrees, sizeof a->spec.degrees) &&
           (a->spec.zero == 3) == (b->spec.zero == 3);
}

void pt_forecast_try_obvious(struct pt_forecast *forecast)
{
    for (const struct recipe *recipe = recipes; recipe < recipes + PT_COUNT(recipes); recipe++) {
        struct pt_spec spec = forecast->asked;
        if (!follow(recipe, &forecast->planner, &spec))
            continue;
        struct pt_outcome *outcome = &forecast->obvious[forecast->obvious_count];
        snprintf(outcome->name, sizeof outcome->name, "%s", recipe->name);
        pt_outcome_find(outcome, &forecast->planner, &spec);
        if (outcome->runs && (is_same(&outcome->layout, &forecast->layout) ||
                              (recipe->pp == OPEN && outcome->layout.spec.degrees.pp == 1)))
            continue;
        if (pt_outcome_fits(outcome))
            pt_outcome_compare(outcome, &forecast->layout);
        forecast->obvious_count++;
    }
}
