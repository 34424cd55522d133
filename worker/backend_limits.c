#include "worker/backend_limits.h"

int pt_check_backend_limits(const struct pt_workload *workload, const struct pt_engine *engine,
                            struct pt_error *error)
{
    const struct pt_model *model = &workload->model;
    const struct pt_backend *backend = engine->backend;
    if (model->head_size % backend->alignment || model->head_size > backend->largest_head)
        return pt_refuse(error,
                         "the %s back end handles attention heads of size %d to %d, in steps of "
                         "%d, and this model's are %d; change the model%s",
                         engine->name, backend->alignment, backend->largest_head,
                         backend->alignment, model->head_size,
                         backend->alignment > 1 ? ", or use --backend cpu" : "");
    if (model->hidden % backend->alignment)
        return pt_refuse(error,
                         "the %s back end needs a hidden size that is a multiple of %d, and this "
                         "model's is %d; change the model, or use --backend cpu",
                         engine->name, backend->alignment, model->hidden);
    return 0;
}
