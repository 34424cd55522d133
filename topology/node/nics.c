#include "topology/node/nics.h"

#include <string.h>

#include "common/arithmetic.h"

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

uint64_t pt_nics_nearest(const struct pt_draft *draft, int gpu)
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
