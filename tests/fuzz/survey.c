/* What the doctor's first task reads: the nodes' reports, one a line, and the worker's rates. */
#include <stdlib.h>
#include <string.h>

#include "launcher/doctor/step/compare.h"
#include "launcher/doctor/step/link_rates.h"
#include "tests/fuzz/fuzz.h"

enum { TASKS = 4 };

static void judge_reports(char *text, struct pt_findings *findings)
{
    struct pt_blob blobs[TASKS] = {0};
    for (int task = 0; text && task < TASKS; task++) {
        char *line = strsep(&text, "\n");
        blobs[task] = (struct pt_blob){line, strlen(line)};
    }
    struct pt_error error;
    struct pt_node_reports reports;
    if (pt_node_reports_decode(blobs, TASKS, &reports, &error)) {
        fuzz_check_refusal(&error);
    } else {
        pt_merge_findings(&reports, findings);
        pt_compare_facts(&reports, findings);
        pt_compare_sharing(&reports, "data", findings);
        pt_compare_directory_rates(&reports, "data", findings);
        for (int i = 0; i < reports.count; i++)
            FUZZ_REQUIRE(pt_findings_worst(findings) >= pt_findings_worst(&reports.of[i].found));
    }
    pt_node_reports_free(&reports);
}

static void judge_rates(struct pt_blob json, struct pt_findings *findings)
{
    static const char *const nodes[TASKS] = {"n1", "n1", "n2", "n2"};
    struct pt_error error;
    struct pt_link_rates rates;
    if (pt_link_rates_read(json, TASKS, &rates, &error))
        fuzz_check_refusal(&error);
    else
        pt_link_rates_compare(&rates, nodes, findings);
    pt_link_rates_free(&rates);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pt_findings findings = {0};
    char *text = fuzz_string(data, size);
    judge_rates((struct pt_blob){text, strlen(text)}, &findings);
    judge_reports(text, &findings);
    FUZZ_REQUIRE(!findings.incomplete);
    pt_findings_free(&findings);
    free(text);
    return 0;
}
