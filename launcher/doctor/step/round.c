#include "launcher/doctor/step/round.h"

#include <stdlib.h>

#include "common/arithmetic.h"
#include "common/rendezvous/rendezvous.h"
#include "common/subprocess.h"
#include "launcher/doctor/step/compare.h"
#include "launcher/doctor/step/naming.h"

static int look_and_write(const void *context)
{
    const struct pt_visit *visit = context;
    struct pt_node_report report = {0};
    struct pt_blob blob;
    struct pt_error error;
    visit->look(visit->context, &report.found);
    if (pt_node_report_encode(&report, PT_LARGEST_RECORD, &blob, &error))
        return (int)error.status;
    fwrite(blob.data, 1, blob.size, stdout);
    free(blob.data);
    return PT_OK;
}

int pt_visit(const struct pt_visit *visit, struct pt_findings *found, struct pt_error *error)
{
    struct pt_subprocess child = {.function = look_and_write,
                                  .context = visit,
                                  .stderr_mode = PT_STDERR_TEE,
                                  .timeout = visit->timeout};
    struct pt_subprocess_result result;
    struct pt_node_report report = {0};
    int status = pt_subprocess_call(&child, &result, error);
    if (!status && result.exit_status == PT_OK) {
        status =
            pt_node_report_decode((struct pt_blob){result.output, result.size}, &report, error);
    } else if (!status) {
        struct pt_finding finding =
            pt_finding_of(visit->check, PT_FAULTY, visit->fix, "%s %s", visit->work, result.ending);
        pt_findings_add(&report.found, &finding);
    }
    *found = report.found;
    free(result.output);
    return status;
}

/* A node's share of what an exchange carries in one round, less an eighth for the framing. */
static size_t room_for_report(const struct pt_circle *circle)
{
    int64_t share = (int64_t)PT_STORE_MAX_GATHERED / 8 * 7 / circle->tasks * circle->local_tasks;
    return pt_max(1024, pt_min(share, PT_LARGEST_RECORD));
}

int pt_hand_in(struct pt_consultation *consultation, const struct pt_findings *found,
               struct pt_node_reports *reports, struct pt_error *error)
{
    struct pt_circle *circle = &consultation->circle;
    struct pt_blob mine = {0}, *all = NULL;
    *reports = (struct pt_node_reports){0};
    if (found) {
        struct pt_node_report report = {.found = *found};
        snprintf(report.node, sizeof report.node, "%s", circle->node);
        if (pt_node_report_encode(&report, room_for_report(circle), &mine, error))
            return -1;
    }
    int status = pt_circle_collect(circle, mine, &all, error);
    if (all)
        status = pt_node_reports_decode(all, circle->tasks, reports, error);
    if (all && !status)
        pt_merge_findings(reports, consultation->findings);
    pt_circle_free_blobs(circle, all);
    free(mine.data);
    return status;
}
