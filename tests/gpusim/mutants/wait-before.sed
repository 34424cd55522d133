# kernels/cuda/collective.c
# Starts a collective without waiting for the compute stream.
s/cudaStreamWaitEvent(stream, [^)]*)/cudaSuccess/
