#include "topology/node/draft.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "topology/node/nics.h"

int pt_draft_add_gpu(struct pt_draft *draft, const struct pt_gpu *gpu, struct pt_error *error)
{
    if (draft->gpu_count == PT_MAX_GPUS)
        return pt_refuse(error, "the node has more than %d GPUs, which is the limit", PT_MAX_GPUS);
    if (pt_draft_find_gpu(draft, gpu->pci) >= 0)
        return pt_refuse(error, "a second GPU has the PCI address %s; correct it, or remove one",
                         gpu->pci);
    draft->gpus[draft->gpu_count] = *gpu;
    return draft->gpu_count++;
}

int pt_draft_add_nic(struct pt_draft *draft, const struct pt_nic *nic, struct pt_error *error)
{
    if (draft->nic_count == PT_MAX_NICS)
        return pt_refuse(error,
                         "the node has more than %d NICs, which is the limit; describe it by a "
                         "capture without the spare ones",
                         PT_MAX_NICS);
    draft->nics[draft->nic_count].nic = *nic;
    return draft->nic_count++;
}

int pt_draft_find_gpu(const struct pt_draft *draft, const char *pci)
{
    for (int i = 0; *pci && i < draft->gpu_count; i++)
        if (!pt_pci_compare(draft->gpus[i].pci, pci))
            return i;
    return -1;
}

int pt_draft_find_nic(const struct pt_draft *draft, const char *name)
{
    for (int i = 0; i < draft->nic_count; i++)
        if (!strcmp(draft->nics[i].nic.name, name))
            return i;
    return -1;
}

void pt_draft_note(struct pt_draft *draft, const char *format, ...)
{
    char note[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (!strstr(draft->notes, note) && strlen(draft->notes) + length + 1 < sizeof draft->notes)
        pt_append(draft->notes, sizeof draft->notes, "%s\n", note);
}

#define SWAP(type, a, b)                                                                           \
    do {                                                                                           \
        type kept = (a);                                                                           \
        (a) = (b);                                                                                 \
        (b) = kept;                                                                                \
    } while (0)

static void swap_bits(uint64_t *set, int a, int b)
{
    if ((*set >> a ^ *set >> b) & 1)
        *set ^= pt_bit(a) | pt_bit(b);
}

static void swap_gpus(struct pt_draft *draft, int a, int b)
{
    SWAP(struct pt_gpu, draft->gpus[a], draft->gpus[b]);
    SWAP(uint64_t, draft->links.peers[a], draft->links.peers[b]);
    swap_bits(&draft->links.known, a, b);
    swap_bits(&draft->links.switched, a, b);
    for (int gpu = 0; gpu < draft->gpu_count; gpu++)
        swap_bits(&draft->links.peers[gpu], a, b);
    for (int nic = 0; nic < draft->nic_count; nic++)
        SWAP(int, draft->nics[nic].nearness[a], draft->nics[nic].nearness[b]);
}

static bool precedes(const char *pci, const char *other)
{
    return *pci && (!*other || pt_pci_compare(pci, other) < 0);
}

void pt_draft_sort(struct pt_draft *draft)
{
    struct pt_draft_nic *nics = draft->nics;
    for (int i = 1; i < draft->gpu_count; i++)
        for (int at = i; at > 0 && precedes(draft->gpus[at].pci, draft->gpus[at - 1].pci); at--)
            swap_gpus(draft, at - 1, at);
    for (int i = 1; i < draft->nic_count; i++)
        for (int at = i; at > 0 && precedes(nics[at].nic.pci, nics[at - 1].nic.pci); at--)
            SWAP(struct pt_draft_nic, nics[at - 1], nics[at]);
}

/* Some sources name CPUs only as being near a GPU. */
static int count_cpus(const struct pt_draft *draft)
{
    int count = draft->cpu_count;
    for (int gpu = 0; gpu < draft->gpu_count; gpu++)
        for (int cpu = count; cpu < PT_MAX_CPUS; cpu++)
            if (pt_cpuset_has(&draft->gpus[gpu].cpus, cpu))
                count = cpu + 1;
    return count;
}

int pt_draft_finish(struct pt_draft *draft, struct pt_node *node, struct pt_error *error)
{
    pt_draft_sort(draft);
    if (pt_node_allocate(node, draft->gpu_count, draft->nic_count, count_cpus(draft), error))
        return -1;
    for (int gpu = 0; gpu < node->gpu_count; gpu++) {
        node->gpus[gpu] = draft->gpus[gpu];
        node->gpus[gpu].nics = pt_nics_nearest(draft, gpu);
    }
    for (int nic = 0; nic < node->nic_count; nic++)
        node->nics[nic] = draft->nics[nic].nic;
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        node->cores[cpu] = draft->cores[cpu] - 1;
    pt_links_apply(&draft->links, node);
    node->rack_nodes = draft->rack_nodes;
    memcpy(node->clique, draft->clique, sizeof node->clique);
    if (*draft->notes && !(node->notes = strdup(draft->notes)))
        return pt_out_of_memory(error);
    return 0;
}
