#include "kernels/cpu/network.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "kernels/cpu/stream.h"

struct pt_cpu_network {
    MPI_Comm world; /* numbered by RANK */
    struct pt_communicator *communicators;
};

bool pt_cpu_check(struct pt_device *device, const char *name, int result)
{
    if (result == MPI_SUCCESS)
        return true;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(result, text, &length);
    pt_cpu_fail(device, "%s failed: %s; look for an earlier failure on another rank", name, text);
    return false;
}

/* Open MPI's components look for its symbols in the global scope, which a module's are not in. */
static void expose_mpi_symbols(void)
{
    Dl_info library;
    if (dladdr((void *)MPI_Init_thread, &library))
        dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

static int start_mpi(struct pt_device *device, struct pt_error *error)
{
    /* Without a process manager, MPI_Init aborts, or makes each rank a world of its own. */
    if (!getenv("PMIX_RANK") && !getenv("PMI_RANK") && !getenv("OMPI_COMM_WORLD_RANK"))
        return pt_refuse(error, "the cpu backend joins ranks through MPI, and this task has no "
                                "PMIx or PMI; start it with srun --mpi=pmix or pentad run -n");
    expose_mpi_symbols();
    int provided;
    if (pt_cpu_check(device, "starting MPI",
                     MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided)))
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN); /* the others inherit it */
    return pt_cpu_status(device, error);
}

/* MPI numbers the tasks as their launcher did, and placement gave them other numbers. */
static int number_by_rank(struct pt_device *device, const struct pt_rendezvous *rendezvous,
                          struct pt_error *error)
{
    MPI_Comm *world = &device->network->world;
    int size, rank;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != rendezvous->world)
        return pt_refuse(error,
                         "WORLD_SIZE is %d, but MPI was started with %d tasks; start one task per "
                         "rank, with srun --mpi=pmix or pentad run -n",
                         rendezvous->world, size);
    if (!pt_cpu_check(device, "numbering the ranks",
                      MPI_Comm_split(MPI_COMM_WORLD, 0, rendezvous->rank, world)))
        return pt_cpu_status(device, error);
    MPI_Comm_rank(*world, &rank);
    if (rank != rendezvous->rank)
        return pt_refuse(error,
                         "RANK %d sorts as number %d of %d, so two tasks have the same one; let "
                         "pentad set RANK",
                         rendezvous->rank, rank, size);
    return 0;
}

static void free_network(struct pt_device *device)
{
    free(device->network);
    device->network = NULL;
}

int pt_cpu_connect(struct pt_device *device, const struct pt_rendezvous *rendezvous,
                   struct pt_error *error)
{
    device->network = calloc(1, sizeof *device->network);
    if (!device->network)
        return pt_out_of_memory(error);
    if (start_mpi(device, error) || number_by_rank(device, rendezvous, error) ||
        pt_cpu_open_streams(device, error)) {
        free_network(device);
        return -1;
    }
    return 0;
}

void pt_cpu_disconnect(struct pt_device *device)
{
    struct pt_cpu_network *network = device->network;
    pt_cpu_wait_for_all(device);
    pt_cpu_close_streams(device);
    while (network->communicators) {
        struct pt_communicator *communicator = network->communicators;
        network->communicators = communicator->next;
        MPI_Comm_free(&communicator->handle);
        free(communicator);
    }
    MPI_Comm_free(&network->world);
    MPI_Finalize();
    free_network(device);
}

/* Unlike MPI_Comm_split, MPI_Comm_create_group involves the members alone. */
static int create_group(MPI_Comm world, const struct pt_membership *membership, MPI_Comm *handle)
{
    MPI_Group everyone, members;
    int result = MPI_Comm_group(world, &everyone);
    if (result != MPI_SUCCESS)
        return result;
    result = MPI_Group_incl(everyone, membership->size, membership->ranks, &members);
    MPI_Group_free(&everyone);
    if (result != MPI_SUCCESS)
        return result;
    result = MPI_Comm_create_group(world, members, 0, handle);
    MPI_Group_free(&members);
    return result == MPI_SUCCESS ? MPI_Comm_set_errhandler(*handle, MPI_ERRORS_RETURN) : result;
}

int pt_cpu_join(struct pt_device *device, const struct pt_membership *membership,
                struct pt_communicator **communicator, struct pt_error *error)
{
    struct pt_cpu_network *network = device->network;
    struct pt_communicator *joined = malloc(sizeof *joined);
    if (!joined)
        return pt_out_of_memory(error);
    *joined = (struct pt_communicator){.device = device,
                                       .size = membership->size,
                                       .index = membership->index,
                                       .next = network->communicators};
    pt_cpu_wait_for_all(device); /* a blocking MPI call would not start what is queued */
    if (!pt_cpu_failed(device))
        pt_cpu_check(device, "joining", create_group(network->world, membership, &joined->handle));
    if (pt_cpu_status(device, error)) {
        pt_error_prefix(error, "group %s", membership->name);
        free(joined);
        return -1;
    }
    *communicator = network->communicators = joined;
    return 0;
}
