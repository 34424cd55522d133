# kernels/gpu/cuda/narrow_matmul.c
# Leaves in alpha the tensors' scales of an earlier matmul.
/^        set_factors(device, op);/d
