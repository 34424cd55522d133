/* The kinds of device in a placement, as text and as JSON. */
#include "common/table.h"
#include "launcher/render/parts.h"

static const struct {
    const char *key, *words;
} meetings[] = {
    [PT_MEET_NOWHERE] = {"nowhere", ""},
    [PT_MEET_STAGES] = {"stages", "across pipeline stages"},
    [PT_MEET_REPLICAS] = {"replicas", "across data-parallel replicas"},
    [PT_MEET_BOTH] = {"both", "across both stages and replicas"},
    [PT_MEET_INSIDE] = {"inside", "inside tensor, context or expert groups"},
};

const char *pt_meeting_key(enum pt_meeting meeting)
{
    return meetings[meeting].key;
}

void pt_report_kinds(FILE *out, const struct pt_placement *placement)
{
    if (placement->kinds.count == 1)
        return;
    struct pt_table table = {0};
    pt_table_row(&table, "kind|device|nodes|ranks|GiB|TFLOP/s");
    for (int i = 0; i < placement->kinds.count; i++) {
        const struct pt_gpu_kind *kind = &placement->kinds.kinds[i];
        pt_table_cell(&table, "%c", 'A' + i);
        pt_table_cell(&table, "%s", pt_kind_name(kind));
        pt_table_cell(&table, "%d", kind->hosts);
        pt_table_cell(&table, "%d", kind->ranks);
        if (kind->gpu && kind->gpu->gflops) {
            pt_table_cell(&table, "%.0f", kind->gpu->memory_mib / 1024.0);
            pt_table_cell(&table, "%.0f", kind->gpu->gflops / 1e3);
        }
        pt_table_end_row(&table);
    }
    fprintf(out, "%d kinds of device, which meet %s\n", placement->kinds.count,
            meetings[placement->arrangement.meeting].words);
    pt_table_print(&table, out);
    fputc('\n', out);
}

json_t *pt_json_kind(const struct pt_gpu_kind *kind)
{
    const struct pt_gpu *gpu = kind->gpu;
    bool rated = gpu && gpu->gflops;
    return json_pack("{so ss? si si so so}", "name", pt_json_text(pt_kind_name(kind)), "vendor",
                     gpu ? pt_vendor_name(gpu->vendor) : NULL, "hosts", kind->hosts, "ranks",
                     kind->ranks, "memory_gib",
                     rated ? json_real(gpu->memory_mib / 1024.0) : json_null(), "tflops",
                     rated ? json_real(gpu->gflops / 1e3) : json_null());
}
