#include "worker/checkpoint/gradients.h"

#include <string.h>

#include "worker/checkpoint/output.h"

static int create(struct pt_output *output, const char *path, const struct pt_group *world,
                  struct pt_error *error)
{
    output->files[0].path = strdup(path);
    if (!output->files[0].path)
        return pt_out_of_memory(error);
    return world->index == 0 ? pt_output_create(output, error) : 0;
}

int pt_gradients_save(const char *path, const struct pt_model *model,
                      const struct pt_replica *replica, struct pt_tensor spare,
                      struct pt_error *error)
{
    const struct pt_group *world = &replica->mesh->world;
    struct pt_output output;
    bool failed = pt_output_plan(&output, model, true, PT_FP32, INT64_MAX, error) ||
                  create(&output, path, world, error) || pt_barrier(world, spare, error) ||
                  pt_output_write_owned(&output, replica, NULL, error);
    return pt_output_close(&output, failed ? -1 : 0, error);
}
