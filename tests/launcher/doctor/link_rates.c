/* What the doctor makes of the groups' rates, on two DGX H100s of which it uses four GPUs each. */
#include "tests/launcher/doctor/step.h"

#include "launcher/doctor/step/link_rates.h"

enum { WORLD = 8, GROUPS = 4 };

static const char *const nodes[WORLD] = {"n1", "n1", "n1", "n1", "n2", "n2", "n2", "n2"};

/* Pairs of ranks. */
#define INSIDE "01234567"
#define ACROSS "04152637"
#define BOTH "01452637"

struct measurement {
    const char *backend, *operation, *pairs;
    double rates[GROUPS]; /* GB/s */
    double best;          /* of the last group, if that is more than its rate */
    bool wrong;           /* the last group's data */
};

static struct pt_link_rates measured(const struct measurement *m)
{
    bool ring = !strcmp(m->operation, "ring");
    char json[2048] = "";
    pt_append(json, sizeof json,
              "{'format':1,'backend':'%s','tests':[{'dimension':'dp','operation':'%s',"
              "'bytes':%d,'bus_bytes':%d,'groups':[",
              m->backend, m->operation, 128 << 20, ring ? 128 << 20 : 64 << 20);
    for (size_t i = 0; i < GROUPS; i++) {
        bool last = i == GROUPS - 1;
        pt_append(json, sizeof json,
                  "{'ranks':[%c,%c],'rate':%g,'best_rate':%g,'wrong_ranks':[%s]}%s",
                  m->pairs[2 * i], m->pairs[2 * i + 1], m->rates[i] * 1e9,
                  (last && m->best ? m->best : m->rates[i]) * 1e9, last && m->wrong ? "7" : "",
                  last ? "]}]}" : ",");
    }
    struct pt_link_rates rates;
    assert_ok(pt_link_rates_read(json_of(json), WORLD, &rates, &error));
    return rates;
}

static void promise(struct pt_link_rates *rates, uint64_t gpus)
{
    struct pt_node node;
    struct pt_placement placement;
    struct pt_device_types devices;
    struct pt_spec spec = spec_of("");
    const struct pt_host hosts[] = {{.name = "n1", .node = &node, .tasks = 4, .gpus = gpus},
                                    {.name = "n2", .node = &node, .tasks = 4, .gpus = gpus}};
    assert_ok(pt_node_read("dgx-h100", &node, &error));
    assert_ok(pt_place_model(&spec, NULL, hosts, 2, &placement, &error));
    assert_ok(pt_device_types_read("", &devices, &error));
    assert_ok(pt_link_rates_promise(rates, &placement, &devices, &error));
    pt_device_types_free(&devices);
    pt_placement_free(&placement);
    pt_node_free(&node);
}

static struct pt_findings compare(const struct measurement *measurement, uint64_t gpus)
{
    struct pt_link_rates rates = measured(measurement);
    struct pt_findings findings = {0};
    promise(&rates, gpus);
    pt_link_rates_compare(&rates, nodes, &findings);
    pt_link_rates_free(&rates);
    return findings;
}

/* NVLink is sold as 450 GB/s, and a port as 50. */
static void a_promise_is_somewhat_under_the_rate_of_the_link(void **state)
{
    (void)state;
    const char *const operations[] = {"all-gather", "reduce-scatter", "ring", "all-to-all"};
    for (int i = 0; i < PT_COUNT(operations); i++) {
        struct pt_link_rates rates =
            measured(&(struct measurement){"cuda", operations[i], BOTH, .rates = {1, 1, 1, 1}});
        promise(&rates, 0x0f);
        const struct pt_group_rate *groups = rates.operations->groups;
        assert_in_range(groups[0].promised / 1e9, 270, 360);
        assert_in_range(groups[3].promised / 1e9, 40, 45);
        pt_link_rates_free(&rates);
    }
}

static void slow_groups_are_named(void **state)
{
    (void)state;
    const struct {
        struct measurement measurement;
        const char *alarm;
    } cases[] = {
        {{"cuda", "ring", INSIDE, .rates = {330, 300, 340, 250}}, NULL},
        {{"cuda", "ring", BOTH, .rates = {330, 340, 42, 40}}, NULL},
        {{"cuda", "ring", INSIDE, .rates = {330, 330, 330, 50}, .best = 320}, NULL},
        {{"cuda", "ring", INSIDE, .rates = {330, 330, 330, 50}},
         "n2: the ring of 1 of the 4 dp groups ran as slowly as 50 GB/s, where groups on like "
         "links have 330\n"},
        {{"cuda", "ring", BOTH, .rates = {100, 330, 42, 40}}, "n1: the ring of 1 of the 4"},
        {{"cuda", "ring", ACROSS, .rates = {11, 12, 11, 10}},
         "n[1-2]: the ring of 4 of the 4 dp groups ran as slowly as 10 GB/s, where the topology "
         "promises 44.8\n"},
        {{"cuda", "ring", INSIDE, .rates = {330, 330, 330, 330}, .wrong = true},
         "n2: the ring of 1 of the 4 dp groups brought wrong data\n"},
        {{"cpu", "ring", INSIDE, .rates = {1, 2, 3, 3}}, NULL},
        {{"cuda-sim", "ring", ACROSS, .rates = {1, 1, 1, 1}}, NULL},
        {{"cpu", "ring", INSIDE, .rates = {0.1, 3, 3, 3}}, "n1: the ring of 1 of the 4"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        const struct measurement *measurement = &cases[i].measurement;
        struct pt_findings findings = compare(measurement, 0x0f);
        const char *said = alarms(&findings);
        if (cases[i].alarm) {
            assert_contains(said, cases[i].alarm);
            assert_string_equal(strchr(said, '\n'), "\n");
        } else {
            assert_string_equal(said, "");
        }
        assert_int_equal(pt_findings_worst(&findings) == PT_FAULTY, measurement->wrong);
        assert_int_equal(findings.rates->promised > 0, !strcmp(measurement->backend, "cuda"));
        pt_findings_free(&findings);
    }
}

static void nothing_is_promised_without_known_gpus(void **state)
{
    (void)state;
    struct pt_findings findings =
        compare(&(struct measurement){"cuda", "ring", ACROSS, .rates = {2, 4, 3, 2}}, 0);
    assert_string_equal(alarms(&findings), "");
    assert_contains(findings.findings->message, "nothing is promised");
    assert_true(findings.rates->promised == 0 && findings.rates->median == 3e9);
    pt_findings_free(&findings);
}

static void damaged_rates_are_refused(void **state)
{
    (void)state;
    const char *const cases[] = {
        "{'ranks':[0,1],'rate':1,'best_rate':1,'wrong_ranks':[]}",
        "{'ranks':[0,2],'rate':1,'best_rate':1,'wrong_ranks':[]}",
        "{'ranks':[0,'1'],'rate':1,'best_rate':1,'wrong_ranks':[]}",
        "{'ranks':[0,1,1],'rate':1,'best_rate':1,'wrong_ranks':[]}",
        "{'ranks':[0,1],'rate':0,'best_rate':1,'wrong_ranks':[]}",
        "{'ranks':[0,1]}",
        "",
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        char json[512];
        struct pt_link_rates rates;
        struct pt_error error;
        snprintf(json, sizeof json,
                 "{'format':1,'backend':'cpu','tests':[{'dimension':'dp','operation':'ring',"
                 "'bytes':4,'bus_bytes':4,'groups':[%s]}]}",
                 cases[i]);
        assert_int_equal(pt_link_rates_read(json_of(json), 2, &rates, &error), i ? -1 : 0);
        pt_link_rates_free(&rates);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_promise_is_somewhat_under_the_rate_of_the_link),
        cmocka_unit_test(slow_groups_are_named),
        cmocka_unit_test(nothing_is_promised_without_known_gpus),
        cmocka_unit_test(damaged_rates_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
