/* The MPI twin of train.py, with the same line for each rank. It does not read RANK. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, local_rank;
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    double gradient = rank + 1, sum;
    MPI_Allreduce(&gradient, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();

    char host[HOST_NAME_MAX + 1], *gpus = getenv("CUDA_VISIBLE_DEVICES"), *gpu = NULL;
    for (int i = 0; i <= local_rank; i++)
        gpu = strsep(&gpus, ",");
    if (!gpu || gethostname(host, sizeof host))
        return EXIT_FAILURE;
    printf("rank %d %s %s %g\n", rank, host, gpu, -sum / size);
    return EXIT_SUCCESS;
}
