/* What all exchanges share, the channel between the tasks of one node; and the choice of one. */
#include "launcher/launch/exchange/exchange.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/rendezvous/system.h"

enum { FIRST_PAUSE_MS = 4, LONGEST_PAUSE_MS = 64 };

/* Returns its length. */
static socklen_t address_of(const struct pt_channel *channel, struct sockaddr_un *address)
{
    size_t length = strlen(channel->name);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, channel->name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

int pt_channel_open(struct pt_channel *channel, int others, struct pt_error *error)
{
    struct sockaddr_un address;
    socklen_t length = address_of(channel, &address);
    channel->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    channel->has_fd = channel->fd >= 0;
    if (!channel->has_fd || bind(channel->fd, (struct sockaddr *)&address, length) ||
        listen(channel->fd, SOMAXCONN))
        return pt_fail(error, "cannot open the local socket @%s: %s; see `ss -xlp` and `ulimit -n`",
                       channel->name, strerror(errno));
    channel->others = others;
    channel->lines = calloc((size_t)others + 1, sizeof *channel->lines);
    return channel->lines ? pt_socket_reserve(others, error) : pt_out_of_memory(error);
}

/* Abstract sockets have no permissions of their own. */
static bool is_own(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) && peer.uid == geteuid();
}

/* On the others. False if the channel has not opened by then. */
static bool connect_to_leader(struct pt_exchange *exchange, double deadline, void *subject)
{
    (void)subject;
    struct pt_channel *channel = &exchange->channel;
    struct sockaddr_un address;
    socklen_t length = address_of(channel, &address);
    for (int pause = FIRST_PAUSE_MS; pt_now() < deadline;
         pause += pause < LONGEST_PAUSE_MS ? pause : 0) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, length) && is_own(fd)) {
            channel->fd = fd;
            channel->has_fd = true;
            return true;
        }
        if (fd >= 0)
            close(fd);
        poll(NULL, 0, pause);
    }
    return false;
}

/* Waits for a tick at most. */
static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PT_TICK_MS) > 0;
}

static bool receive(struct pt_channel *channel, int fd, double deadline, struct pt_frame *frame)
{
    enum pt_inbox_state receipt;
    channel->inbox.limit = PT_STORE_MAX_GATHERED;
    while ((receipt = pt_frame_receive(fd, &channel->inbox, frame)) == PT_INBOX_PENDING &&
           pt_now() < deadline)
        is_readable(fd);
    return receipt == PT_INBOX_FRAME;
}

static void send_bytes(int fd, enum pt_frame_type type, int number, struct pt_bytes bytes)
{
    pt_frame_send(
        fd, &(struct pt_frame){
                .type = type, .number = (uint32_t)number, .value = bytes.data, .size = bytes.size});
}

/* On the others, whose positions count from 1. */
static void hand_in(struct pt_channel *channel, int position, struct pt_bytes bytes)
{
    send_bytes(channel->fd, PT_FRAME_GATHER, position, bytes);
}

/* On the leader: from its `other`th line, until the next call. False once that ends, or is late. */
static bool collect_from(struct pt_channel *channel, int other, double deadline, int *position,
                         struct pt_bytes *bytes)
{
    while (channel->admitted <= other && pt_now() < deadline) {
        int fd = is_readable(channel->fd) ? accept4(channel->fd, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd >= 0 && is_own(fd))
            channel->lines[channel->admitted++].fd = fd;
        else if (fd >= 0)
            close(fd);
    }
    struct pt_frame frame;
    if (other >= channel->admitted ||
        !receive(channel, channel->lines[other].fd, deadline, &frame) || frame.number < 1 ||
        frame.number > (uint32_t)channel->others)
        return false;
    *position = channel->lines[other].position = (int)frame.number;
    *bytes = (struct pt_bytes){frame.value, frame.size};
    return true;
}

/* On the leader: to each of the others the part at its position; if `count` is 1, the only one. */
static void share(struct pt_channel *channel, const struct pt_blob *parts, int count)
{
    for (int i = 0; i < channel->admitted; i++)
        send_bytes(channel->lines[i].fd, PT_FRAME_REPLY, 0,
                   pt_blob_bytes(parts[count > 1 ? channel->lines[i].position : 0]));
}

/* On the others. False once the leader has ended, or at the deadline. */
static bool await_share(struct pt_exchange *exchange, double deadline, void *bytes)
{
    struct pt_frame frame;
    if (!receive(&exchange->channel, exchange->channel.fd, deadline, &frame))
        return false;
    *(struct pt_bytes *)bytes = (struct pt_bytes){frame.value, frame.size};
    return true;
}

struct collection {
    struct pt_blob *ours;
    int taken, status;
    struct pt_error *error;
};

static bool is_collected(struct pt_exchange *exchange, double deadline, void *subject)
{
    struct collection *collection = subject;
    for (; !collection->status && collection->taken < exchange->channel.others;
         collection->taken++) {
        int position;
        struct pt_bytes bytes;
        if (!collect_from(&exchange->channel, collection->taken, deadline, &position, &bytes))
            return false;
        free(collection->ours[position].data);
        collection->status = pt_blob_copy(bytes, &collection->ours[position], collection->error);
    }
    return true;
}

int pt_exchange_collect(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *ours,
                        int timeout, struct pt_error *error)
{
    if (!pt_exchange_leads(exchange)) {
        if (exchange->await(exchange, connect_to_leader, NULL, timeout, error))
            return -1;
        hand_in(&exchange->channel, exchange->local_task, pt_blob_bytes(mine));
        return 0;
    }
    struct collection collection = {.ours = ours, .error = error};
    if (exchange->local_tasks > 1 &&
        (exchange->await(exchange, is_collected, &collection, timeout, error) || collection.status))
        return -1;
    return pt_blob_copy(pt_blob_bytes(mine), &ours[0], error);
}

int pt_exchange_scatter(struct pt_exchange *exchange, const struct pt_blob *parts, int count,
                        struct pt_bytes *mine, int timeout, struct pt_error *error)
{
    if (!pt_exchange_leads(exchange))
        return exchange->await(exchange, await_share, mine, timeout, error);
    share(&exchange->channel, parts, count);
    *mine = pt_blob_bytes(parts[0]);
    return 0;
}

static int release_node(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    double deadline = pt_now() + timeout;
    struct pt_bytes nothing;
    for (int other = 0, position; other < exchange->channel.others; other++)
        if (!collect_from(&exchange->channel, other, deadline, &position, &nothing))
            return pt_fail(error,
                           "a task on the node of task %d died, or did not finish launching within "
                           "%d s; check that node, or raise timeout= in the layout",
                           exchange->task, timeout);
    share(&exchange->channel, &(struct pt_blob){0}, 1);
    return 0;
}

/* A leader that fails says why, before this deadline. */
static int await_release(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    struct pt_bytes nothing = {0};
    hand_in(&exchange->channel, exchange->local_task, nothing);
    if (await_share(exchange, pt_now() + 2.0 * timeout, &nothing))
        return 0;
    *error = (struct pt_error){.status = PT_FAILED};
    return -1;
}

int pt_exchange_node_barrier(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    return (pt_exchange_leads(exchange) ? release_node : await_release)(exchange, timeout, error);
}

static int by_number(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

bool pt_exchange_learn_peers(struct pt_exchange *exchange, const char *peers)
{
    exchange->peers = calloc(strlen(peers) / 2 + 1, sizeof *exchange->peers);
    bool among = false;
    for (char *end; exchange->peers && *peers; peers = end + (*end == ',')) {
        long peer = strtol(peers, &end, 10);
        if (end == peers || peer < 0 || peer >= exchange->tasks)
            return false;
        exchange->peers[exchange->local_tasks++] = (int)peer;
        exchange->local_task += peer < exchange->task;
        among |= peer == exchange->task;
    }
    if (!among)
        return false;
    qsort(exchange->peers, (size_t)exchange->local_tasks, sizeof *exchange->peers, by_number);
    exchange->leader = exchange->peers[0];
    return true;
}

void pt_exchange_release(struct pt_exchange *exchange)
{
    struct pt_channel *channel = &exchange->channel;
    for (int i = 0; i < channel->admitted; i++)
        close(channel->lines[i].fd);
    if (channel->has_fd)
        close(channel->fd);
    free(channel->lines);
    pt_inbox_reset(&channel->inbox);
    free(exchange->peers);
}

/* Choosing the exchange that a step has: PMIx, TCP, or none for a task that is alone. */

#ifdef HAVE_PMIX
#define OR_PMIX ", or add --mpi=pmix"
#define MPIRUN_FIX "use Open MPI 4 or later"
#else
#define OR_PMIX ""
#define MPIRUN_FIX "use srun, or configure pentad --with-pmix"
#endif

/* How each starter numbers its tasks. mpirun comes first, since it may run inside a Slurm job. */
static const struct starter {
    const char *task, *tasks, *fix;
    bool is_srun;
} starters[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", MPIRUN_FIX, false},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "start the step as `pentad meet -- srun ...`" OR_PMIX,
     true},
    {"PMI_RANK", "PMI_SIZE", "use srun, or Open MPI's mpirun", false},
};

static int gather_alone(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                        int timeout, struct pt_error *error)
{
    (void)exchange;
    (void)timeout;
    return pt_blob_copy(pt_blob_bytes(mine), &all[0], error);
}

static void abort_alone(struct pt_exchange *exchange)
{
    pt_exchange_release(exchange);
    free(exchange);
}

static int close_alone(struct pt_exchange *exchange, int timeout, struct pt_error *error)
{
    (void)timeout;
    (void)error;
    abort_alone(exchange);
    return 0;
}

static int open_alone(struct pt_exchange **exchange, struct pt_error *error)
{
    struct pt_exchange *alone = malloc(sizeof *alone);
    if (!alone)
        return pt_out_of_memory(error);
    *alone = (struct pt_exchange){
        .tasks = 1, .gather = gather_alone, .abort = abort_alone, .close = close_alone};
    if (!pt_exchange_learn_peers(alone, "0")) {
        abort_alone(alone);
        return pt_out_of_memory(error);
    }
    *exchange = alone;
    return 0;
}

#ifdef HAVE_PMIX
/* Slurm's is "slurm.pmix.JOB.STEP". An srun inside a task passes on that of the outer step. */
static bool has_pmix(const struct starter *starter)
{
    const char *space = getenv("PMIX_NAMESPACE"), *step = getenv("SLURM_STEP_ID");
    if (!space || !starter->is_srun || !step ||
        strncmp(space, PT_SLURM_NAMESPACE, strlen(PT_SLURM_NAMESPACE)) != 0)
        return space;
    return !strcmp(strrchr(space, '.') + 1, step);
}
#endif

/* From Slurm 26.05, a step can be left to the job's step manager. */
static bool srun_has_left(void)
{
    const char *port = getenv("SLURM_SRUN_COMM_PORT");
    return port && !strcmp(port, "0");
}

/* The choice rests on what srun gave the whole step, so every task makes the same. */
static int open_together(const struct starter *starter, const struct pt_invitation *invitation,
                         const struct pt_request *request, FILE *log, struct pt_exchange **exchange,
                         struct pt_error *error)
{
    bool invited = invitation && starter->is_srun == (invitation->kind != PT_INVITATION_LOCAL);
#ifdef HAVE_PMIX
    if (has_pmix(starter) && !(invited && invitation->kind != PT_INVITATION_OFFERED))
        return pt_pmix_open(exchange, error);
#endif
    if (starter->is_srun && srun_has_left())
        return pt_refuse(error, "srun --async does not stay to serve the step's rendezvous; "
                                "leave out --async" OR_PMIX);
    if (invited)
        return pt_tcp_open(invitation, request, log, exchange, error);
    return pt_refuse(error,
                     "this step has no PMIx and no rendezvous, through which its tasks could "
                     "find each other; %s",
                     starter->fix);
}

int pt_exchange_open(const struct pt_request *request, FILE *log, struct pt_exchange **exchange,
                     struct pt_error *error)
{
    struct pt_invitation invitation;
    bool invited = pt_invitation_take(&invitation);
    for (int i = 0; i < PT_COUNT(starters); i++) {
        const char *task = getenv(starters[i].task), *tasks = getenv(starters[i].tasks);
        if (!task || !tasks)
            continue;
        if (!strcmp(tasks, "1"))
            break;
        if (!open_together(&starters[i], invited ? &invitation : NULL, request, log, exchange,
                           error))
            return 0;
        /* A step without an exchange lacks it everywhere; a breakdown may be this task's alone. */
        if (error->status == PT_BAD_INPUT && strcmp(task, "0") != 0)
            error->message[0] = '\0';
        return -1;
    }
    return open_alone(exchange, error);
}
