/* The doctor's reports of nodes: on their way, and side by side. */
#include "tests/launcher/doctor/step.h"

#include <stdlib.h>

#include "launcher/doctor/findings.h"
#include "launcher/doctor/step/compare.h"

/* Nodes n1 to nCOUNT, which have found nothing yet. */
static struct pt_node_reports nodes(int count)
{
    struct pt_node_reports reports = {calloc(count, sizeof *reports.of), count};
    assert_non_null(reports.of);
    for (int i = 0; i < count; i++)
        snprintf(reports.of[i].node, sizeof reports.of[i].node, "n%d", i + 1);
    return reports;
}

/* `values` has a letter for each node, or '-' where the fact is absent. */
static void give(struct pt_node_reports *reports, const char *name, const char *values)
{
    for (int i = 0; values[i]; i++)
        if (values[i] != '-')
            pt_findings_add_fact(&reports->of[i].found, name, "%c", values[i]);
}

static void add(struct pt_node_report *report, struct pt_finding finding)
{
    pt_findings_add(&report->found, finding);
}

static void odd_nodes_are_named_within_their_kind(void **state)
{
    (void)state;
    const struct {
        const char *types, *drivers, *alarms;
    } cases[] = {
        {"HHHH", "aaaa", ""},
        {"H", "a", ""},
        {"HHHH", "aaba", "n3: driver is b, but a on 3 of the 4 nodes of this type\n"},
        {"HHHH", "baaa", "n1: driver is b, but a on 3 of the 4 nodes of this type\n"},
        {"----", "aaa-", "n4: driver is absent, but a on 3 of the 4 nodes of this type\n"},
        {"HHH", "-a-", "n2: driver is a, but absent on 2 of the 3 nodes of this type\n"},
        {"HHHHH", "abaca",
         "n2: driver is b, but a on 3 of the 5 nodes of this type\n"
         "n4: driver is c, but a on 3 of the 5 nodes of this type\n"},
        {"HHHH", "abab", "n[1-4]: driver differs, with no majority: a on n[1,3]; b on n[2,4]\n"},
        {"HHHAA", "aaabb", ""},
        {"HHHAAA", "aaabba", "n6: driver is a, but b on 2 of the 3 nodes of this type\n"},
        {"HH-H", "aa-a",
         "n3: it is the only node with no known GPU, so it was compared with no other\n"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_node_reports reports = nodes((int)strlen(cases[i].types));
        struct pt_findings findings = {0};
        for (int node = 0; node < reports.count; node++)
            pt_findings_add_fact(&reports.of[node].found, "pentad", "1");
        give(&reports, PT_TYPE_FACT, cases[i].types);
        give(&reports, "driver", cases[i].drivers);
        pt_compare_facts(&reports, &findings);
        assert_string_equal(alarms(&findings), cases[i].alarms);
        assert_string_equal(findings.facts[0].name, "pentad");
        assert_int_equal(findings.fact_count == 3, i < 2);
        pt_findings_free(&findings);
        pt_node_reports_free(&reports);
    }
}

static void equal_findings_become_one(void **state)
{
    (void)state;
    struct pt_node_reports reports = nodes(12);
    struct pt_findings findings = {0};
    for (int i = 0; i < reports.count; i++) {
        add(&reports.of[i], pt_finding_of("z", PT_DOUBTFUL, "raise it", "low"));
        add(&reports.of[i], i % 4 == 1 ? pt_finding_of("a", PT_FAULTY, "cable it", "down")
                                       : pt_finding_of("a", PT_SOUND, "", "up"));
    }
    pt_merge_findings(&reports, &findings);
    assert_string_equal(alarms(&findings), "n[1-12]: low\nn[2,6,10]: down\n");
    assert_int_equal(findings.finding_count, 3);
    pt_findings_free(&findings);
    pt_node_reports_free(&reports);
}

static int count_named(const struct pt_findings *findings, const char *check)
{
    struct pt_hostlist list = {0};
    for (int i = 0; i < findings->finding_count; i++)
        if (!strcmp(findings->findings[i].check, check))
            assert_ok(pt_hostlist_expand(&list, findings->findings[i].nodes, &error));
    int count = list.count;
    pt_hostlist_free(&list);
    return count;
}

static void among_thousands_every_sick_node_is_named_in_few_findings(void **state)
{
    (void)state;
    struct pt_node_reports reports = nodes(9000);
    struct pt_findings findings = {0};
    for (int i = 0; i < reports.count; i++) {
        pt_findings_add_fact(&reports.of[i].found, "serial", "%d", i % 3 ? -1 : i);
        add(&reports.of[i], i % 2 ? pt_finding_of("port", PT_FAULTY, "cable it", "down")
                                  : pt_finding_of("errors", PT_DOUBTFUL, "swap it", "%d", i));
    }
    pt_merge_findings(&reports, &findings);
    pt_compare_facts(&reports, &findings);
    assert_int_equal(count_named(&findings, "port"), 4500);
    assert_int_equal(count_named(&findings, "errors"), 4500);
    assert_int_equal(count_named(&findings, "odd-node"), 3000);
    assert_in_range(findings.finding_count, 3, 300);
    pt_findings_free(&findings);
    pt_node_reports_free(&reports);
}

static struct pt_node_report travel(const struct pt_node_report *report, size_t limit)
{
    struct pt_blob blob;
    struct pt_node_report arrived;
    assert_ok(pt_node_report_encode(report, limit, &blob, &error));
    assert_in_range(blob.size, 1, limit);
    assert_ok(pt_node_report_decode(blob, &arrived, &error));
    free(blob.data);
    return arrived;
}

static void a_report_that_is_too_long_keeps_its_verdict(void **state)
{
    (void)state;
    struct pt_node_report report = {.node = "n1"};
    pt_findings_add_fact(&report.found, "kernel", "6.1 \xff");
    for (int i = 0; i < 20; i++)
        add(&report, pt_finding_of("a", i < 16 ? PT_SOUND : PT_FAULTY, "mend it", "%0400d", i));
    const struct {
        size_t limit;
        int findings, facts;
    } cases[] = {{1 << 16, 20, 1}, {4096, 5, 1}, {1024, 1, 0}};
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_node_report arrived = travel(&report, cases[i].limit);
        assert_string_equal(arrived.node, "n1");
        assert_int_equal(arrived.found.finding_count, cases[i].findings);
        assert_int_equal(arrived.found.fact_count, cases[i].facts);
        assert_int_equal(pt_findings_worst(&arrived.found), PT_FAULTY);
        pt_findings_free(&arrived.found);
    }
    pt_findings_free(&report.found);
}

static void damaged_reports_are_refused(void **state)
{
    (void)state;
    const char *const cases[] = {
        "{'format':1,'node':'n','findings':[['a',3,'m','f']],'facts':[],'rates':[['read',1]]}",
        "{'format':2,'node':'n','findings':[],'facts':[],'rates':[]}",
        "{'format':1,'node':7,'findings':[],'facts':[],'rates':[]}",
        "{'format':1,'node':'n','findings':[['a',4,'m','f']],'facts':[],'rates':[]}",
        "{'format':1,'node':'n','findings':[['a',4294967296,'m','f']],'facts':[],'rates':[]}",
        "{'format':1,'node':'n','findings':[['a',3]],'facts':[],'rates':[]}",
        "{'format':1,'node':'n','findings':[],'facts':{},'rates':[]}",
        "{'format':1,'node':'n','findings':[],'facts':[],'rates':[['read',0]]}",
        "{'format':1,'node':'n','findings':[],'facts':[]",
        "[]",
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_node_report report;
        struct pt_error error;
        assert_int_equal(pt_node_report_decode(json_of(cases[i]), &report, &error), i ? -1 : 0);
        pt_findings_free(&report.found);
    }
}

static void nodes_that_see_another_directory_are_named(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"1111", ""},
        {"11-1", ""},
        {"1222", "n1: /d is not the directory that 3 of the 4 nodes share\n"},
        {"1234", "n[1-4]: /d is not shared: no more than 1 of the 4 nodes see the same directory "
                 "there\n"},
    };
    for (int i = 0; i < PT_COUNT(cases); i++) {
        struct pt_node_reports reports = nodes(4);
        struct pt_findings findings = {0};
        give(&reports, PT_DIRECTORY_FACT, cases[i][0]);
        pt_compare_sharing(&reports, "/d", &findings);
        assert_int_equal(findings.finding_count, 1);
        assert_string_equal(alarms(&findings), cases[i][1]);
        pt_findings_free(&findings);
        pt_node_reports_free(&reports);
    }
}

static void a_node_that_reads_far_slower_is_named(void **state)
{
    (void)state;
    const double writes[] = {2e9, 1e9, 3e9, 2e9}, reads[] = {4e9, 5e9, 0.5e9, 4e9};
    struct pt_node_reports reports = nodes(4);
    struct pt_findings findings = {0};
    for (int i = 0; i < reports.count; i++) {
        pt_findings_add_rate(&reports.of[i].found, &(struct pt_rate){"write", .median = writes[i]});
        pt_findings_add_rate(&reports.of[i].found, &(struct pt_rate){"read", .median = reads[i]});
    }
    pt_compare_directory_rates(&reports, "/d", &findings);
    assert_string_equal(
        alarms(&findings),
        "n3: the read rate of /d is as low as 0.5 GB/s, where the median node has 4\n");
    assert_int_equal(findings.rate_count, 2);
    assert_string_equal(findings.rates[0].slowest, "n2");
    assert_true(findings.rates[0].median == 2e9 && findings.rates[0].low == 1e9);
    pt_findings_free(&findings);
    pt_node_reports_free(&reports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_nodes_are_named_within_their_kind),
        cmocka_unit_test(equal_findings_become_one),
        cmocka_unit_test(among_thousands_every_sick_node_is_named_in_few_findings),
        cmocka_unit_test(a_report_that_is_too_long_keeps_its_verdict),
        cmocka_unit_test(damaged_reports_are_refused),
        cmocka_unit_test(nodes_that_see_another_directory_are_named),
        cmocka_unit_test(a_node_that_reads_far_slower_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
