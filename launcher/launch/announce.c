#include "launcher/launch/announce.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

#include "topology/node/node.h"

/* Under the plugin the task's limit is not yet set: it will be srun's, up to the hard one. */
static rlim_t memlock_to_come(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit))
        return RLIM_INFINITY;
    const char *text = getenv("SLURM_RLIMIT_MEMLOCK");
    if (!text)
        return limit.rlim_cur;
    rlim_t wanted = strtoull(text + (*text == 'U'), NULL, 10);
    return wanted < limit.rlim_max ? wanted : limit.rlim_max;
}

void pt_check_limits(struct pt_step *step)
{
    rlim_t memlock = memlock_to_come();
    /* A pretend node has no RDMA, so only a limit far below any default is worth a word there. */
    rlim_t enough = step->nodes[0].pretend ? 1 << 20 : PT_ENOUGH_MEMLOCK;
    if (step->host_count > 1 && step->hosts[0].gpus && step->nodes[0].hardware.nic_count &&
        memlock < enough)
        pt_warn(&step->placement.warnings,
                "tasks may lock only %llu KiB of memory, too little for RDMA; run `ulimit -l "
                "unlimited` before submitting, or have the limit raised for slurmd",
                (unsigned long long)memlock / 1024);
}

static pt_report_writer *writer_for(const char *file)
{
    const char *extension = strrchr(file, '.');
    if (extension && (!strcasecmp(extension, ".html") || !strcasecmp(extension, ".htm")))
        return pt_report_html;
    return extension && !strcasecmp(extension, ".json") ? pt_report_json : pt_report_text;
}

static void tell_choice(const struct pt_report *report, FILE *log)
{
    const struct pt_forecast *forecast = report->forecast;
    char layout[PT_SPEC_TEXT_SIZE];
    fprintf(log, "pentad: auto chose %s; predicted %.3g s a step, and %.3g GiB of %.3g (%s)\n",
            pt_spec_format(&report->placement->spec, layout),
            forecast->layout.prediction.step_seconds,
            forecast->layout.prediction.peak_memory / PT_GIB,
            forecast->layout.prediction.capacity / PT_GIB, forecast->planner.name);
    for (int i = 0; i < forecast->notes.count; i++)
        fprintf(log, "pentad: note: %s\n", forecast->notes.messages[i]);
}

int pt_announce(const struct pt_report *report, const char *file, FILE *log, struct pt_error *error)
{
    const struct pt_placement *placement = report->placement;
    if (file && (strcmp(file, "-") ? pt_report_save(file, writer_for(file), report, error)
                                   : pt_report_text(log, report, error)))
        return -1;
    if (report->forecast && (!file || strcmp(file, "-") != 0))
        tell_choice(report, log);
    for (int i = 0; i < placement->warnings.count; i++)
        fprintf(log, "pentad: warning: %s\n", placement->warnings.messages[i]);
    return 0;
}
