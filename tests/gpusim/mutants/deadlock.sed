# kernels/cuda/collective.c
# Issues the sends and receives of an exchange one by one.
s/ncclGroupStart()/ncclSuccess/
s/ncclGroupEnd()/ncclSuccess/
