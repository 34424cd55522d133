/* Seeded random jobs, as irregular as an allocation can be. */
#ifndef PENTAD_TESTS_TOPOLOGY_PLACEMENT_JOBS_H
#define PENTAD_TESTS_TOPOLOGY_PLACEMENT_JOBS_H

#include "topology/placement/placement.h"

enum { JOB_HOSTS = 24, JOB_NODES = 3, JOB_GPUS = 8, JOB_NICS = 4, JOB_CPUS = 48 };

/* It points into itself, so it must not be moved. */
struct job {
    struct pt_spec spec;         /* not resolved; now and then it does not fit the hosts */
    struct pt_model_sizes model; /* all zeros for none */
    int count;
    struct pt_host hosts[JOB_HOSTS];
    struct job_node {
        struct pt_node node;
        struct pt_gpu gpus[JOB_GPUS];
        struct pt_nic nics[JOB_NICS];
        int cores[JOB_CPUS];
    } nodes[JOB_NODES];
};

void draw_job(uint64_t *seed, int most_hosts, struct job *job);

/* Places the job on `hosts`, which stand for its own. False after a refusal, which it checks. */
bool place_job(const struct job *job, const struct pt_host *hosts, struct pt_placement *placement);

#endif
