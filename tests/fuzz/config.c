/*
 * A model. The parts are its config.json and a layout. What is accepted must have a finite cost,
 * and parameter, memory and traffic plans that hold together.
 */
#include <math.h>
#include <stdlib.h>

#include "common/arithmetic.h"
#include "model/bytes_sent.h"
#include "model/memory.h"
#include "planner/cost/cost_model.h"
#include "planner/cost/terms.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"

/* Of layers times experts, and of micro-batches times layers. More would only slow the search. */
enum { MOST_WORK = 2048 };

static void check_segments(const struct pt_shard *shard, const struct pt_parameters *all)
{
    int64_t end = 0, count = 0;
    for (int i = 0; i < all->segment_count; i++) {
        const struct pt_segment *part = &all->segments[i];
        struct pt_shape whole = part->tensor.shape;
        FUZZ_REQUIRE(part->offset >= end && part->cols <= part->stride);
        FUZZ_REQUIRE(part->first_row >= 0 && part->first_row + part->rows <= whole.rows);
        FUZZ_REQUIRE(part->first_col >= 0 && part->first_col + part->cols <= whole.cols);
        end = part->offset + part->rows * part->stride;
        count += part->rows * part->cols;
    }
    FUZZ_REQUIRE(end <= all->size);
    if (pt_world_size(&shard->job.degrees) == 1)
        FUZZ_REQUIRE(count == pt_model_parameter_count(&shard->job.model));
}

static void check_buffer(const struct pt_buffer_plan *buffer, int64_t *offset)
{
    FUZZ_REQUIRE(buffer->spec.rows >= 0 && buffer->spec.cols >= 0);
    if (!buffer->spec.rows || !buffer->spec.cols)
        return;
    FUZZ_REQUIRE(buffer->offset >= *offset);
    *offset = buffer->offset;
}

static void check_memory(const struct pt_shard *shard, const struct pt_parameters *parameters)
{
    struct pt_schedule copies = pt_schedule_copies(&shard->pipeline, shard->at.pp);
    struct pt_memory_plan plan;
    pt_memory_plan(&plan, shard, parameters, &copies);
    int64_t offset = 0;
    for (int i = 0; i < PT_SHARED_BUFFERS; i++)
        check_buffer(&plan.shared[i], &offset);
    for (int i = 0; i < PT_MODULE_TYPES * PT_MODULE_BUFFERS; i++)
        check_buffer(&plan.buffers[i / PT_MODULE_BUFFERS][i % PT_MODULE_BUFFERS], &offset);
    FUZZ_REQUIRE(offset < plan.activations && plan.activations <= plan.total);
}

static void check_traffic(const struct pt_shard *shard, const struct pt_parameters *parameters)
{
    struct pt_error error;
    struct pt_schedule schedule;
    int64_t sent[PT_DIMENSION_COUNT] = {0};
    if (pt_schedule_build(&schedule, &shard->pipeline, shard->at.pp, &error))
        fuzz_check_refusal(&error);
    else
        pt_bytes_sent(shard, parameters, &schedule, sent);
    for (int i = 0; i < PT_DIMENSION_COUNT; i++)
        FUZZ_REQUIRE(sent[i] >= 0);
    pt_schedule_free(&schedule);
}

static int check_plans(const struct pt_cost_job *job, struct pt_error *error)
{
    struct pt_terms terms = pt_terms_of(job);
    struct pt_workload workload = pt_worker_workload(&terms);
    struct pt_degrees last = pt_grid_coordinates(job->spec, job->spec->world - 1);
    struct pt_shard shard;
    if (pt_model_check_trainable(job->model, error) ||
        pt_shard_init(&shard, &workload, &last, error))
        return -1;
    struct pt_parameters parameters = {0};
    if (shard.layers * pt_max(shard.experts.count, 1) <= MOST_WORK) {
        FUZZ_REQUIRE(!pt_parameters_describe(&parameters, &shard, error));
        check_segments(&shard, &parameters);
        if ((int64_t)shard.micro_batches * shard.layers <= MOST_WORK)
            check_traffic(&shard, &parameters);
    }
    check_memory(&shard, &parameters);
    pt_parameters_free(&parameters);
    return 0;
}

static int plan(const struct pt_model *model, const char *layout, struct pt_error *error)
{
    static struct pt_device_types types;
    static struct pt_calibration calibration;
    if (!types.count)
        FUZZ_REQUIRE(!pt_device_types_read("", &types, error) &&
                     !pt_calibration_read("", &calibration, error));
    struct pt_spec spec;
    if (pt_spec_parse_over("seq=16,batch=8", layout, &spec, error))
        return -1;
    if (spec.automatic || spec.off || spec.split.measured || spec.shares.measured)
        return 0;
    if (pt_spec_resolve(&spec, spec.world ? spec.world : 1, error) ||
        pt_model_check_degrees(model, &spec.degrees, error))
        return -1;
    struct pt_wiring wiring = pt_wiring_of(NULL, types.types);
    struct pt_network network = pt_network_assume(&wiring, &spec);
    struct pt_software software = pt_software_of(&calibration, spec.stack);
    struct pt_cost_job job = {model, &spec, types.types, &network, .software = &software};
    struct pt_prediction prediction;
    if (pt_predict(&job, &prediction, error))
        return -1;
    FUZZ_REQUIRE(isfinite(prediction.step_seconds) && prediction.step_seconds > 0);
    FUZZ_REQUIRE(isfinite(prediction.peak_memory) && prediction.peak_memory > 0);
    return check_plans(&job, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_part rest = {data, size}, config = fuzz_take(&rest);
    struct pt_error error;
    struct pt_model model;
    if (pt_model_read(fuzz_file("config.json", config.data, config.size), &model, &error)) {
        fuzz_check_refusal(&error);
        return 0;
    }
    int64_t active = pt_model_active_parameter_count(&model);
    FUZZ_REQUIRE(active > 0 && active <= pt_model_parameter_count(&model));
    FUZZ_REQUIRE(!pt_model_compare(&model, &model, &error));
    char *layout = fuzz_string(rest.data, rest.size);
    if (plan(&model, layout, &error))
        fuzz_check_refusal(&error);
    free(layout);
    return 0;
}
