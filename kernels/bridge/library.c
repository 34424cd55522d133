/* The own backend's libraries, behind the bridge's device. */
#include "kernels/bridge/state.h"

#define OWN(device_) (pt_bridge_of(device_)->own)

/* Defines a member that takes an operation and a request. */
#define PREPARE(member, arguments)                                                                 \
    static void member(struct pt_device *device, const struct arguments *op,                       \
                       const struct pt_library_request *request, struct pt_library_choice *choice) \
    {                                                                                              \
        OWN(device).backend->library->member(OWN(device).device, op, request, choice);             \
    }

PREPARE(prepare_matmul, pt_matmul)
PREPARE(prepare_attention, pt_attention)
PREPARE(prepare_attention_backward, pt_attention_backward)

static void describe(struct pt_device *device, struct pt_library_info *info)
{
    OWN(device).backend->library->describe(OWN(device).device, info);
}

static void load_kernels(struct pt_device *device)
{
    OWN(device).backend->library->load_kernels(OWN(device).device);
}

static void prepare_grouped_matmul(struct pt_device *device, const struct pt_grouped_matmul *op,
                                   int64_t most_rows, struct pt_library_choice *choice)
{
    OWN(device).backend->library->prepare_grouped_matmul(OWN(device).device, op, most_rows, choice);
}

/* Not designated, so that the compiler warns of a member that is missing here. */
const struct pt_library_api pt_bridge_library_api = {
    describe,          load_kernels,
    prepare_matmul,    prepare_grouped_matmul,
    prepare_attention, prepare_attention_backward,
};
