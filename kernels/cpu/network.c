#include "kernels/cpu/network.h"

#include <dlfcn.h>
#include <stdlib.h>

/* Room enough for most jobs. A larger operation doubles it, once and for good. */
enum { FIRST_CAPACITY = 1024 };

struct stream {
    uint64_t ticket; /* of the latest operation, the only one that can be unfinished */
    const char *name;
    MPI_Request *requests;
    int count, capacity;
};

struct pt_network {
    MPI_Comm world; /* numbered by RANK */
    struct pt_communicator *communicators;
    struct stream streams[PT_STREAM_COUNT];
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

static bool reserve(struct pt_device *device, struct stream *stream, int capacity)
{
    MPI_Request *requests = reallocarray(stream->requests, (size_t)capacity, sizeof(MPI_Request));
    if (!requests) {
        pt_cpu_fail(device, "no host memory for %d MPI requests; ask for more with --mem",
                    capacity);
        return false;
    }
    stream->requests = requests;
    stream->capacity = capacity;
    return true;
}

/* One at a time, because MPI_Waitall would hide the cause behind MPI_ERR_IN_STATUS. */
static void finish(struct pt_device *device, struct stream *stream)
{
    while (stream->count > 0 && !pt_cpu_failed(device))
        pt_cpu_check(device, stream->name,
                     MPI_Wait(&stream->requests[--stream->count], MPI_STATUS_IGNORE));
}

/* MPI moves data only inside its calls, so without this a peer would wait for our next one. */
static void progress(struct pt_device *device)
{
    for (int i = 0; i < PT_STREAM_COUNT; i++) {
        struct stream *stream = &device->network->streams[i];
        while (stream->count > 0 && !pt_cpu_failed(device)) {
            int done = 0;
            pt_cpu_check(device, stream->name,
                         MPI_Test(&stream->requests[stream->count - 1], &done, MPI_STATUS_IGNORE));
            if (!done)
                break;
            stream->count--;
        }
    }
}

bool pt_cpu_begin(struct pt_device *device, enum pt_stream stream, const char *name)
{
    struct stream *own = &device->network->streams[stream];
    finish(device, own);
    own->ticket++;
    own->name = name;
    return !pt_cpu_failed(device);
}

MPI_Request *pt_cpu_request(struct pt_device *device, enum pt_stream stream)
{
    struct stream *own = &device->network->streams[stream];
    if (pt_cpu_failed(device) ||
        (own->count == own->capacity && !reserve(device, own, 2 * own->capacity)))
        return NULL;
    return &own->requests[own->count++];
}

struct pt_event pt_cpu_end(struct pt_device *device, enum pt_stream stream)
{
    struct stream *own = &device->network->streams[stream];
    if (stream == PT_STREAM_COMPUTE)
        finish(device, own);
    return (struct pt_event){stream, own->ticket};
}

void pt_cpu_wait(struct pt_device *device, struct pt_event event)
{
    if (event.ticket > 0 && event.ticket == device->network->streams[event.stream].ticket)
        finish(device, &device->network->streams[event.stream]);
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
        return pt_refuse(error, "the cpu back end joins ranks through MPI, and this task has no "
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
    for (int i = 0; i < PT_STREAM_COUNT; i++)
        free(device->network->streams[i].requests);
    free(device->network);
    device->network = NULL;
    device->progress = NULL;
}

int pt_cpu_connect(struct pt_device *device, const struct pt_rendezvous *rendezvous,
                   struct pt_error *error)
{
    device->network = calloc(1, sizeof *device->network);
    if (!device->network)
        return pt_out_of_memory(error);
    for (int i = 0; i < PT_STREAM_COUNT; i++)
        reserve(device, &device->network->streams[i], FIRST_CAPACITY);
    if (pt_cpu_status(device, error) || start_mpi(device, error) ||
        number_by_rank(device, rendezvous, error)) {
        free_network(device);
        return -1;
    }
    device->progress = progress;
    return 0;
}

void pt_cpu_disconnect(struct pt_device *device)
{
    struct pt_network *network = device->network;
    for (int i = 0; i < PT_STREAM_COUNT; i++)
        finish(device, &network->streams[i]);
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
    struct pt_network *network = device->network;
    struct pt_communicator *joined = malloc(sizeof *joined);
    if (!joined)
        return pt_out_of_memory(error);
    *joined = (struct pt_communicator){.device = device,
                                       .size = membership->size,
                                       .index = membership->index,
                                       .next = network->communicators};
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
