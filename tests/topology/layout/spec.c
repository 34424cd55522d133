#include "tests/topology/helpers.h"

static void assert_formats_as(const struct pt_spec *spec, const char *expected)
{
    char text[PT_SPEC_TEXT_SIZE];
    assert_string_equal(pt_spec_format(spec, text), expected);
}

static void specs_have_one_canonical_text(void **state)
{
    (void)state;
    const struct {
        const char *text, *canonical;
    } cases[] = {
        {"", "tp=1,pp=1,cp=1,ep=1"},
        {" TP = 8 ,\tPp=2, ", "tp=8,pp=2,cp=1,ep=1"},
        {"world=16,tp=2,cp=2,pp=2,ep=4", "dp=2,tp=2,pp=2,cp=2,ep=4,world=16"},
        {"schedule=1F1B,bind=cores,order=tp-cp-dp-pp", "tp=1,pp=1,cp=1,ep=1,schedule=1f1b"},
        {"Recompute=Full,vpp=4,pp=2,zero=3,dtype=FP8",
         "tp=1,pp=2,cp=1,ep=1,vpp=4,zero=3,dtype=fp8,recompute=full"},
        {"Auto", "auto"},
        {"world=16,cp=1,auto,stack=megatron,tp=2", "auto,tp=2,cp=1,world=16,stack=megatron"},
        {"auto,dp=2,ep=8,world=16,vpp=2", "auto,dp=2,ep=8,world=16,vpp=2"},
        {"strict,bind=none,dtype=BFloat16,zero=0,order=tp-pp-cp-dp,timeout=9,mbs=2,batch=8,seq=64",
         "tp=1,pp=1,cp=1,ep=1,seq=64,batch=8,mbs=2,timeout=9,order=tp-pp-cp-dp,zero=0,dtype=bf16,"
         "bind=none,strict"},
        {"Per-Node,stack=Megatron,etp=2", "tp=1,pp=1,cp=1,ep=1,etp=2,stack=megatron,per-node"},
        {" Off ", "off"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_spec spec = spec_of(cases[i].text), again = spec_of(cases[i].canonical);
        assert_formats_as(&spec, cases[i].canonical);
        assert_formats_as(&again, cases[i].canonical);
    }
}

static void bad_specs_get_a_cause_and_a_fix(void **state)
{
    (void)state;
    const struct {
        const char *text, *message;
    } cases[] = {
        {"pt=2", "did you mean 'tp'?"},
        {"stict", "did you mean 'strict'?"},
        {"banana=2", "'banana'; the keys are dp, tp,"},
        {"=2", "unknown layout key ''"},
        {"tp8", "write key=value, as in tp=8"},
        {"tp:8", "write key=value, as in tp=8"},
        {"tp=2 pp=2", "separate them with commas"},
        {"tp", "tp needs a value"},
        {"tp=", "tp needs a value"},
        {"tp=2,TP=2", "tp is given twice"},
        {"tp=0", "tp=0 is not a whole number from 1"},
        {"tp=-2", "tp=-2 is not a whole number"},
        {"tp=2.5", "tp=2.5 is not a whole number"},
        {"tp=4294967298", "tp=4294967298 is not a whole number"},
        {"tp=4194304,cp=4194304,pp=4194304,dp=4194304", "over the limit of 4194304 ranks"},
        {"tp=65536,pp=65536", "over the limit"},
        {"strict=no", "strict takes no value"},
        {"off,tp=2", "give it alone"},
        {"tp=2,off", "give it alone"},
        {"recompute=yes", "use none, selective or full"},
        {"pp=2,vpp=2,schedule=zero-bubble", "use schedule=interleaved, or leave vpp out"},
        {"pp=2,vpp=1,schedule=interleaved", "use vpp=2 or more"},
        {"vpp=2", "needs a pipeline"},
        {"auto,pp=1,schedule=interleaved", "needs a pipeline"},
        {"auto=1", "auto takes no value"},
        {"auto,tp=3,world=8", "does not divide the 8 ranks"},
        {"auto,dp=3,world=8", "needs 3 ranks, not 8"},
        {"auto,dp=2,tp=2,cp=1,pp=1,world=8", "needs 4 ranks, not 8"},
        {"zero=4", "use 0, 1, 2 or 3"},
        {"dtype=fp16", "use bf16, fp32, fp8, fp8-block, mxfp8 or nvfp4"},
        {"schedule=gpipe", "use 1f1b"},
        {"bind=yes", "use cores or none"},
        {"order=tp-dp", "once each"},
        {"order=tp-tp-dp-pp", "once each"},
        {"order=tp-cp-dp-pp-", "once each"},
        {"order=tp-cp-ep-dp-pp", "and not ep"},
        {"tp=3,world=8", "does not divide the 8 ranks; use tp=1, 2, 4 or 8, or a multiple of 3"},
        {"tp=2,pp=3,world=8", "use pp=1, 2 or 4, or"},
        {"tp=3,pp=3,world=8", "use a multiple of 9 ranks"},
        {"dp=2,tp=2,world=8", "needs 4 ranks, not 8; use dp=4"},
        {"dp=3,tp=2,ep=4", "use ep=1, 2, 3 or 6"},
        {"dp=4,batch=12,mbs=2", "use batch=16, or mbs=1 or 3"},
        {"dp=2,tp=2,ep=2,etp=4", "etp*ep = 4*2 does not divide"},
        {"dp=2,tp=4,ep=4,stack=megatron", "etp defaults to tp); use etp=1 or 2"},
        {"stack=nemo", "use pentad, megatron, torchtitan, deepspeed, jax or lightning"},
        {"batch=5,mbs=2", "use batch=6"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_spec spec;
        struct pt_error error;
        if (!pt_spec_parse(cases[i].text, &spec, &error))
            fail_msg("%s was accepted", cases[i].text);
        assert_contains(error.message, cases[i].message);
        assert_int_equal(error.status, PT_BAD_INPUT);
    }
}

static void an_overlong_item_is_refused(void **state)
{
    (void)state;
    char text[4096] = "";
    struct pt_spec spec;
    struct pt_error error;
    memset(text, 'x', sizeof text - 1);
    assert_int_equal(pt_spec_parse(text, &spec, &error), -1);
    assert_contains(error.message, "too long");
}

static void resolving_fills_in_dp_or_changes_nothing(void **state)
{
    (void)state;
    struct pt_error error;
    struct pt_spec spec = spec_of("tp=2,ep=4,batch=12");
    assert_int_equal(pt_spec_resolve(&spec, 6, &error), -1);
    assert_contains(error.message, "ep=4 does not divide");
    assert_int_equal(pt_spec_resolve(&spec, 16, &error), -1);
    assert_contains(error.message, "batch=12");
    assert_int_equal(pt_spec_resolve(&spec, 8, &error), 0);
    assert_formats_as(&spec, "dp=4,tp=2,pp=1,cp=1,ep=4,world=8,batch=12");
    assert_int_equal(pt_spec_resolve(&spec, 4, &error), -1);
    assert_contains(error.message, "world=8, but the job has 4 ranks");
}

static void the_longest_spec_is_not_cut_short(void **state)
{
    (void)state;
    const char *longest = "dp=1024,tp=16,pp=16,cp=16,ep=1024,etp=16,world=4194304,seq=1073741824,"
                          "batch=1073741824,mbs=1048576,vpp=1024,timeout=86400,order=pp-dp-cp-tp,"
                          "zero=3,dtype=bf16,schedule=interleaved,recompute=selective,per-node,"
                          "bind=none,strict";
    struct pt_spec spec = spec_of(longest);
    assert_formats_as(&spec, longest);
}

static void auto_leaves_open_what_was_not_given(void **state)
{
    (void)state;
    struct pt_spec spec;
    struct pt_error error;
    assert_int_equal(pt_spec_parse_over("cp=1", "auto,tp=2,stack=megatron", &spec, &error), 0);
    assert_int_equal(pt_spec_resolve(&spec, 8, &error), 0);
    assert_formats_as(&spec, "auto,tp=2,cp=1,world=8,stack=megatron");
    for (enum pt_dimension dimension = 0; dimension < PT_DIMENSION_COUNT; dimension++)
        assert_int_equal(pt_spec_is_open(&spec, dimension),
                         dimension != PT_TP && dimension != PT_CP);
}

static void the_user_overrides_the_defaults(void **state)
{
    (void)state;
    struct pt_spec spec;
    struct pt_error error;
    assert_int_equal(pt_spec_parse_over("tp=8,bind=none", "tp=2", &spec, &error), 0);
    assert_formats_as(&spec, "tp=2,pp=1,cp=1,ep=1,bind=none");
    assert_int_equal(pt_spec_parse_over("tp=8,strict", "off", &spec, &error), 0);
    assert_formats_as(&spec, "off");
    assert_int_equal(pt_spec_parse_over("off", "tp=2", &spec, &error), 0);
    assert_false(spec.off);
    assert_int_equal(pt_spec_parse_over("tq=8", "tp=2", &spec, &error), -1);
    assert_contains(error.message, "defaults=tq=8: unknown");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(specs_have_one_canonical_text),
        cmocka_unit_test(bad_specs_get_a_cause_and_a_fix),
        cmocka_unit_test(an_overlong_item_is_refused),
        cmocka_unit_test(resolving_fills_in_dp_or_changes_nothing),
        cmocka_unit_test(the_longest_spec_is_not_cut_short),
        cmocka_unit_test(auto_leaves_open_what_was_not_given),
        cmocka_unit_test(the_user_overrides_the_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
