/* Finds the nodes of a step whose hardware is not as it should be. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/placement/placement.h"

enum { MAX_MODELS = 8 }; /* the hosts of any further ones are not compared */
enum oddity { MISSING, DEAD, SLOW, RENAMED, PARTITIONED, ODDITY_COUNT };

/* Among the hosts that have the same GPUs, those that the others are held against. */
struct node_model {
    const struct pt_host *fittest; /* with the most bandwidth that works */
    const struct pt_host *usual;   /* with the NIC names of the majority, if there is one */
    int64_t bandwidth;
    int lead; /* of `usual`, in Boyer and Moore's vote */
};

struct finding {
    int hosts;
    char first[PT_WARNING_SIZE]; /* what is odd about the first of them */
};

static bool same_model(const struct pt_node *a, const struct pt_node *b)
{
    return a->gpu_count == b->gpu_count &&
           (!a->gpu_count || !strcmp(a->gpus[0].model, b->gpus[0].model));
}

/* The NICs that some GPU would use; on a node without GPUs, all that work. */
static uint64_t used_nics(const struct pt_node *node)
{
    uint64_t used = 0;
    for (int gpu = 0; gpu < node->gpu_count; gpu++)
        used |= node->gpus[gpu].nics;
    for (int nic = 0; !node->gpu_count && nic < node->nic_count; nic++)
        used |= node->nics[nic].port == PT_PORT_UP ? pt_bit(nic) : 0;
    return used;
}

static int64_t bandwidth_of(const struct pt_node *node)
{
    uint64_t used = used_nics(node);
    int64_t total = 0;
    for (int nic = 0; nic < node->nic_count; nic++)
        total += used & pt_bit(nic) ? pt_max(1, node->nics[nic].gbps) : 0;
    return total;
}

static bool same_names(const struct pt_node *a, const struct pt_node *b)
{
    bool same = a->nic_count == b->nic_count;
    for (int nic = 0; same && a != b && nic < a->nic_count; nic++)
        same = !strcmp(a->nics[nic].name, b->nics[nic].name);
    return same;
}

/* That of the host, or a free one; NULL if there is neither. */
static struct node_model *find_model(struct node_model models[MAX_MODELS],
                                     const struct pt_host *host)
{
    for (struct node_model *model = models; model < models + MAX_MODELS; model++)
        if (!model->fittest || same_model(model->fittest->node, host->node))
            return model;
    return NULL;
}

static void nominate(struct node_model *model, const struct pt_host *host)
{
    int64_t bandwidth = bandwidth_of(host->node);
    if (!model->fittest || bandwidth > model->bandwidth) {
        model->fittest = host;
        model->bandwidth = bandwidth;
    }
    if (!model->lead)
        model->usual = host;
    model->lead += same_names(model->usual->node, host->node) ? 1 : -1;
}

/* The NIC of `node` in the position that `nic` has on `other`. Cloud machines vary addresses. */
static const struct pt_nic *counterpart(const struct pt_node *node, const struct pt_node *other,
                                        int nic)
{
    if (node->nic_count == other->nic_count)
        return &node->nics[nic];
    const struct pt_nic *wanted = &other->nics[nic];
    for (const struct pt_nic *at = node->nics; at < node->nics + node->nic_count; at++)
        if (*wanted->pci ? !strcmp(at->pci, wanted->pci) : !strcmp(at->name, wanted->name))
            return at;
    return NULL;
}

/* Counts a host that has the oddity, and describes it if it is the first. */
PT_PRINTF(2, 3) static void note(struct finding *finding, const char *format, ...)
{
    if (finding->hosts++)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->first, sizeof finding->first, format, arguments);
    va_end(arguments);
}

static void compare_health(const struct pt_host *host, const struct pt_host *fittest,
                           struct finding findings[ODDITY_COUNT])
{
    uint64_t used = host->node == fittest->node ? 0 : used_nics(fittest->node);
    for (; used; used &= used - 1) {
        int index = __builtin_ctzll(used);
        const struct pt_nic *good = &fittest->node->nics[index];
        const struct pt_nic *own = counterpart(host->node, fittest->node, index);
        if (!own)
            note(&findings[MISSING], "%.64s has no NIC where %.64s has %s", host->name,
                 fittest->name, good->name);
        else if (own->port == PT_PORT_DOWN)
            note(&findings[DEAD], "%s is down on %.64s but not on %.64s", own->name, host->name,
                 fittest->name);
        else if (own->gbps && own->gbps < good->gbps)
            note(&findings[SLOW], "%s runs at %d Gb/s on %.64s but at %d on %.64s", own->name,
                 own->gbps, host->name, good->gbps, fittest->name);
        else
            continue;
        return;
    }
}

static void compare_names(const struct pt_host *host, const struct pt_host *usual,
                          struct finding findings[ODDITY_COUNT])
{
    uint64_t used = same_names(host->node, usual->node) ? 0 : used_nics(usual->node);
    for (; used; used &= used - 1) {
        int index = __builtin_ctzll(used);
        const char *name = usual->node->nics[index].name;
        const struct pt_nic *own = counterpart(host->node, usual->node, index);
        if (!own || own->port == PT_PORT_DOWN || !strcmp(own->name, name))
            continue;
        note(&findings[RENAMED], "the NIC that is %s on %.64s is %s on %.64s", name, usual->name,
             own->name, host->name);
        return;
    }
}

/* A step on partitions has no whole GPUs, so one with none at all may be such a step. */
static void find_partitions(const struct pt_host *host, struct finding findings[ODDITY_COUNT])
{
    for (int gpu = 0; gpu < host->node->gpu_count; gpu++) {
        const struct pt_gpu *at = &host->node->gpus[gpu];
        if (!at->partitions || (host->gpus && !(host->gpus & pt_bit(gpu))))
            continue;
        note(&findings[PARTITIONED], "GPU %d of %.64s is split into %d %s%s", gpu, host->name,
             at->partitions, at->vendor == PT_NVIDIA ? "MIG instance" : "partition",
             at->partitions == 1 ? "" : "s");
        return;
    }
}

static void report(const struct finding findings[ODDITY_COUNT], struct pt_warnings *warnings)
{
    static const char *const advice[ODDITY_COUNT] = {
        [MISSING] = "avoid the node with --exclude, and tell the admin",
        [DEAD] = "avoid the node with --exclude, and tell the admin",
        [SLOW] = "avoid the node with --exclude, and tell the admin",
        [RENAMED] = "pentad goes by PCI position, but check any NCCL_IB_HCA, which goes by name",
        [PARTITIONED] = "only whole GPUs are placed, so ask for a node that has them",
    };
    for (int oddity = 0; oddity < ODDITY_COUNT; oddity++) {
        char others[48] = "";
        int more = findings[oddity].hosts - 1;
        if (more > 0)
            snprintf(others, sizeof others, " (%d more node%s like it)", more,
                     more == 1 ? " is" : "s are");
        if (more >= 0)
            pt_warn(warnings, "%s%s; %s", findings[oddity].first, others, advice[oddity]);
    }
}

void pt_warn_of_odd_nodes(const struct pt_host *hosts, int count, struct pt_warnings *warnings)
{
    struct node_model models[MAX_MODELS] = {0}, *model;
    struct finding findings[ODDITY_COUNT] = {0};
    for (const struct pt_host *host = hosts; host < hosts + count; host++)
        if ((model = find_model(models, host)))
            nominate(model, host);
    for (const struct pt_host *host = hosts; host < hosts + count; host++) {
        if ((model = find_model(models, host)) && model->fittest) {
            compare_health(host, model->fittest, findings);
            compare_names(host, model->usual, findings);
        }
        find_partitions(host, findings);
    }
    report(findings, warnings);
}
