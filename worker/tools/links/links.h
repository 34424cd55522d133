/* pentad-train --measure-links: how fast each dimension's groups communicate. */
#ifndef PENTAD_WORKER_TOOLS_LINKS_LINKS_H
#define PENTAD_WORKER_TOOLS_LINKS_LINKS_H

#include "worker/options.h"
#include "worker/parallel/engine.h"
#include "worker/parallel/job.h"

/* Every rank calls it, and rank 0 prints. Wrong data is a failure, after the report. */
int pt_measure_links(const struct pt_options *options, const struct pt_job *job,
                     struct pt_engine *engine, struct pt_error *error);

#endif
