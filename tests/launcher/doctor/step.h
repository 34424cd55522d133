/* What the tests of the doctor's comparisons share. Each result lasts until the next call. */
#ifndef PENTAD_TESTS_LAUNCHER_DOCTOR_STEP_H
#define PENTAD_TESTS_LAUNCHER_DOCTOR_STEP_H

#include "tests/topology/helpers.h"

#include "common/arithmetic.h"
#include "common/rendezvous/bytes.h"
#include "common/text.h"
#include "launcher/doctor/findings.h"

/* A line "NODES: MESSAGE" for each doubt or fault, all of which must have a fix. */
static inline const char *alarms(const struct pt_findings *findings)
{
    static char text[4096];
    text[0] = '\0';
    assert_false(findings->incomplete);
    for (int i = 0; i < findings->finding_count; i++) {
        const struct pt_finding *finding = &findings->findings[i];
        if (finding->verdict < PT_DOUBTFUL)
            continue;
        assert_string_not_equal(finding->fix, "");
        pt_append(text, sizeof text, "%s: %s\n", finding->nodes, finding->message);
    }
    return text;
}

/* From JSON with single quotes. */
static inline struct pt_blob json_of(const char *text)
{
    static char json[4096];
    snprintf(json, sizeof json, "%s", text);
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    return (struct pt_blob){json, strlen(json)};
}

#endif
