# kernels/gpu/cuda/narrow_matmul.c
# Names the layout of 1 x 128 blocks for the scales of 128 x 128 ones.
s/\[format.block_rows > 1\]/[0]/
