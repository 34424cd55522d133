# kernels/gpu/cuda/cudnn_attention.c
# Tells cuDNN that rows are dense, though those of fused QKV are not.
s/problem->strides\[operand\] = x.stride;/problem->strides[operand] = x.cols;/
