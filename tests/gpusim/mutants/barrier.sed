# kernels/gpu/sum.cu
# Reads the other threads' sums without waiting for them.
/^ *__syncthreads();/d
