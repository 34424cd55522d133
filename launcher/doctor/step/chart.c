#include "launcher/doctor/step/chart.h"

#include <stdlib.h>
#include <string.h>

#include "common/subprocess.h"
#include "launcher/launch/step.h"
#include "launcher/launch/survey.h"

/* A leader's chart is the GPU behind each of its node's visible devices, and then its record. */
enum { GPU_LIST_SIZE = PT_MAX_GPUS };

static int encode(const struct pt_summary *summary, const struct pt_error *failure,
                  struct pt_blob *chart, struct pt_error *error)
{
    struct pt_record described = failure ? (struct pt_record){0} : summary->record;
    struct pt_blob record;
    if (!failure)
        described.hardware = summary->description.hardware;
    if (pt_record_encode(&described, failure, &record, error))
        return -1;
    *chart = (struct pt_blob){calloc(1, GPU_LIST_SIZE + record.size), GPU_LIST_SIZE + record.size};
    for (int i = 0; chart->data && !failure && i < summary->devices.count; i++)
        chart->data[i] = (char)summary->devices.devices[i].gpu;
    if (chart->data)
        memcpy(chart->data + GPU_LIST_SIZE, record.data, record.size);
    free(record.data);
    return chart->data ? 0 : pt_out_of_memory(error);
}

/* Placed tasks see the same GPUs, so the leader's record stands for each of its node's. */
static int summarize(const struct pt_consultation *consultation, struct pt_blob *mine,
                     struct pt_node_survey *node, struct pt_error *error)
{
    static struct pt_survey task;
    const struct pt_circle *circle = &consultation->circle;
    const struct pt_exchange place = {
        .task = circle->task, .tasks = circle->tasks, .local_tasks = circle->local_tasks};
    struct pt_blob *ours = calloc((size_t)place.local_tasks, sizeof *ours);
    int *peers = calloc((size_t)place.local_tasks, sizeof *peers);
    pt_survey_task(&consultation->request, &task);
    bool failed = (!(ours && peers) && pt_out_of_memory(error)) ||
                  pt_record_encode(&task.record, NULL, mine, error) ||
                  pt_survey_node(&consultation->request, &place, &task.record, node, error);
    for (int i = 0; !failed && i < place.local_tasks; i++) {
        ours[i] = *mine;
        peers[i] = place.task + i;
    }
    failed = failed || pt_summarize(&node->host, ours, peers, &node->summary, error);
    free(ours);
    free(peers);
    return failed ? -1 : 0;
}

static int write_chart(const void *context)
{
    static struct pt_node_survey survey;
    static struct pt_blob mine; /* which that borrows */
    struct pt_error failure, error;
    struct pt_blob chart;
    bool failed = summarize(context, &mine, &survey, &failure);
    if (encode(&survey.summary, failed ? &failure : NULL, &chart, &error))
        return (int)error.status;
    fwrite(chart.data, 1, chart.size, stdout);
    free(chart.data);
    return PT_OK;
}

int pt_chart_describe(const struct pt_consultation *consultation, struct pt_blob *chart,
                      struct pt_error *error)
{
    *chart = (struct pt_blob){0};
    if (!pt_leads_node(consultation))
        return 0;
    struct pt_subprocess child = {.function = write_chart,
                                  .context = consultation,
                                  .stderr_mode = PT_STDERR_TEE,
                                  .timeout = consultation->timeout};
    struct pt_subprocess_result result;
    int status = pt_subprocess_call(&child, &result, error);
    *chart = (struct pt_blob){result.output, result.size};
    if (status || result.exit_status == PT_OK)
        return status;
    free(chart->data);
    *chart = (struct pt_blob){0};
    struct pt_error failure;
    pt_error_set(&failure, PT_FAILED, "reading the hardware of %s %s", consultation->circle.node,
                 result.ending);
    return encode(NULL, &failure, chart, error);
}

/* The records are in rank order, so Slurm's numbering of them is the placement, but for the GPUs.
 */
static int promise(const struct pt_step *step, const struct pt_blob *charts,
                   struct pt_link_rates *rates, struct pt_error *error)
{
    struct pt_placement placement;
    struct pt_device_kinds devices;
    if (pt_place_as_slurm(&step->placement, &placement, error))
        return -1;
    for (struct pt_placed_rank *rank = placement.ranks; rank < placement.ranks + rates->world;
         rank++) {
        const struct pt_placed_host *placed = &placement.placed[rank->host];
        const char *gpus = charts[placed->first_rank].data;
        if (rank->gpu >= 0)
            rank->gpu = (unsigned char)gpus[rank->local_rank % placed->gpu_count];
    }
    int status = pt_device_kinds_read(NULL, &devices, error);
    if (!status) {
        status = pt_link_rates_promise(rates, &placement, &devices, error);
        pt_device_kinds_free(&devices);
    }
    pt_placement_free(&placement);
    return status;
}

int pt_chart_promise(const struct pt_spec *spec, const struct pt_blob *charts,
                     struct pt_link_rates *rates, struct pt_error *error)
{
    struct pt_spec lenient = *spec;
    lenient.strict = false;
    lenient.other_program = true;
    struct pt_step step = {0};
    static struct pt_summary first; /* the devices of which play no part here */
    struct pt_census census = {0};
    struct pt_blob *records = calloc(rates->world, sizeof *records);
    if (!records)
        return pt_out_of_memory(error);
    for (int rank = 0; rank < rates->world; rank++)
        if (charts[rank].size > GPU_LIST_SIZE)
            records[rank] = (struct pt_blob){charts[rank].data + GPU_LIST_SIZE,
                                             charts[rank].size - GPU_LIST_SIZE};
    bool failed = pt_census_read(records, rates->world, &first, &census, error) ||
                  pt_step_place(&lenient, &census, &step, error) ||
                  promise(&step, charts, rates, error);
    pt_step_free(&step);
    pt_census_free(&census);
    free(records);
    return failed ? -1 : 0;
}
