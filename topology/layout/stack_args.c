/* docs/frameworks.md names the versions that these flags were read from. */
#include "topology/layout/stack_args.h"

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/layout/stack.h"

enum { BARE = -1, MAX_SPELLED = PT_STACK_ARGS_SIZE / 2 };

struct stack_flag {
    const char *words;
    int number; /* that follows them, or BARE */
    bool wanted;
};

static void append(char *text, const struct stack_flag *flags, int count)
{
    for (const struct stack_flag *flag = flags; flag < flags + count; flag++) {
        if (!flag->wanted)
            continue;
        pt_append(text, PT_STACK_ARGS_SIZE, "%s%s", *text ? " " : "", flag->words);
        if (flag->number != BARE)
            pt_append(text, PT_STACK_ARGS_SIZE, " %d", flag->number);
    }
}

/* pentad-train takes the degrees from PENTAD_LAYOUT, and has no flags for them. */
static void write_pentad(const struct pt_spec *spec, char *text)
{
    const struct stack_flag flags[] = {
        {"--seq", spec->seq, spec->seq},
        {"--batch", spec->batch, spec->batch},
        {"--mbs", spec->mbs, spec->mbs},
        {"--dtype bf16", BARE, spec->dtype == PT_BF16},
        {"--dtype fp32", BARE, spec->dtype == PT_FP32},
    };
    append(text, flags, PT_COUNT(flags));
}

/* What Megatron-DeepSpeed has kept from Megatron-LM. Both compute in fp32 unless told otherwise. */
static void write_megatron_family(const struct pt_spec *spec, char *text)
{
    const struct stack_flag flags[] = {
        {"--tensor-model-parallel-size", spec->degrees.tp, true},
        {"--pipeline-model-parallel-size", spec->degrees.pp, true},
        {"--seq-length", spec->seq, spec->seq},
        {"--global-batch-size", spec->batch, spec->batch},
        {"--micro-batch-size", spec->mbs, spec->mbs},
        {"--bf16", BARE, spec->dtype == PT_BF16},
        {"--recompute-granularity selective", BARE, spec->recompute == PT_RECOMPUTE_SELECTIVE},
        {"--recompute-granularity full --recompute-method uniform --recompute-num-layers", 1,
         spec->recompute == PT_RECOMPUTE_FULL},
    };
    append(text, flags, PT_COUNT(flags));
}

static void write_megatron(const struct pt_spec *spec, char *text)
{
    const struct pt_degrees *degrees = &spec->degrees;
    int etp = pt_spec_etp(spec);
    bool splits_experts = degrees->ep > 1 || etp != degrees->tp;
    bool experts = spec->experts || splits_experts;
    const struct stack_flag flags[] = {
        {"--context-parallel-size", degrees->cp, true},
        {"--expert-model-parallel-size", degrees->ep, true},
        {"--expert-tensor-parallel-size", etp, splits_experts},
        /* Its expert layers refuse to train under tp without this, and plans count on it. */
        {"--sequence-parallel", BARE, degrees->tp > 1 && (experts || spec->recompute)},
        {"--use-tp-pp-dp-mapping", BARE, !pt_stack_has_usual_order(spec)},
        {"--use-distributed-optimizer", BARE, spec->zero == 1},
        {"--fp8-format hybrid", BARE, spec->fp8},
    };
    write_megatron_family(spec, text);
    append(text, flags, PT_COUNT(flags));
}

static void write_deepspeed(const struct pt_spec *spec, char *text)
{
    const struct pt_degrees *degrees = &spec->degrees;
    const struct stack_flag flags[] = {
        {"--ds-sequence-parallel-size", degrees->cp, true},
        {"--moe-expert-parallel-size", degrees->ep, true},
        {"--enable-expert-tensor-parallelism", BARE, pt_spec_etp(spec) > 1},
        {"--deepspeed", BARE, true},
        {"--zero-stage", spec->zero, spec->zero >= 0},
        {"--enable-zbh1-pipeline", BARE,
         spec->schedule == PT_SCHEDULE_ZERO_BUBBLE && degrees->pp > 1},
        {"--transformer-impl transformer_engine --fp8-hybrid", BARE, spec->fp8},
        /* It uses its pipeline engine even for one stage, and that engine can do none of these. */
        {"--no-pipeline-parallel", BARE, spec->zero > 1 || degrees->cp > 1 || spec->fp8},
    };
    write_megatron_family(spec, text);
    append(text, flags, PT_COUNT(flags));
}

static void write_torchtitan(const struct pt_spec *spec, char *text)
{
    const struct pt_degrees *degrees = &spec->degrees;
    bool replicates = spec->zero == 0;
    /* Its local batch is what goes through the pipeline at once: without one, a micro-batch. */
    bool pipelined = degrees->pp > 1;
    int mbs = spec->mbs ? spec->mbs : spec->batch > 0;
    int local_batch = pipelined ? spec->batch / degrees->dp : mbs;
    const struct stack_flag flags[] = {
        {"--parallelism.data_parallel_replicate_degree", replicates ? degrees->dp : 1, true},
        {"--parallelism.data_parallel_shard_degree", replicates ? 1 : degrees->dp, true},
        {"--parallelism.tensor_parallel_degree", degrees->tp, true},
        {"--parallelism.pipeline_parallel_degree", degrees->pp, true},
        {"--parallelism.context_parallel_degree", degrees->cp, true},
        {"--parallelism.expert_parallel_degree", degrees->ep, true},
        {"--parallelism.fsdp_reshard_after_forward never", BARE, spec->zero == 2},
        {"--parallelism.fsdp_reshard_after_forward always", BARE, spec->zero == 3},
        {"--parallelism.pipeline_parallel_microbatch_size", mbs, pipelined && mbs},
        {"--parallelism.pipeline_parallel_schedule 1F1B", BARE,
         pipelined && spec->schedule == PT_SCHEDULE_1F1B},
        {"--parallelism.pipeline_parallel_schedule Interleaved1F1B", BARE, pt_spec_vpp(spec) > 1},
        {"--training.seq_len", spec->seq, spec->seq},
        {"--training.global_batch_size", spec->batch, spec->batch},
        {"--training.local_batch_size", local_batch, local_batch},
        {"--training.mixed_precision_param bfloat16", BARE, spec->dtype == PT_BF16},
        {"--training.mixed_precision_param float32", BARE, spec->dtype == PT_FP32},
    };
    append(text, flags, PT_COUNT(flags));
    if (spec->recompute) /* a subcommand, which takes all flags after it as its own */
        pt_append(text, PT_STACK_ARGS_SIZE, " activation-checkpoint:%s",
                  pt_recompute_name(spec->recompute));
}

/*
 * Unless it is told each chunk's layers, Megatron wants as many in all. Spare ones go to the chunks
 * before the last, which has the head to run as well.
 */
static void write_megatron_chunks(const struct pt_spec *spec, int layers, char *text)
{
    const size_t size = PT_STACK_ARGS_SIZE;
    int vpp = pt_spec_vpp(spec), chunks = spec->degrees.pp * vpp, spare = layers % chunks;
    if (!spare || layers + chunks > MAX_SPELLED) {
        append(text, &(struct stack_flag){"--num-virtual-stages-per-pipeline-rank", vpp, vpp > 1},
               1);
        return;
    }
    pt_append(text, size, " --pipeline-model-parallel-layout E");
    for (int chunk = 0, left = chunks - 1; chunk < chunks; chunk++, left--) {
        for (int i = 0; i < layers / chunks + (left > 0 && left <= spare); i++)
            pt_append(text, size, "t");
        pt_append(text, size, left ? "|" : "L");
    }
}

const char *pt_stack_args(const struct pt_spec *spec, int layers, char text[PT_STACK_ARGS_SIZE])
{
    static void (*const writers[PT_STACK_COUNT])(const struct pt_spec *, char *) = {
        [PT_STACK_PENTAD] = write_pentad,
        [PT_STACK_MEGATRON] = write_megatron,
        [PT_STACK_TORCHTITAN] = write_torchtitan,
        [PT_STACK_DEEPSPEED] = write_deepspeed,
    };
    if (!pt_stack_has_flags(spec->stack))
        return NULL;
    text[0] = '\0';
    writers[spec->stack](spec, text);
    if (spec->stack == PT_STACK_MEGATRON && (spec->schedule || spec->vpp))
        write_megatron_chunks(spec, layers, text);
    return text;
}
