# kernels/gpu/cuda/cudnn_attention.c
# Gives cuDNN the ring's fp32 output to write to, in place of a bf16 one.
s/stage(block, binding, PT_CUDNN_OUT, PT_BF16);/tensors[PT_CUDNN_OUT] = call.forward->out;/
