#include "launcher/launch/gpu_use.h"

#include <string.h>

#include "common/arithmetic.h"
#include "common/handoff.h"
#include "common/text.h"

/* Over the nodes on which Slurm gave the step GPUs. */
struct use {
    int gpus, idle, most; /* `most` on any one node */
    bool uneven;
    int crowded; /* the first host with more tasks than GPUs, or -1 */
    char flags[96];
};

static bool asked(const struct pt_step *step, enum pt_asked how)
{
    return strchr(step->nodes[0].leader->fields[PT_FIELD_ASKED], (int)how);
}

/* Each flag overrides an earlier one of its name, so they can be added to the user's line. */
static void choose_flags(const struct pt_step *step, struct use *use)
{
    if (asked(step, PT_ASKED_IN_PARTS)) {
        pt_append(use->flags, sizeof use->flags,
                  "as many tasks as GPUs in each component, with --ntasks-per-node");
        return;
    }
    pt_append(use->flags, sizeof use->flags, "--ntasks=%d", use->gpus);
    if (asked(step, PT_ASKED_PER_GPU))
        return;
    pt_append(use->flags, sizeof use->flags, " --ntasks-per-node=%d", use->most);
    if (use->uneven || asked(step, PT_ASKED_PER_TASK))
        pt_append(use->flags, sizeof use->flags, " --gpus-per-task=1");
}

static struct use measure(const struct pt_step *step)
{
    struct use use = {.crowded = -1};
    for (int host = 0; host < step->host_count; host++) {
        const struct pt_step_node *node = &step->nodes[host];
        int gpus = node->granted ? node->gpu_count : 0, tasks = step->hosts[host].tasks;
        if (!gpus)
            continue;
        use.uneven |= use.most && gpus != use.most;
        use.most = (int)pt_max(use.most, gpus);
        use.gpus += gpus;
        use.idle += (int)pt_max(gpus - tasks, 0);
        if (tasks > gpus && use.crowded < 0)
            use.crowded = host;
    }
    choose_flags(step, &use);
    return use;
}

int pt_gpu_use_check(const struct pt_step *step, struct pt_error *error)
{
    struct use use = measure(step);
    if (use.crowded >= 0)
        return pt_refuse(error,
                         "%d tasks would share the step's %d GPU%s on %s, which NCCL refuses; ask "
                         "for %s",
                         step->hosts[use.crowded].tasks, step->nodes[use.crowded].gpu_count,
                         step->nodes[use.crowded].gpu_count == 1 ? "" : "s",
                         step->hosts[use.crowded].name, use.flags);
    if (use.idle && asked(step, PT_ASKED_NO_COUNT))
        return pt_refuse(error,
                         "%d of the step's %d GPUs would stand idle, as it has no count of tasks "
                         "and its GPUs could not be counted before it started; ask for %s",
                         use.idle, use.gpus, use.flags);
    return 0;
}

void pt_gpu_use_warn(const struct pt_step *step, struct pt_warnings *warnings)
{
    struct use use = measure(step);
    if (use.idle)
        pt_warn(warnings, "%d of the step's %d GPUs stand%s idle, for want of tasks; ask for %s",
                use.idle, use.gpus, use.idle == 1 ? "s" : "", use.flags);
}
