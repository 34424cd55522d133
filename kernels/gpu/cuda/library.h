/* The entries of the backend's pt_library_api. kernels/library.h says what each one means. */
#ifndef PENTAD_KERNELS_GPU_CUDA_LIBRARY_H
#define PENTAD_KERNELS_GPU_CUDA_LIBRARY_H

#include "kernels/library.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const struct pt_library_api pt_cuda_library_api;

void pt_cuda_prepare_matmul(struct pt_device *device, const struct pt_matmul *op,
                            const struct pt_library_request *request,
                            struct pt_library_choice *choice);
void pt_cuda_prepare_grouped_matmul(struct pt_device *device, const struct pt_grouped_matmul *op,
                                    int64_t most_rows, struct pt_library_choice *choice);
void pt_cuda_prepare_attention(struct pt_device *device, const struct pt_attention *op,
                               const struct pt_library_request *request,
                               struct pt_library_choice *choice);
void pt_cuda_prepare_attention_backward(struct pt_device *device,
                                        const struct pt_attention_backward *op,
                                        const struct pt_library_request *request,
                                        struct pt_library_choice *choice);

/* Each fills in its own fields. */
void pt_cuda_describe_blas(struct pt_library_info *info);
void pt_cuda_describe_cudnn(struct pt_device *device, struct pt_library_info *info);

/* False once cuBLASLt has disagreed with our own kernel. */
bool pt_cuda_blas_trusted(const struct pt_device *device);

#ifdef __cplusplus
}
#endif

#endif
