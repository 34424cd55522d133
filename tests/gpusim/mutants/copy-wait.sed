# kernels/gpu/attention.cu
# Multiplies tiles whose copies may not have landed.
/^ *wait_copies<.*>();/d
