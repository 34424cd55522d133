/* The JSON report. It is written an element at a time, one per line, so its size is no burden. */
#include <jansson.h>

#include "launcher/render/parts.h"
#include "launcher/render/report.h"

struct subject {
    const struct pt_report *report;
    const struct pt_placement *placement;
    struct pt_placement slurm; /* the same job in Slurm's order */
};

/* Makes element `index` of a list; NULL if memory ran out. */
typedef json_t *element_function(const struct subject *subject, int index);

/* Takes over `value`. */
static int put(FILE *out, const char *before, json_t *value, struct pt_error *error)
{
    if (!value)
        return pt_out_of_memory(error);
    fputs(before, out);
    int failed = json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
    json_decref(value);
    return failed ? pt_report_finish(out, error) : 0;
}

static int put_list(FILE *out, const struct subject *subject, const char *key,
                    element_function *element, int count, struct pt_error *error)
{
    fprintf(out, ",\n  \"%s\": [", key);
    for (int i = 0; i < count; i++)
        if (put(out, i ? ",\n    " : "\n    ", element(subject, i), error))
            return -1;
    fputs(count ? "\n  ]" : "]", out);
    return 0;
}

json_t *pt_json_degrees(const struct pt_degrees *degrees)
{
    return json_pack("{si si si si si}", "dp", degrees->dp, "tp", degrees->tp, "pp", degrees->pp,
                     "cp", degrees->cp, "ep", degrees->ep);
}

static json_t *index_json(int index)
{
    return index < 0 ? json_null() : json_integer(index);
}

static json_t *crossing_json(const struct pt_crossing *crossing)
{
    static const char *const links[PT_LINK_COUNT] = {
        [PT_LINK_NONE] = "none",       [PT_LINK_GPU] = "gpu",     [PT_LINK_RACK] = "rack",
        [PT_LINK_MEMORY] = "memory",   [PT_LINK_NODE] = "node",   [PT_LINK_PCIE] = "pcie",
        [PT_LINK_LEAF] = "leaf",       [PT_LINK_SPINE] = "spine", [PT_LINK_CORE] = "core",
        [PT_LINK_NETWORK] = "network",
    };
    json_t *by_link = json_object();
    for (int link = PT_LINK_NONE + 1; link < PT_LINK_COUNT; link++) {
        if (crossing->by_link[link] &&
            json_object_set_new(by_link, links[link], json_integer(crossing->by_link[link]))) {
            json_decref(by_link);
            return NULL;
        }
    }
    return json_pack("{ss si so}", "slowest_link", links[crossing->slowest], "crossing",
                     crossing->size > 1 ? crossing->by_link[crossing->slowest] : 0, "by_link",
                     by_link);
}

static json_t *dimension_json(const struct subject *subject, int index)
{
    const struct pt_report_dimension *dimension = &pt_dimensions[index];
    struct pt_crossing ours, theirs;
    struct pt_error only_memory;
    if (pt_crossing_measure(subject->placement, dimension->group, &ours, &only_memory) ||
        pt_crossing_measure(&subject->slurm, dimension->group, &theirs, &only_memory))
        return NULL;
    const struct pt_weights *weights = &subject->placement->weights;
    json_t *bytes =
        weights->from_model ? json_integer(weights->sent[dimension->group]) : json_null();
    json_t *object = json_pack("{ss si si so}", "name", dimension->key, "degree", ours.size,
                               "groups", ours.groups, "bytes_per_step", bytes);
    if (!json_object_update_new(object, crossing_json(&ours)) &&
        !json_object_set_new(object, "slurm", crossing_json(&theirs)))
        return object;
    json_decref(object);
    return NULL;
}

static json_t *shares_json(const struct pt_placement *placement)
{
    struct pt_levels levels;
    struct pt_error only_memory;
    json_t *shares = pt_levels_measure(placement, &levels, &only_memory) ? NULL : json_object();
    for (int level = 0; shares && level < PT_LEVEL_COUNT; level++) {
        double share = levels.total ? (double)levels.leaving[level] / (double)levels.total : 0;
        if (json_object_set_new(shares, pt_level_keys[level], json_real(share))) {
            json_decref(shares);
            return NULL;
        }
    }
    return shares;
}

static json_t *traffic_json(const struct subject *subject)
{
    return json_pack("{ss so so}", "weights",
                     subject->placement->weights.from_model ? "model" : "default", "placed",
                     shares_json(subject->placement), "slurm", shares_json(&subject->slurm));
}

static json_t *host_json(const struct subject *subject, int group_rank)
{
    const struct pt_placement *placement = subject->placement;
    const struct pt_host *host = &placement->hosts[placement->order[group_rank]];
    const struct pt_placed_host *placed = &placement->placed[placement->order[group_rank]];
    json_t *switches = json_array(), *gpus = json_array();
    for (int level = 0; level < host->path.depth; level++)
        switches = pt_json_append(switches, pt_json_text(host->path.switches[level]));
    for (int i = 0; i < placed->gpu_count; i++)
        gpus = pt_json_append(gpus, json_integer(placed->gpus[i]));
    return json_pack("{so si si si so so so si si}", "host", pt_json_text(host->name), "group_rank",
                     group_rank, "first_rank", placed->first_rank, "tasks", host->tasks, "switches",
                     switches, "gpus", gpus, "rack",
                     pt_json_text(placed->rack == PT_NO_RACK ? NULL : pt_rack_name(host)),
                     "slurm_group_rank", placement->order[group_rank], "kind", placed->kind);
}

static json_t *kind_json(const struct subject *subject, int index)
{
    return pt_json_kind(&subject->placement->kinds.kinds[index]);
}

static json_t *rank_json(const struct subject *subject, int index)
{
    const struct pt_placement *placement = subject->placement;
    const struct pt_placed_rank *rank = &placement->ranks[index];
    const struct pt_host *host = &placement->hosts[rank->host];
    struct pt_degrees coordinates = pt_grid_coordinates(&placement->spec, index);
    return json_pack("{si so si so so so so}", "rank", index, "host", pt_json_text(host->name),
                     "local_rank", rank->local_rank, "gpu", index_json(rank->gpu), "nic",
                     pt_json_text(rank->nic < 0 ? NULL : host->node->nics[rank->nic].name),
                     "coordinates", pt_json_degrees(&coordinates), "slurm_rank",
                     index_json(pt_slurm_rank(placement, &subject->slurm, index)));
}

static json_t *warning_json(const struct subject *subject, int index)
{
    return pt_json_text(subject->placement->warnings.messages[index]);
}

static json_t *note_json(const struct subject *subject, int index)
{
    return pt_json_text(subject->placement->notes.messages[index]);
}

static int put_forecast(FILE *out, const struct pt_report *report, struct pt_error *error)
{
    json_t *members = pt_report_forecast_json(report), *value;
    const char *key;
    int status = members ? 0 : pt_out_of_memory(error);
    json_object_foreach(members, key, value)
    {
        fprintf(out, ",\n  \"%s\": ", key);
        status = status ? status : put(out, "", json_incref(value), error);
    }
    json_decref(members);
    return status;
}

static int put_report(FILE *out, const struct subject *subject, struct pt_error *error)
{
    const struct pt_placement *placement = subject->placement;
    const struct pt_spec *spec = &placement->spec;
    char text[PT_SPEC_TEXT_SIZE];
    fprintf(out, "{\n  \"format\": 1,\n  \"world\": %d", spec->world);
    if (put(out, ",\n  \"layout\": ", pt_json_degrees(&spec->degrees), error) ||
        put(out, ",\n  \"spec\": ", json_string(pt_spec_format(spec, text)), error) ||
        (subject->report->forecast && put_forecast(out, subject->report, error)) ||
        put_list(out, subject, "dimensions", dimension_json, PT_DIMENSION_COUNT, error) ||
        put(out, ",\n  \"traffic\": ", traffic_json(subject), error) ||
        put_list(out, subject, "kinds", kind_json, placement->kinds.count, error) ||
        put(out, ",\n  \"kinds_meet\": ",
            json_string(pt_meeting_key(placement->arrangement.meeting)), error) ||
        put_list(out, subject, "hosts", host_json, placement->host_count, error) ||
        put_list(out, subject, "ranks", rank_json, spec->world, error) ||
        put_list(out, subject, "notes", note_json, placement->notes.count, error) ||
        put_list(out, subject, "warnings", warning_json, placement->warnings.count, error))
        return -1;
    fputs("\n}\n", out);
    return pt_report_finish(out, error);
}

int pt_report_json(FILE *out, const struct pt_report *report, struct pt_error *error)
{
    struct subject subject = {.report = report, .placement = report->placement};
    if (pt_place_as_slurm(report->placement, &subject.slurm, error))
        return -1;
    int status = put_report(out, &subject, error);
    pt_placement_free(&subject.slurm);
    return status;
}
