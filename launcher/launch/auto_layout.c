#include "launcher/launch/auto_layout.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/layout/stack.h"

char *const *pt_find_worker(char *const *words)
{
    for (; words && *words; words++)
        if (!strcmp(*words, "pentad-train") || pt_ends_with(*words, "/pentad-train"))
            return words + 1;
    return NULL;
}

/* From the last `name VALUE` or `name=VALUE`; NULL if there is none. */
static const char *value_of(char *const *words, const char *name)
{
    const char *value = NULL;
    size_t length = strlen(name);
    for (; *words; words++)
        if (!strncmp(*words, name, length) && (!(*words)[length] || (*words)[length] == '='))
            value = (*words)[length] ? *words + length + 1 : words[1];
    return value;
}

/*
 * Plans for the very run that the worker would make without a layout. It is for the worker to
 * refuse an option that is malformed, or in conflict with the spec.
 */
static void follow_worker(char *const *words, const struct pt_model *model, struct pt_spec *spec)
{
    const struct {
        const char *option;
        int *size;
        int64_t otherwise;
    } sizes[] = {
        {"--seq", &spec->seq, pt_min(PT_WORKER_SEQ, model->positions)},
        {"--batch", &spec->batch, PT_WORKER_BATCH},
        {"--mbs", &spec->mbs, 0},
    };
    for (int i = 0; i < PT_COUNT(sizes); i++) {
        const char *text = value_of(words, sizes[i].option);
        int64_t value;
        if (!*sizes[i].size)
            *sizes[i].size =
                (int)(text && pt_parse_integer(text, 1, INT_MAX, &value) ? value
                                                                         : sizes[i].otherwise);
    }
    const char *recompute = value_of(words, "--recompute");
    if (recompute && !spec->recompute)
        spec->recompute = pt_recompute_parse(recompute);
    if (!spec->stack)
        spec->stack = PT_STACK_PENTAD;
}

/* Each rank's share of this node's memory, if the ranks will compute on CPUs; else 0. */
static double cpu_memory(char *const *worker, const struct pt_step *step)
{
    const char *backend = worker ? value_of(worker, "--backend") : NULL;
    if (worker && !backend)
        backend = getenv("PENTAD_BACKEND");
    if (backend && *backend ? strcmp(backend, "cpu") != 0 : step->nodes[0].gpu_count > 0)
        return 0;
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE) / step->hosts[0].tasks;
}

int pt_choose(const struct pt_request *request, const struct pt_model *model,
              const struct pt_step *step, struct pt_choice *choice, struct pt_error *error)
{
    struct pt_spec spec = request->spec;
    spec.timeout = pt_request_timeout(request);
    char *const *worker = pt_find_worker(request->command);
    spec.other_program = !worker;
    if (worker)
        follow_worker(worker, model, &spec);
    if (!spec.batch && !spec.mbs)
        spec.mbs = 1; /* which asks least of a batch that we do not know */

    struct pt_device_types kinds;
    struct pt_calibration calibration;
    if (pt_calibration_read(NULL, &calibration, error) || pt_device_types_read(NULL, &kinds, error))
        return -1;
    const struct pt_planner_request planning = {.spec = &spec,
                                                .model = model,
                                                .hosts = step->hosts,
                                                .host_count = step->host_count,
                                                .types = &kinds,
                                                .calibration = &calibration,
                                                .must_know = true,
                                                .cpu_memory = cpu_memory(worker, step)};
    int status = pt_plan_make(&choice->plan, &planning, error);
    pt_device_types_free(&kinds);
    if (status)
        return -1;

    /* What was only assumed must not reach the program, whose mathematics it would change. */
    struct pt_spec chosen = choice->plan.layout.spec;
    chosen.seq = spec.seq;
    chosen.batch = spec.batch;
    chosen.dtype = spec.dtype;
    /* What the user wants measured stays for the worker to measure. */
    if (spec.split.measured)
        chosen.split = spec.split;
    if (spec.shares.measured)
        chosen.shares = spec.shares;
    pt_spec_format(&chosen, choice->layout);
    return 0;
}
