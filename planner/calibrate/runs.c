#include "planner/calibrate/runs.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "planner/csv.h"

enum { MOST_RUNS = 20000, MOST = 1 << 22, UNSAID = -1, USUAL_VOCABULARY = 51200 };

/* A row as it stands. Numbers are 0 where the cell is empty, or UNSAID if 0 has a meaning. */
struct run_row {
    struct pt_run run;
    char gpu[PT_RUN_TEXT_SIZE], precision[32], attention[32], recompute[32], schedule[32];
    int gated, tied, sequence_parallel, expert_ffn, gpus, gpus_per_node;
    double nic_bandwidth, tokens_per_second, flops;
};

#define AT(field) offsetof(struct run_row, field)
#define TEXT(name, field)                                                                          \
    {                                                                                              \
        name, PT_CELL_TEXT, AT(field), sizeof((struct run_row *)0)->field, false                   \
    }
#define COUNT(name, field)                                                                         \
    {                                                                                              \
        name, PT_CELL_COUNT, AT(field), MOST, false                                                \
    }
#define MODEL(field) run.setup.model.field
#define SPEC(field) run.setup.spec.field

static const struct pt_column columns[] = {
    {"layers", PT_CELL_COUNT, AT(MODEL(layers)), 1 << 16, true},
    {"hidden", PT_CELL_COUNT, AT(MODEL(hidden)), 1 << 20, true},
    {"seq", PT_CELL_COUNT, AT(SPEC(seq)), 1 << 30, true},
    {"gpu", PT_CELL_TEXT, AT(gpu), PT_RUN_TEXT_SIZE, true},
    {"global_batch", PT_CELL_COUNT, AT(SPEC(batch)), 1 << 30, true},
    TEXT("id", run.id),
    TEXT("source", run.source),
    TEXT("framework", run.setup.framework),
    TEXT("model", run.model_name),
    COUNT("ffn", MODEL(specs[0].mlp.width)),
    COUNT("heads", MODEL(specs[0].attention.heads)),
    COUNT("kv_heads", MODEL(specs[0].attention.kv_heads)),
    COUNT("head_dim", MODEL(specs[0].attention.head_dim)),
    COUNT("vocab", MODEL(vocabulary)),
    {"gated_mlp", PT_CELL_FLAG, AT(gated), 1, false},
    {"tied", PT_CELL_FLAG, AT(tied), 1, false},
    {"experts", PT_CELL_COUNT, AT(MODEL(specs[0].mlp.experts)), 1 << 16, false},
    COUNT("top_k", MODEL(specs[0].mlp.top_k)),
    {"expert_ffn", PT_CELL_COUNT, AT(expert_ffn), 1 << 20, false},
    COUNT("gpus", gpus),
    {"gpus_per_node", PT_CELL_COUNT, AT(gpus_per_node), 1 << 10, false},
    {"nic_gbps_per_node", PT_CELL_REAL, AT(nic_bandwidth), 1e9 / 8, false},
    TEXT("precision", precision),
    TEXT("attention", attention),
    COUNT("dp", SPEC(degrees.dp)),
    COUNT("tp", SPEC(degrees.tp)),
    COUNT("pp", SPEC(degrees.pp)),
    COUNT("cp", SPEC(degrees.cp)),
    COUNT("ep", SPEC(degrees.ep)),
    {"etp", PT_CELL_COUNT, AT(SPEC(etp)), 256, false},
    {"vpp", PT_CELL_COUNT, AT(SPEC(vpp)), 256, false},
    {"zero", PT_CELL_COUNT, AT(SPEC(zero)), 3, false},
    {"sequence_parallel", PT_CELL_FLAG, AT(sequence_parallel), 1, false},
    TEXT("recompute", recompute),
    TEXT("schedule", schedule),
    COUNT("micro_batch", SPEC(mbs)),
    {"step_seconds", PT_CELL_REAL, AT(run.step_seconds), 1, false},
    {"tokens_per_s_per_gpu", PT_CELL_REAL, AT(tokens_per_second), 1, false},
    {"tflops_per_gpu", PT_CELL_REAL, AT(flops), 1e12, false},
    {"peak_mem_gib", PT_CELL_REAL, AT(run.peak_memory), 1 << 30, false},
    {0},
};

static void otherwise(int *value, int64_t usual)
{
    if (!*value)
        *value = (int)usual;
}

static bool begins(const char *text, const char *start)
{
    return !strncasecmp(text, start, strlen(start));
}

static int read_words(struct run_row *row, struct pt_error *error)
{
    struct pt_run_setup *setup = &row->run.setup;
    const char *precision = row->precision, *attention = row->attention;
    setup->loss_scaling = strcasestr(precision, "fp16") || begins(precision, "float16");
    if (strcasestr(precision, "fp8") || begins(precision, "float8"))
        setup->precision = PT_PRECISION_8;
    else if (strcasestr(precision, "fp4"))
        setup->precision = PT_PRECISION_4;
    else if (pt_dtype_parse(precision) == PT_FP32)
        setup->precision = PT_PRECISION_32;
    else if (*precision && !setup->loss_scaling && !strcasestr(precision, "bf16") &&
             !strcasestr(precision, "bfloat16"))
        return pt_refuse(error, "precision is \"%s\"; write bf16, fp16, fp8, fp4 or fp32",
                         precision);

    setup->unfused_attention = !strcasecmp(attention, "unfused");
    if (*attention && !setup->unfused_attention && !begins(attention, "fused") &&
        !begins(attention, "flash"))
        return pt_refuse(error, "attention is \"%s\"; write fused or unfused", attention);
    /* Sequence parallelism and fused attention came into use together. */
    setup->whole_sequences =
        row->sequence_parallel == UNSAID ? setup->unfused_attention : !row->sequence_parallel;

    if (*row->recompute && !(setup->spec.recompute = pt_recompute_parse(row->recompute)))
        return pt_refuse(error, "recompute is \"%s\"; write none, selective or full",
                         row->recompute);
    if (*row->schedule && !(setup->spec.schedule = pt_schedule_parse(row->schedule)))
        return pt_refuse(error, "schedule is \"%s\"; write 1f1b, interleaved or zero-bubble",
                         row->schedule);
    return 0;
}

/* A model without a gated MLP is taken to be like GPT-3, and one with it like Llama. */
static int complete_model(struct run_row *row, struct pt_error *error)
{
    struct pt_model *model = &row->run.setup.model;
    struct pt_attention_spec *attention = &model->specs[0].attention;
    struct pt_mlp_spec *mlp = &model->specs[0].mlp;
    if (!model->layers || !model->hidden)
        return pt_refuse(error, "layers or hidden is empty or 0; give both");
    otherwise(&attention->heads,
              pt_max(1, model->hidden / (attention->head_dim ? attention->head_dim : 128)));
    otherwise(&attention->kv_heads, attention->heads);
    otherwise(&attention->head_dim, pt_ceil_div(model->hidden, attention->heads));
    otherwise(&model->vocabulary, USUAL_VOCABULARY);
    mlp->gated = row->gated == UNSAID ? mlp->width && mlp->width != 4 * model->hidden : row->gated;
    otherwise(&mlp->width, mlp->gated ? 8 * model->hidden / 3 : 4 * model->hidden);
    mlp->experts = mlp->experts > 1 ? mlp->experts : 0;
    mlp->top_k = mlp->experts ? mlp->top_k : 0;
    if (mlp->experts && (!mlp->top_k || mlp->top_k > mlp->experts))
        return pt_refuse(error, "top_k is %d; give one from 1 to the %d experts", mlp->top_k,
                         mlp->experts);
    if (mlp->experts && row->expert_ffn)
        mlp->width = row->expert_ffn;
    model->layer_norm = !mlp->gated;
    model->tied = row->tied == UNSAID ? !mlp->gated : row->tied;
    attention->rope.theta = mlp->gated ? 1e4 : 0;
    model->specs[0].attention.dropout = !mlp->gated && row->run.setup.unfused_attention ? 0.1 : 0;
    return pt_model_check_size(model, error);
}

static int complete_layout(struct run_row *row, struct pt_error *error)
{
    struct pt_spec *spec = &row->run.setup.spec;
    struct pt_degrees *by = &spec->degrees;
    if (!spec->seq || !spec->batch)
        return pt_refuse(error, "seq or global_batch is empty or 0; give both");
    int *const ones[] = {&by->tp, &by->cp, &by->pp, &by->ep, &spec->etp};
    for (int i = 0; i < PT_COUNT(ones); i++)
        otherwise(ones[i], 1);
    double replica = (double)by->tp * by->cp * by->pp;
    otherwise(&by->dp, (int64_t)fmax(1, row->gpus / replica));
    if (replica * by->dp > MOST || (row->gpus && replica * by->dp != row->gpus))
        return pt_refuse(error,
                         "dp*tp*pp*cp is %.0f and gpus is %d; make them equal, and at most %d",
                         replica * by->dp, row->gpus, MOST);
    if (by->pp > row->run.setup.model.layers + 2 || by->ep > pt_stage_size(by))
        return pt_refuse(error,
                         "pp=%d is more than the layers, or ep=%d more than dp*tp*cp; "
                         "correct it",
                         by->pp, by->ep);
    spec->world = pt_world_size(by);
    if (spec->vpp > 1)
        spec->schedule = PT_SCHEDULE_INTERLEAVED;
    return 0;
}

/* "A+B" is a mixture. With an even split, it runs at the pace of its slowest device. */
static int find_device(struct run_row *row, const struct pt_device_types *types,
                       struct pt_error *error)
{
    struct pt_run_setup *setup = &row->run.setup;
    double memory = INFINITY;
    char *rest = row->gpu;
    if (!*rest)
        return pt_refuse(error, "gpu is empty; name the device, such as h100");
    setup->mixed = strchr(rest, '+') != NULL;
    for (bool first = true; rest; first = false) {
        const struct pt_device_type *type = pt_device_type_find(types, strsep(&rest, "+"), error);
        if (!type)
            return -1;
        if (first || type->sustained[setup->precision] < setup->device.sustained[setup->precision])
            setup->device = *type;
        memory = fmin(memory, type->memory);
    }
    setup->device.memory = memory;
    return 0;
}

static void lay_network(struct run_row *row)
{
    struct pt_run_setup *setup = &row->run.setup;
    struct pt_device_type device = setup->device;
    if (row->gpus_per_node && device.domain_gpus == device.node_gpus)
        device.domain_gpus = row->gpus_per_node;
    if (row->gpus_per_node)
        device.node_gpus = row->gpus_per_node;
    if (row->nic_bandwidth > 0)
        device.nic_bandwidth = row->nic_bandwidth / device.node_gpus;
    setup->nics_assumed = row->nic_bandwidth <= 0 && setup->spec.world > device.node_gpus;
    struct pt_wiring wiring = pt_wiring_of(NULL, &device);
    setup->network = pt_network_assume(&wiring, &setup->spec);
}

struct reading {
    const struct pt_device_types *types;
    struct pt_runs *runs;
};

static int append(struct pt_runs *runs, const struct pt_run *run, struct pt_error *error)
{
    if (runs->count == runs->capacity) {
        struct pt_run *more = reallocarray(runs->runs, 2 * runs->capacity + 64, sizeof *more);
        if (!more)
            return pt_out_of_memory(error);
        runs->runs = more;
        runs->capacity = 2 * runs->capacity + 64;
    }
    runs->runs[runs->count++] = *run;
    return 0;
}

static int add_row(void *context, const struct pt_csv *csv, struct pt_error *error)
{
    const struct reading *reading = context;
    struct run_row row = {.gated = UNSAID, .tied = UNSAID, .sequence_parallel = UNSAID};
    struct pt_run *run = &row.run;
    run->setup.spec =
        (struct pt_spec){.order = {PT_AXIS_TP, PT_AXIS_CP, PT_AXIS_DP, PT_AXIS_PP}, .zero = UNSAID};
    snprintf(run->id, sizeof run->id, "row-%d", reading->runs->count + 1);
    if (pt_csv_fill(csv, &row, error) || read_words(&row, error) || complete_model(&row, error) ||
        complete_layout(&row, error) || find_device(&row, reading->types, error))
        return -1;
    lay_network(&row);
    run->ran = run->step_seconds + run->peak_memory + row.tokens_per_second + row.flops > 0;

    /* Whatever the model refuses, it refuses here, where the line is known. */
    struct pt_software software = pt_run_software(&run->setup, &(struct pt_calibration){0});
    struct pt_cost_job job = pt_run_job(&run->setup, &software);
    struct pt_prediction prediction;
    if (pt_predict(&job, &prediction, error))
        return -1;
    return append(reading->runs, run, error);
}

int pt_runs_read(const char *path, const struct pt_device_types *types, struct pt_runs *runs,
                 struct pt_error *error)
{
    *runs = (struct pt_runs){0};
    struct reading reading = {types, runs};
    const struct pt_csv_reader reader = {columns, add_row, &reading, MOST_RUNS};
    int status = pt_csv_read(path, NULL, &reader, error);
    if (status)
        pt_runs_free(runs);
    return status;
}

void pt_runs_free(struct pt_runs *runs)
{
    free(runs->runs);
    *runs = (struct pt_runs){0};
}

struct pt_cost_job pt_run_job(const struct pt_run_setup *setup, const struct pt_software *software)
{
    return (struct pt_cost_job){
        .model = &setup->model,
        .spec = &setup->spec,
        .device = &setup->device,
        .network = &setup->network,
        .software = software,
        .precision = setup->precision,
        .unfused_attention = setup->unfused_attention,
        .whole_sequences = setup->whole_sequences,
        .loss_scaling = setup->loss_scaling,
    };
}

struct pt_software pt_run_software(const struct pt_run_setup *setup,
                                   const struct pt_calibration *calibration)
{
    return pt_software_named(calibration, setup->framework, setup->unfused_attention);
}

struct pt_prediction pt_run_predict(const struct pt_run_setup *setup,
                                    const struct pt_software *software)
{
    static const struct {
        int zero;
        enum pt_recompute recompute;
    } choices[] = {
        {1, PT_RECOMPUTE_NONE},      {1, PT_RECOMPUTE_SELECTIVE}, {3, PT_RECOMPUTE_NONE},
        {3, PT_RECOMPUTE_SELECTIVE}, {1, PT_RECOMPUTE_FULL},      {3, PT_RECOMPUTE_FULL},
    };
    struct pt_prediction prediction = {0};
    struct pt_spec spec = setup->spec;
    struct pt_cost_job job = pt_run_job(setup, software);
    job.spec = &spec;
    struct pt_error unused;
    for (int i = 0; i < PT_COUNT(choices) && !prediction.fits; i++) {
        spec.zero = setup->spec.zero < 0 ? choices[i].zero : spec.zero;
        spec.recompute = setup->spec.recompute ? spec.recompute : choices[i].recompute;
        pt_predict(&job, &prediction, &unused);
    }
    /* An open micro-batch doubles for as long as that fits and pays. */
    for (spec.mbs = 2; !setup->spec.mbs && spec.mbs <= spec.batch / spec.degrees.dp;
         spec.mbs *= 2) {
        struct pt_prediction larger;
        if (pt_predict(&job, &larger, &unused) || !larger.fits ||
            larger.step_seconds >= prediction.step_seconds || spec.mbs > INT_MAX / 2)
            break;
        prediction = larger;
    }
    return prediction;
}
