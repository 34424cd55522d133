#include "plugin/job.h"

#define SLURM_BACKWARD_COMPAT /* from 26.05, slurm_load_job() takes a plain id only with this */

#include <limits.h>
#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "plugin/gres.h"

#pragma weak slurm_load_job
#pragma weak slurm_free_job_info_msg

/* The variable is as in "16(x3),8". */
static void read_cpus(struct pt_job *job)
{
    char *at = getenv("SLURM_JOB_CPUS_PER_NODE");
    for (int node = 0; at && node < job->node_count; at = *at == ',' ? at + 1 : NULL) {
        long cpus = strtol(at, &at, 10), repeats = 1;
        if (!strncmp(at, "(x", 2)) {
            repeats = strtol(at + 2, &at, 10);
            at += *at == ')';
        }
        for (; cpus > 0 && repeats > 0 && node < job->node_count; repeats--)
            job->nodes[node++].cpus = (int)pt_min(cpus, INT_MAX);
    }
}

static void take_record(const slurm_job_info_t *record, struct pt_job *job)
{
    job->nodes = calloc(record->gres_detail_cnt, sizeof *job->nodes);
    if (!job->nodes)
        return;
    job->gpus_per_node = pt_gres_gpus(record->tres_per_node);
    job->node_count = (int)record->gres_detail_cnt;
    for (int node = 0; node < job->node_count; node++) {
        int gpus = pt_gres_gpus(record->gres_detail_str[node]);
        job->nodes[node] = (struct pt_job_node){.gpus = gpus, .cpus = INT_MAX};
        job->gpus += gpus;
        job->fewest = node ? (int)pt_min(job->fewest, gpus) : gpus;
    }
    read_cpus(job);
}

void pt_job_read(int id, struct pt_job *job)
{
    job_info_msg_t *reply;
    *job = (struct pt_job){0};
    if (slurm_load_job(&reply, (uint32_t)id, SHOW_ALL | SHOW_DETAIL))
        return;
    /* The id of an array's last job also brings the others. */
    for (uint32_t i = 0; i < reply->record_count && !job->nodes; i++)
        if (reply->job_array[i].job_id == (uint32_t)id && reply->job_array[i].gres_detail_cnt)
            take_record(&reply->job_array[i], job);
    slurm_free_job_info_msg(reply);
}

int pt_job_room(const struct pt_job *job, int nodes, int per_node, int cpus_per_task)
{
    int64_t total = 0, most = 0;
    for (const struct pt_job_node *node = job->nodes; node < job->nodes + job->node_count; node++) {
        int64_t tasks = pt_min(pt_min(per_node, node->gpus), node->cpus / cpus_per_task);
        total += tasks;
        most = pt_max(most, tasks);
    }
    return (int)pt_min(total, most * nodes);
}

void pt_job_free(struct pt_job *job)
{
    free(job->nodes);
}
