/* Whether the GPUs' NVLinks are up, and whether the fabric manager has taken the GPUs in. */
#include <string.h>

#include "launcher/doctor/checks.h"
#include "launcher/doctor/node/bus.h"
#include "topology/node/nvml_health.h"

#define RESET_FIX                                                                                  \
    "see `nvidia-smi nvlink --status`, and look for Xid in `dmesg`; drain the node, then reset "   \
    "the GPUs or reboot, and if the links stay down, have the board serviced"

/* A GPU in MIG mode cannot use its links. */
static bool is_judged(const struct pt_gpu_health *gpu)
{
    return !gpu->in_mig_mode && !gpu->links_unknown;
}

/* The GPU of the same model that has the most links up. */
static const struct pt_gpu_health *best_peer(const struct pt_nvml_health *health,
                                             const struct pt_gpu_health *gpu)
{
    const struct pt_gpu_health *best = gpu;
    for (const struct pt_gpu_health *peer = health->gpus; peer < health->gpus + health->gpu_count;
         peer++)
        if (is_judged(peer) && !strcmp(peer->model, gpu->model) && peer->links_up > best->links_up)
            best = peer;
    return best;
}

/* A link that is down proves nothing alone: a PCIe card has links whether it is bridged or not. */
static void check_links(struct pt_exam *exam, const struct pt_gpu_health *gpu,
                        const struct pt_gpu_health *best, bool has_nvswitch)
{
    int total = gpu->links_up + gpu->links_down;
    bool switched = has_nvswitch || best->switched;
    if (gpu->links_up < best->links_up)
        pt_exam_flag(exam, switched ? PT_FAULTY : PT_DOUBTFUL,
                     PT_SAY("GPU at %s has %d NVLinks up, and its like at %s has %d", gpu->pci,
                            gpu->links_up, best->pci, best->links_up),
                     switched ? RESET_FIX
                              : "see `nvidia-smi nvlink --status`; if it has a bridge, drain the "
                                "node and reseat that");
    else if (switched && gpu->links_down)
        pt_exam_flag(exam, gpu->links_up ? PT_DOUBTFUL : PT_FAULTY,
                     PT_SAY("GPU at %s has %d of its %d NVLinks to the NVSwitches up", gpu->pci,
                            gpu->links_up, total),
                     "check that nvidia-fabricmanager runs; " RESET_FIX);
}

static void check_registration(struct pt_exam *exam, const struct pt_gpu_health *gpu)
{
    static const struct {
        enum pt_verdict verdict;
        const char *trouble, *fix;
    } states[PT_REGISTRATION_COMPLETE + 1] = {
        [PT_REGISTRATION_PENDING] = {PT_FAULTY, "has not yet registered with",
                                     "start nvidia-fabricmanager, of the driver's version; in a "
                                     "rack, check the switch trays"},
        [PT_REGISTRATION_FAILED] = {PT_FAULTY, "failed to register with",
                                    "see Fabric in `nvidia-smi -q` and the fabric manager's log; "
                                    "then drain the node and reset the GPUs"},
        [PT_REGISTRATION_LEFT_OUT] = {PT_FAULTY, "is misconfigured, or in no partition of",
                                      "see Fabric in `nvidia-smi -q`, and have the fabric "
                                      "manager's partitions checked"},
        [PT_REGISTRATION_UNROUTED] = {PT_FAULTY, "has an unhealthy route in",
                                      "see Fabric in `nvidia-smi -q`, and check the switches and "
                                      "their cables; then drain the node and reset the GPUs"},
        [PT_REGISTRATION_RECOVERING] = {PT_DOUBTFUL, "is recovering from a fault in",
                                        "run this again shortly; if it persists, see the fabric "
                                        "manager's log"},
        [PT_REGISTRATION_DEGRADED] = {PT_DOUBTFUL, "has degraded bandwidth in",
                                      "see Fabric in `nvidia-smi -q`, and check the switches and "
                                      "their cables"},
    };
    if (states[gpu->registration].trouble)
        pt_exam_flag(
            exam, states[gpu->registration].verdict,
            PT_SAY("GPU at %s %s the NVLink fabric", gpu->pci, states[gpu->registration].trouble),
            states[gpu->registration].fix);
}

static void check_gpus(struct pt_exam *exam, const struct pt_nvml_health *health, bool has_nvswitch)
{
    int judged = 0, links = 0;
    for (const struct pt_gpu_health *gpu = health->gpus; gpu < health->gpus + health->gpu_count;
         gpu++) {
        if (gpu->in_mig_mode)
            continue;
        check_registration(exam, gpu);
        if (gpu->links_unknown)
            pt_exam_flag(exam, PT_DOUBTFUL,
                         PT_SAY("NVML cannot tell the state of the NVLinks of GPU at %s", gpu->pci),
                         RESET_FIX);
        if (!is_judged(gpu))
            continue;
        check_links(exam, gpu, best_peer(health, gpu), has_nvswitch);
        judged++;
        links += gpu->links_up;
    }
    /* Not by address, since a job may have other GPUs on each node. */
    if (judged)
        pt_exam_fact(exam, "nvlinks-per-gpu", "%.3g", (double)links / judged);
    if (links)
        pt_exam_pass(exam, "%d links are up on %d GPU%s", links, judged, judged == 1 ? "" : "s");
    else if (!exam->flagged)
        pt_exam_skip(exam, "%s", judged ? "no GPU is linked" : "the GPUs are in MIG mode");
}

void pt_check_nvlink(struct pt_exam *exam)
{
    const struct pt_bus *bus = pt_bus_read(exam);
    struct pt_nvml_health health = {0};
    /* Only with the driver in place, which NVML would otherwise try to load. */
    bool driven = false;
    for (int i = 0; i < bus->count; i++)
        driven |= !strcmp(bus->devices[i].driver, "nvidia");
    if (driven)
        pt_nvml_read_health(&health);
    if (health.gpu_count)
        check_gpus(exam, &health, bus->has_nvswitch);
    else
        pt_exam_skip(exam, "%s",
                     bus->gpu_counts[PT_NVIDIA] ? "NVML shows no GPU" : "no GPU from NVIDIA");
}
