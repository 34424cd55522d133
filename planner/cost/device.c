#include "planner/cost/device.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "planner/calibrate/sheet.h"

enum { MOST_KINDS = 1024 };

#define GIB 1073741824.0

/* For a row that gives none: the A100's, which lie in the middle of the table's. */
#define USUAL_SUSTAINED 0.8
#define USUAL_ATTENTION 0.6
enum { USUAL_PROCESSORS = 108, USUAL_NODE_GPUS = 8 };
#define USUAL_PCIE 31e9
#define USUAL_NIC 25e9

extern const unsigned char pt_devices_csv[];

struct row {
    struct pt_device_kind kind;
    char like[PT_KIND_NAME_SIZE];
};

#define FIELD(name) offsetof(struct row, kind.name)

static const struct pt_column columns[] = {
    {"device", PT_CELL_TEXT, FIELD(name), PT_KIND_NAME_SIZE, true},
    {"matches", PT_CELL_TEXT, FIELD(matches), PT_KIND_MATCHES_SIZE, false},
    {"like", PT_CELL_TEXT, offsetof(struct row, like), PT_KIND_NAME_SIZE, false},
    {"bf16_dense_tflops", PT_CELL_RATE, FIELD(peak[PT_PRECISION_16]), 1e12, false},
    {"fp8_dense_tflops", PT_CELL_RATE, FIELD(peak[PT_PRECISION_8]), 1e12, false},
    {"fp32_tflops", PT_CELL_REAL, FIELD(peak[PT_PRECISION_32]), 1e12, false},
    {"measured_matmul_bf16_tflops", PT_CELL_RATE, FIELD(sustained[PT_PRECISION_16]), 1e12, false},
    {"measured_matmul_fp8_tflops", PT_CELL_RATE, FIELD(sustained[PT_PRECISION_8]), 1e12, false},
    {"attention_tflops", PT_CELL_RATE, FIELD(attention), 1e12, false},
    {"flash2_tflops", PT_CELL_RATE, FIELD(portable_attention), 1e12, false},
    {"processors", PT_CELL_COUNT, FIELD(processors), 1 << 16, false},
    {"memory_gib", PT_CELL_REAL, FIELD(memory), GIB, false},
    {"memory_bw_gb_s", PT_CELL_RATE, FIELD(memory_bandwidth), 1e9, false},
    {"intra_gb_s_per_direction", PT_CELL_RATE, FIELD(link_bandwidth), 1e9, false},
    {"peer_gb_s_per_direction", PT_CELL_RATE, FIELD(peer_bandwidth), 1e9, false},
    {"pcie_gb_s", PT_CELL_REAL, FIELD(pcie_bandwidth), 1e9, false},
    {"node_gpus", PT_CELL_COUNT, FIELD(node_gpus), 64, false},
    {"domain_gpus", PT_CELL_COUNT, FIELD(domain_gpus), 1 << 16, false},
    {"nic_gbps", PT_CELL_REAL, FIELD(nic_bandwidth), 1e9 / 8, false},
    {0},
};

const char *pt_precision_name(enum pt_precision precision)
{
    static const char *const names[PT_PRECISION_COUNT] = {"bf16", "fp8", "fp32"};
    return names[precision];
}

static void otherwise(double *value, double usual)
{
    if (*value <= 0)
        *value = usual;
}

/* A measured rate that the row leaves out keeps its share of the rate that bounds it. */
static void inherit_rates(struct pt_device_kind *kind, const struct pt_device_kind *given,
                          const struct pt_device_kind *base)
{
    for (int i = 0; i < PT_PRECISION_COUNT; i++)
        if (given->sustained[i] <= 0)
            kind->sustained[i] =
                kind->peak[i] *
                (base->peak[i] > 0 ? base->sustained[i] / base->peak[i] : USUAL_SUSTAINED);
    double now = kind->sustained[PT_PRECISION_16], before = base->sustained[PT_PRECISION_16];
    if (given->attention <= 0)
        kind->attention = before > 0 ? base->attention * now / before : USUAL_ATTENTION * now;
    if (given->portable_attention <= 0)
        kind->portable_attention =
            kind->attention * (before > 0 ? base->portable_attention / base->attention : 1);
    if (given->peer_bandwidth <= 0 && given->link_bandwidth > 0)
        kind->peer_bandwidth = kind->link_bandwidth;
}

static int complete(struct pt_device_kind *kind, struct pt_error *error)
{
    if (kind->peak[PT_PRECISION_16] <= 0 || kind->memory <= 0 || kind->memory_bandwidth <= 0)
        return pt_refuse(error,
                         "%s needs bf16_dense_tflops, memory_gib and memory_bw_gb_s; give them, "
                         "or name a similar device under \"like\"",
                         kind->name);
    for (int i = 0; i < PT_PRECISION_COUNT; i++)
        if (kind->sustained[i] > kind->peak[i])
            return pt_refuse(error, "%s's measured %s rate is above its peak; correct one of them",
                             kind->name, pt_precision_name(i));
    otherwise(&kind->pcie_bandwidth, USUAL_PCIE);
    otherwise(&kind->nic_bandwidth, USUAL_NIC);
    kind->processors = kind->processors ? kind->processors : USUAL_PROCESSORS;
    kind->node_gpus = kind->node_gpus ? kind->node_gpus : USUAL_NODE_GPUS;
    if (!kind->domain_gpus)
        kind->domain_gpus = kind->link_bandwidth > 0 ? kind->node_gpus : 1;
    return 0;
}

/* The row of that name; or a new one at the end, all zeros. */
static struct pt_device_kind *slot_for(struct pt_device_kinds *kinds, const char *name)
{
    for (int i = 0; i < kinds->count; i++)
        if (!strcasecmp(kinds->kinds[i].name, name))
            return &kinds->kinds[i];
    return kinds->count < MOST_KINDS ? &kinds->kinds[kinds->count] : NULL;
}

static int add_row(void *context, const struct pt_sheet *sheet, struct pt_error *error)
{
    struct pt_device_kinds *kinds = context;
    struct row given = {0};
    if (pt_sheet_fill(sheet, &given, error))
        return -1;
    if (!*given.kind.name)
        return pt_refuse(error, "the device has no name; give it one");
    struct pt_device_kind *slot = slot_for(kinds, given.kind.name);
    if (!slot)
        return pt_refuse(error, "there are over %d devices; remove some", MOST_KINDS);
    const struct pt_device_kind *base =
        *given.like ? pt_device_kind_find(kinds, given.like, error) : slot;
    if (!base)
        return -1;

    struct row row = {.kind = *base};
    memcpy(row.kind.matches, slot->matches, sizeof slot->matches);
    if (pt_sheet_fill(sheet, &row, error))
        return -1;
    inherit_rates(&row.kind, &given.kind, base);
    if (complete(&row.kind, error))
        return -1;
    kinds->count += slot == &kinds->kinds[kinds->count];
    *slot = row.kind;
    return 0;
}

int pt_device_kinds_read(const char *path, struct pt_device_kinds *kinds, struct pt_error *error)
{
    const struct pt_sheet_reader reader = {columns, add_row, kinds, MOST_KINDS};
    *kinds = (struct pt_device_kinds){.kinds = calloc(MOST_KINDS, sizeof *kinds->kinds)};
    if (!kinds->kinds)
        return pt_out_of_memory(error);
    path = path ? path : getenv("PENTAD_DEVICES");
    if (pt_sheet_parse("the built-in devices", (const char *)pt_devices_csv, &reader, error) ||
        (path && *path && pt_sheet_read(path, &reader, error))) {
        pt_device_kinds_free(kinds);
        return -1;
    }
    return 0;
}

void pt_device_kinds_free(struct pt_device_kinds *kinds)
{
    free(kinds->kinds);
    *kinds = (struct pt_device_kinds){0};
}
