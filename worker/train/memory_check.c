#include "worker/train/memory_check.h"

#include "model/groups.h"

int pt_check_memory(const struct pt_trainer *trainer, struct pt_error *error)
{
    const struct pt_memory_plan *plan = &trainer->memory;
    const double gib = 1 << 30;
    struct pt_device_info device;
    trainer->engine->backend->device->describe(trainer->engine->device, &device);
    int64_t communicators = 0;
    if (trainer->engine->backend->uses_nccl)
        communicators = pt_stage_communicator_bytes(&trainer->shard.job, trainer->shard.at.pp);
    if (plan->total + communicators <= device.free_bytes)
        return 0;
    return pt_refuse(
        error,
        "rank %d needs %.1f GiB (weights %.1f, gradients %.1f, optimizer %.1f, activations %.1f, "
        "communication %.1f), and %s has %.1f GiB free; %s",
        trainer->job->rank, (double)(plan->total + communicators) / gib,
        (double)plan->weights / gib, (double)plan->gradients / gib, (double)plan->optimizer / gib,
        (double)plan->activations / gib, (double)communicators / gib, device.name,
        (double)device.free_bytes / gib,
        plan->activations > plan->total / 2 ? "lower mbs, raise tp or cp, or recompute more"
                                            : "split the model further with tp, pp or zero");
}
