#include "worker/train/backend_limits.h"

#include "common/arithmetic.h"

/* The cpu backend takes every model that another one does. */
static const char *alternative(const struct pt_backend *backend)
{
    return backend->alignment > 1 ? "--backend cpu, or another stack" : "another stack";
}

/* If all ranks of an expert group choose one rank's experts, its queue still has 32-bit places. */
static int check_expert_queue(const struct pt_workload *job, struct pt_error *error)
{
    const struct pt_degrees *degrees = &job->degrees;
    int64_t tokens = (int64_t)job->mbs * (job->seq / degrees->cp) / degrees->tp;
    int64_t choices = pt_min(job->model.top_k, job->model.experts / degrees->ep);
    if (degrees->ep == 1 || (double)tokens * (double)choices * degrees->ep <= INT32_MAX)
        return 0;
    return pt_refuse(error,
                     "mbs=%d sequences of seq=%d with ep=%d could send over %d tokens to one "
                     "rank's experts; lower mbs or ep, or raise cp",
                     job->mbs, job->seq, degrees->ep, INT32_MAX);
}

int pt_check_backend_limits(const struct pt_workload *workload, const struct pt_engine *engine,
                            struct pt_error *error)
{
    const struct pt_model *model = &workload->model;
    const struct pt_backend *backend = engine->backend;
    if (model->head_dim % backend->alignment || model->head_dim > backend->largest_head)
        return pt_refuse(error,
                         "the %s backend handles attention heads of size %d to %d, in steps of "
                         "%d, and this model's are %d; use %s",
                         engine->name, backend->alignment, backend->largest_head,
                         backend->alignment, model->head_dim, alternative(backend));
    if (model->hidden % backend->alignment)
        return pt_refuse(error,
                         "the %s backend needs a hidden size that is a multiple of %d, and this "
                         "model's is %d; use %s",
                         engine->name, backend->alignment, model->hidden, alternative(backend));
    return check_expert_queue(workload, error);
}
