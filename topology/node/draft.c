#include "topology/node/draft.h"

#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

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
    PT_FORMAT_INTO(note, format);
    if (!strstr(draft->notes, note) &&
        strlen(draft->notes) + strlen(note) + 1 < sizeof draft->notes)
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

/* All the GPUs that `gpu` reaches, itself included. */
static uint64_t reach(const struct pt_links *links, int count, int gpu)
{
    uint64_t found = pt_bit(gpu), before = 0;
    while (found != before) {
        before = found;
        if (found & links->switched)
            found |= links->switched;
        for (int i = 0; i < count; i++)
            if (found & (pt_bit(i) | links->peers[i]))
                found |= pt_bit(i) | links->peers[i];
    }
    return found;
}

static uint64_t neighbours(const struct pt_links *links, int count, int gpu)
{
    uint64_t found = links->peers[gpu];
    for (int i = 0; i < count; i++)
        found |= links->peers[i] & pt_bit(gpu) ? pt_bit(i) : 0;
    return found & ~pt_bit(gpu);
}

/*
 * Sets every GPU's domain and peers. All of a node's NVSwitches count as one fabric, since no
 * source lists the links between the switches of two boards.
 */
static void apply_links(const struct pt_links *links, struct pt_node *node)
{
    int domains = 0;
    node->switched = links->switched != 0;
    for (int gpu = 0; gpu < node->gpu_count; gpu++) {
        uint64_t members = reach(links, node->gpu_count, gpu);
        int first = __builtin_ctzll(members);
        node->gpus[gpu].peers = neighbours(links, node->gpu_count, gpu);
        if (!(members & links->known))
            node->gpus[gpu].domain = PT_UNKNOWN_DOMAIN;
        else
            node->gpus[gpu].domain = first == gpu ? domains++ : node->gpus[first].domain;
    }
}

/* How many times slower than the fastest a NIC must be, to lose its place. */
enum { SLOWER_THAN_FABRIC = 4, SLOWER_THAN_NEIGHBOUR = 2 };

/* Without RDMA a NIC is a last resort, and one with no address is probably a bridge or tunnel. */
static int merit(const struct pt_nic *nic)
{
    if (nic->port == PT_PORT_DOWN)
        return 0;
    return nic->kind != PT_NIC_ETHERNET ? 3 : *nic->pci ? 2 : 1;
}

static uint64_t candidates(const struct pt_draft *draft)
{
    int best = 1;
    uint64_t set = 0;
    for (int i = 0; i < draft->nic_count; i++)
        best = (int)pt_max(best, merit(&draft->nics[i].nic));
    for (int i = 0; i < draft->nic_count; i++)
        if (merit(&draft->nics[i].nic) == best)
            set |= pt_bit(i);
    return set;
}

static double pcie_share(const struct pt_draft *draft, uint64_t set, int nic)
{
    const char *pci = draft->nics[nic].nic.pci;
    int functions = 1;
    for (int i = 0; *pci && i < draft->nic_count; i++)
        functions +=
            i != nic && set & pt_bit(i) && !strncmp(draft->nics[i].nic.pci, pci, strcspn(pci, "."));
    return draft->nics[nic].pcie_gbps / functions;
}

/* By the best measure that is known for the whole set. Other NICs get 0. */
static void estimate_rates(const struct pt_draft *draft, uint64_t set, double rates[PT_MAX_NICS])
{
    bool ports = true, links = true;
    for (int i = 0; i < draft->nic_count; i++) {
        ports &= !(set & pt_bit(i)) || draft->nics[i].nic.gbps > 0;
        links &= !(set & pt_bit(i)) || draft->nics[i].pcie_gbps > 0;
    }
    for (int i = 0; i < draft->nic_count; i++)
        if (set & pt_bit(i))
            rates[i] = ports ? draft->nics[i].nic.gbps : links ? pcie_share(draft, set, i) : 1;
}

static uint64_t widest_kind(const struct pt_draft *draft, const double rates[PT_MAX_NICS])
{
    double totals[PT_NIC_KIND_COUNT] = {0};
    uint64_t sets[PT_NIC_KIND_COUNT] = {0};
    for (int i = 0; i < draft->nic_count; i++) {
        totals[draft->nics[i].nic.kind] += rates[i];
        sets[draft->nics[i].nic.kind] |= rates[i] > 0 ? pt_bit(i) : 0;
    }
    int widest = 0;
    for (int kind = 1; kind < PT_NIC_KIND_COUNT; kind++)
        if (totals[kind] > totals[widest])
            widest = kind;
    return sets[widest];
}

static uint64_t without_slow(uint64_t set, const double rates[PT_MAX_NICS], int factor)
{
    double fastest = 0;
    for (int i = 0; i < PT_MAX_NICS; i++)
        if (set & pt_bit(i) && rates[i] > fastest)
            fastest = rates[i];
    /* The margin keeps rounded rates, such as 15.75 and 63.01, at their nominal ratio. */
    for (int i = 0; i < PT_MAX_NICS; i++)
        if (rates[i] * factor < fastest * 1.05)
            set &= ~pt_bit(i);
    return set;
}

/*
 * The set of fabric NICs that are nearest to the GPU. The fabric is the kind of NIC that has the
 * most bandwidth in all, less its dead ports and those too slow to be meant for it. Names play no
 * part, since nodes differ in them.
 */
static uint64_t nearest_nics(const struct pt_draft *draft, int gpu)
{
    double rates[PT_MAX_NICS] = {0};
    estimate_rates(draft, candidates(draft), rates);
    uint64_t fabric = without_slow(widest_kind(draft, rates), rates, SLOWER_THAN_FABRIC);

    uint64_t nearest = 0;
    int best = 0;
    for (int i = 0; i < draft->nic_count; i++) {
        int nearness = draft->nics[i].nearness[gpu];
        if (!(fabric & pt_bit(i)) || nearness < best)
            continue;
        nearest = (nearness == best ? nearest : 0) | pt_bit(i);
        best = nearness;
    }
    return without_slow(nearest, rates, SLOWER_THAN_NEIGHBOUR);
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
        node->gpus[gpu].nics = nearest_nics(draft, gpu);
    }
    for (int nic = 0; nic < node->nic_count; nic++)
        node->nics[nic] = draft->nics[nic].nic;
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        node->cores[cpu] = draft->cores[cpu] - 1;
    apply_links(&draft->links, node);
    node->rack_nodes = draft->rack_nodes;
    memcpy(node->clique, draft->clique, sizeof node->clique);
    if (*draft->notes && !(node->notes = strdup(draft->notes)))
        return pt_out_of_memory(error);
    return 0;
}
