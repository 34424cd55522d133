/* Each stack's flags for a layout, and the layouts that it cannot run. */
#include "common/arithmetic.h"
#include "tests/common/unit.h"
#include "topology/layout/stack.h"

#define TITAN_DEGREES(replicate, shard, tp, pp, cp, ep)                                            \
    "--parallelism.data_parallel_replicate_degree " #replicate                                     \
    " --parallelism.data_parallel_shard_degree " #shard                                            \
    " --parallelism.tensor_parallel_degree " #tp " --parallelism.pipeline_parallel_degree " #pp    \
    " --parallelism.context_parallel_degree " #cp " --parallelism.expert_parallel_degree " #ep
#define TP_PP(tp, pp) "--tensor-model-parallel-size " #tp " --pipeline-model-parallel-size " #pp

enum { WORLD = 64, LAYERS = 10 };

static int resolve(const char *text, struct pt_spec *spec, struct pt_error *error)
{
    return pt_spec_parse(text, spec, error) ? -1 : pt_spec_resolve(spec, WORLD, error);
}

static void each_stack_gets_its_own_flags(void **state)
{
    (void)state;
    const struct {
        const char *layout, *flags;
    } cases[] = {
        {"stack=pentad,tp=8", ""},
        {"stack=pentad,seq=512,batch=128,mbs=2,dtype=fp32",
         "--seq 512 --batch 128 --mbs 2 --dtype fp32"},
        {"stack=megatron,tp=4,cp=2,pp=2,seq=512,batch=32,mbs=2,zero=1,dtype=bf16",
         TP_PP(4, 2) " --seq-length 512 --global-batch-size 32 --micro-batch-size 2 --bf16"
                     " --context-parallel-size 2 --expert-model-parallel-size 1 "
                     "--use-distributed-optimizer"},
        {"stack=megatron,tp=4,pp=2,ep=4,etp=1,order=tp-cp-pp-dp,zero=0,dtype=fp32",
         TP_PP(4, 2) " --context-parallel-size 1 --expert-model-parallel-size 4"
                     " --expert-tensor-parallel-size 1 --sequence-parallel --use-tp-pp-dp-mapping"},
        {"stack=megatron,tp=8,order=pp-cp-tp-dp",
         TP_PP(8, 1) " --context-parallel-size 1 --expert-model-parallel-size 1"},
        {"stack=megatron,tp=2,pp=2,vpp=5,recompute=full,dtype=fp8",
         TP_PP(
             2,
             2) " --bf16 --recompute-granularity full --recompute-method uniform"
                " --recompute-num-layers 1 --context-parallel-size 1 --expert-model-parallel-size 1"
                " --sequence-parallel --fp8-format hybrid --num-virtual-stages-per-pipeline-rank "
                "5"},
        {"stack=megatron,pp=2,schedule=interleaved",
         TP_PP(1, 2) " --context-parallel-size 1 --expert-model-parallel-size 1"
                     " --pipeline-model-parallel-layout Ett|ttt|ttt|ttL"},
        {"stack=deepspeed,pp=2,schedule=zero-bubble,recompute=selective",
         TP_PP(1, 2) " --recompute-granularity selective --ds-sequence-parallel-size 1"
                     " --moe-expert-parallel-size 1 --deepspeed --enable-zbh1-pipeline"},
        {"stack=deepspeed,dtype=fp8",
         TP_PP(1,
               1) " --bf16 --ds-sequence-parallel-size 1 --moe-expert-parallel-size 1 --deepspeed"
                  " --transformer-impl transformer_engine --fp8-hybrid --no-pipeline-parallel"},
        {"stack=torchtitan,pp=4,vpp=2,recompute=none",
         TITAN_DEGREES(1, 16, 1, 4, 1,
                       1) " --parallelism.pipeline_parallel_schedule Interleaved1F1B"
                          " activation-checkpoint:none"},
        {"stack=deepspeed,tp=2,pp=4,ep=8,zero=0",
         TP_PP(2, 4) " --ds-sequence-parallel-size 1 --moe-expert-parallel-size 8"
                     " --enable-expert-tensor-parallelism --deepspeed --zero-stage 0"},
        {"stack=deepspeed,tp=2,ep=8,etp=1,zero=2",
         TP_PP(2, 1) " --ds-sequence-parallel-size 1 --moe-expert-parallel-size 8 --deepspeed"
                     " --zero-stage 2 --no-pipeline-parallel"},
        {"stack=deepspeed,cp=8",
         TP_PP(1, 1) " --ds-sequence-parallel-size 8 --moe-expert-parallel-size 1 --deepspeed"
                     " --no-pipeline-parallel"},
        {"stack=megatron,tp=2,cp=2,shard=10",
         TP_PP(2, 1) " --context-parallel-size 2 --expert-model-parallel-size 1"
                     " --use-distributed-optimizer --num-distributed-optimizer-instances 4"},
        {"stack=torchtitan,tp=2,cp=2,shard=4", TITAN_DEGREES(8, 2, 2, 1, 2, 1)},
        {"stack=torchtitan,tp=2,cp=4,ep=16", TITAN_DEGREES(1, 8, 2, 1, 4, 16)},
        {"stack=torchtitan,tp=8,zero=0,batch=32,dtype=fp32",
         TITAN_DEGREES(
             8, 1, 8, 1, 1,
             1) " --training.global_batch_size 32"
                " --training.local_batch_size 1 --training.mixed_precision_param float32"},
        {"stack=torchtitan,pp=4,zero=3,seq=512,batch=256,mbs=2",
         TITAN_DEGREES(
             1, 16, 1, 4, 1,
             1) " --parallelism.fsdp_reshard_after_forward always"
                " --parallelism.pipeline_parallel_microbatch_size 2 --training.seq_len 512"
                " --training.global_batch_size 256 --training.local_batch_size 16"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_spec spec;
        struct pt_error error;
        char text[PT_STACK_ARGS_SIZE];
        if (resolve(cases[i].layout, &spec, &error))
            fail_msg("%s: %s", cases[i].layout, error.message);
        assert_string_equal(pt_stack_args(&spec, LAYERS, text), cases[i].flags);
    }
}

static void what_a_stack_cannot_run_is_refused_with_a_fix(void **state)
{
    (void)state;
    const struct {
        const char *layout, *fix;
    } cases[] = {
        {"stack=pentad,tp=2,etp=2", "leave etp out"},
        {"stack=pentad,per-node", "run one task per GPU"},
        {"stack=deepspeed,dtype=mxfp8", "use dtype=bf16 or fp8"},
        {"stack=torchtitan,dtype=nvfp4", "use dtype=bf16 or fp8"},
        {"stack=pentad,pp=2,schedule=zero-bubble,zero=2", "use zero=1"},
        {"stack=pentad,pp=2,schedule=zero-bubble,recompute=full:2", "use recompute=selective"},
        {"stack=megatron,state=compact", "state=compact is for pentad-train"},
        {"stack=torchtitan,recompute=full:2", "recompute=full:N is for pentad-train"},
        {"stack=megatron,ep=16,shard=8", "a copy has 8 ranks, not a multiple of etp*ep = 16"},
        {"stack=torchtitan,cp=4,shard=2", "always shards weights over cp=4"},
        {"stack=deepspeed,shard=8", "has no flag for shard"},
        {"zero=0,shard=8", "zero=0 has none"},
        {"stack=pentad,pp=2,schedule=zero-bubble,recompute=full", "use recompute=selective"},
        {"stack=megatron,pp=2,schedule=zero-bubble", "use 1f1b or interleaved"},
        {"stack=megatron,pp=4,vpp=2,batch=96", "batch/(dp*mbs) is 6"},
        {"stack=torchtitan,pp=2,schedule=zero-bubble", "use 1f1b or interleaved"},
        {"stack=torchtitan,pp=2,vpp=3", "use vpp=2"},
        {"stack=torchtitan,pp=4,batch=32", "at least pp=4 micro-batches"},
        {"stack=torchtitan,pp=4,vpp=2,batch=144", "9 micro-batches in 2 equal rounds"},
        {"stack=deepspeed,pp=2,vpp=2", "no interleaved schedule"},
        {"stack=deepspeed,pp=2,dtype=fp8", "use dtype=bf16"},
        {"stack=megatron,tp=2,order=dp-tp-cp-pp", "use order=tp-cp-dp-pp or order=tp-cp-pp-dp"},
        {"stack=megatron,tp=2,pp=2,ep=2,order=tp-cp-pp-dp", "etp*ep = tp*cp, not 2*2 and 2*1"},
        {"stack=megatron,cp=4,seq=12", "use seq=16"},
        {"stack=megatron,zero=2", "use zero=1"},
        {"stack=torchtitan,tp=2,ep=2,etp=2", "leave etp out"},
        {"stack=torchtitan,zero=1", "use zero=0, 2 or 3"},
        {"stack=torchtitan,zero=0,cp=2", "over cp=2"},
        {"stack=torchtitan,zero=0,tp=2,ep=4", "ep=4 must divide tp=2"},
        {"stack=torchtitan,pp=2,order=tp-cp-pp-dp", "leave order out"},
        {"stack=deepspeed,tp=4,etp=2", "use etp=1"},
        {"stack=deepspeed,cp=2,pp=2", "leave out cp, or both tp and pp"},
        {"stack=deepspeed,zero=2,pp=2", "use zero=1"},
        {"stack=deepspeed,zero=3,ep=2", "use zero=2"},
        {"stack=deepspeed,pp=2,order=pp-tp-cp-dp", "leave order out"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_spec spec;
        struct pt_error error;
        if (!resolve(cases[i].layout, &spec, &error))
            fail_msg("%s was accepted", cases[i].layout);
        assert_contains(error.message, cases[i].fix);
        assert_int_equal(error.status, PT_BAD_INPUT);
    }
}

static void chunks_and_heads_must_suit_the_model(void **state)
{
    (void)state;
    const struct pt_model model = {.layers = LAYERS,
                                   .specs[0].attention.heads = 8,
                                   .specs[0].attention.kv_heads = 2,
                                   .specs[0].mlp.width = 12,
                                   .specs[0].mlp.experts = 4};
    const struct {
        const char *layout, *fix; /* NULL if it runs */
    } cases[] = {
        {"pp=2,vpp=5", NULL},
        {"pp=4,vpp=3", "4*3 chunks are more than the model's 10 layers"},
        {"tp=4,stack=megatron", NULL},
        {"tp=4,stack=torchtitan", "use tp=2 or less"},
        {"tp=8,stack=megatron", "use a divisor of 12"},
        {"tp=8,etp=1,stack=megatron", NULL},
        {"cp=4,stack=deepspeed", "use a divisor of 2"},
        {"zero=3,stack=deepspeed", "use zero=2 or less"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_spec spec;
        struct pt_error error;
        assert_int_equal(resolve(cases[i].layout, &spec, &error), 0);
        assert_int_equal(pt_stack_check_model(&spec, &model, &error), cases[i].fix ? -1 : 0);
        if (cases[i].fix)
            assert_contains(error.message, cases[i].fix);
    }
}

static void etp_follows_the_stack_unless_given(void **state)
{
    (void)state;
    const struct {
        const char *layout;
        int etp;
        bool in_doubt;
    } cases[] = {
        {"tp=4,ep=2", 1, true},
        {"tp=4", 1, false},
        {"ep=2", 1, false},
        {"tp=4,ep=2,etp=1", 1, false},
        {"tp=4,ep=2,stack=pentad", 1, false},
        {"tp=4,ep=2,stack=torchtitan", 1, false},
        {"tp=4,ep=2,stack=megatron", 4, false},
        {"tp=4,ep=2,stack=deepspeed", 4, false},
        {"tp=4,ep=2,stack=megatron,etp=1", 1, false},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_spec spec, again;
        struct pt_error error;
        char text[PT_SPEC_TEXT_SIZE];
        assert_int_equal(resolve(cases[i].layout, &spec, &error), 0);
        assert_int_equal(resolve(pt_spec_format(&spec, text), &again, &error), 0);
        assert_int_equal(pt_spec_etp(&spec), cases[i].etp);
        assert_int_equal(pt_spec_etp(&again), cases[i].etp);
        assert_int_equal(pt_spec_etp_in_doubt(&again), cases[i].in_doubt);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_stack_gets_its_own_flags),
        cmocka_unit_test(what_a_stack_cannot_run_is_refused_with_a_fix),
        cmocka_unit_test(chunks_and_heads_must_suit_the_model),
        cmocka_unit_test(etp_follows_the_stack_unless_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
