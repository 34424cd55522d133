# kernels/gpu/sum.cu
# Puts the partial sums one element before the workspace. The result would still be right.
s/pt_tensor_at(device->workspace, PT_FP32, 1,/pt_tensor_at((float *)device->workspace - 1, PT_FP32, 1,/
