/* Flaws in the use of NCCL, among three processes. */
#include <array>
#include <csignal>
#include <cstdlib>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/gpusim/probe/probe.h"

namespace
{

constexpr int ranks = 3;
constexpr size_t count = 1000;

/* One process's view of the job. */
struct Rank {
    int index = 0;
    std::array<int[2], ranks> pipes; /* each rank reads its own */

    void tell(int peer, const void *data, ssize_t bytes) const
    {
        must(write(pipes[peer][1], data, bytes) != bytes);
    }

    void listen(void *data, ssize_t bytes) const
    {
        must(read(pipes[index][0], data, bytes) != bytes);
    }

    ncclComm_t join(int device, ncclConfig_t *config = nullptr) const
    {
        must(cudaSetDevice(device));
        ncclUniqueId id;
        if (index == 0) {
            must(ncclGetUniqueId(&id));
            for (int peer = 1; peer < ranks; peer++)
                tell(peer, &id, sizeof id);
        } else {
            listen(&id, sizeof id);
        }
        ncclComm_t comm = nullptr;
        must(ncclCommInitRankConfig(&comm, ranks, id, index, config));
        return comm;
    }

    ncclComm_t join() const
    {
        return join(index);
    }
};

/* Forks before the first CUDA call, as real programs must. */
template <bool (*Body)(const Rank &, bool flawed)>
bool job(bool flawed)
{
    Rank rank;
    must(setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 0));
    for (int *ends : rank.pipes)
        must(pipe(ends));
    for (; rank.index < ranks; rank.index++) {
        pid_t child = fork();
        must(child < 0);
        if (child == 0) {
            alarm(300); /* so that a fault in the simulator leaves no process behind */
            return Body(rank, flawed);
        }
    }
    int failures = 0;
    for (int status = 0; wait(&status) > 0;)
        failures += status != 0;
    exit(failures > 0 ? 1 : 0);
}

void sum(const Buffer<float> &x, ncclComm_t comm, cudaStream_t stream = nullptr)
{
    must(ncclAllReduce(x.data, x.data, x.count, ncclFloat, ncclSum, comm, stream));
}

bool count_mismatch(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<float> x(flawed && rank.index == 1 ? count - 1 : count, 1);
    sum(x, comm);
    return x.is_all(ranks);
}

bool type_mismatch(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<int> x(count, 1);
    ncclDataType_t type = flawed && rank.index == 1 ? ncclFloat : ncclInt32;
    must(ncclAllReduce(x.data, x.data, count, type, ncclSum, comm, nullptr));
    return x.is_all(ranks);
}

bool order_mismatch(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<float> x(count, 1), whole(ranks * count);
    bool swapped = flawed && rank.index == 1;
    if (!swapped)
        sum(x, comm);
    must(ncclAllGather(x.data, whole.data, count, ncclFloat, comm, nullptr));
    if (swapped)
        sum(x, comm);
    return whole.is_all(ranks);
}

bool in_place(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<float> whole(ranks * count, 1);
    size_t own = flawed ? 0 : rank.index * count;
    must(ncclReduceScatter(whole.data, whole.data + own, count, ncclFloat, ncclSum, comm, nullptr));
    return whole.read()[own] == ranks;
}

/* Everybody sends to the next rank before receiving, which works only inside a group. */
bool ring(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    int next = (rank.index + 1) % ranks, previous = (rank.index + ranks - 1) % ranks;
    Buffer<int> out(count, rank.index), in(count);
    for (bool grouped : {true, !flawed}) { /* the first turn opens the connections */
        must(grouped ? ncclGroupStart() : ncclSuccess);
        must(ncclSend(out.data, count, ncclInt32, next, comm, nullptr));
        must(ncclRecv(in.data, count, ncclInt32, previous, comm, nullptr));
        must(grouped ? ncclGroupEnd() : ncclSuccess);
    }
    return in.is_all(previous);
}

/* Rank 1 returns what rank 0 sends. Rank 0 may group its two calls only once they are connected. */
bool first_use(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<int> x(count, rank.index), echo(count, 2);
    for (bool grouped : {flawed, true}) {
        if (rank.index == 0) {
            must(grouped ? ncclGroupStart() : ncclSuccess);
            must(ncclSend(x.data, count, ncclInt32, 1, comm, nullptr));
            must(ncclRecv(echo.data, count, ncclInt32, 1, comm, nullptr));
            must(grouped ? ncclGroupEnd() : ncclSuccess);
        } else if (rank.index == 1) {
            must(ncclRecv(echo.data, count, ncclInt32, 0, comm, nullptr));
            must(ncclSend(echo.data, count, ncclInt32, 0, comm, nullptr));
        }
    }
    return rank.index == 2 || echo.is_all(0);
}

/* Rank 0 gives up a call that nobody answers, but aborts another communicator first. */
bool abort_order(const Rank &rank, bool flawed)
{
    ncclComm_t idle = rank.join(), stuck = rank.join(), healthy = rank.join();
    Buffer<float> x(count, 1), lost(count, 1);
    sum(lost, stuck); /* connects */
    must(cudaDeviceSynchronize());
    if (rank.index == 0) {
        sum(lost, stuck);
        must(flawed ? ncclSuccess : ncclGroupStart());
        must(ncclCommAbort(idle));
        must(ncclCommAbort(stuck));
        must(flawed ? ncclSuccess : ncclGroupEnd());
    }
    sum(x, healthy);
    return x.is_all(ranks);
}

/* Two communicators, each on its own stream, used in an order that differs between ranks. */
bool communicator_order(const Rank &rank, bool flawed)
{
    ncclComm_t comms[] = {rank.join(), rank.join()};
    cudaStream_t streams[] = {new_stream(), new_stream()};
    Buffer<float> x[] = {{count, 1}, {count, 1}};
    int first = flawed && rank.index == 1 ? 1 : 0;
    for (int i : {first, 1 - first})
        sum(x[i], comms[i], streams[i]);
    return x[0].is_all(ranks, streams[0]) && x[1].is_all(ranks, streams[1]);
}

/* The others wait much longer than it takes to report a deadlock. */
bool dead_peer(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<float> x(count, 1);
    if (rank.index == 1) {
        sleep(1);
        if (flawed)
            must(raise(SIGKILL));
    }
    sum(x, comm);
    return x.is_all(ranks);
}

/* Rank 0's host waits for rank 1's, which waits for a send that rank 0 has only queued. */
bool busy_host(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<int> x(count, rank.index);
    char arrived = 1;
    bool right = true;
    if (rank.index == 0 && !flawed) {
        must(ncclSend(x.data, count, ncclInt32, 1, comm, nullptr));
        rank.listen(&arrived, 1);
    } else if (rank.index == 1) {
        must(ncclRecv(x.data, count, ncclInt32, 0, comm, nullptr));
        right = x.is_all(0);
        rank.tell(0, &arrived, 1);
    }
    must(ncclCommDestroy(comm));
    return right;
}

/* Rank 0 gives up a call that nobody answers. It returns from that only if it is not the first. */
bool first_collective(const Rank &rank, bool flawed)
{
    ncclComm_t stuck = rank.join(), healthy = rank.join();
    Buffer<float> x(count, 1), lost(count, 1);
    if (!flawed)
        sum(lost, stuck);
    if (rank.index == 0) {
        sum(lost, stuck);
        must(ncclCommAbort(stuck));
    }
    sum(x, healthy);
    return x.is_all(ranks);
}

void idle_kernel()
{
}

/* Rank 0 gives up a call that nobody answers, but first launches a kernel that it never has. */
bool lazy_loading(const Rank &rank, bool flawed)
{
    ncclComm_t stuck = rank.join(), healthy = rank.join();
    Buffer<float> x(count, 1), lost(count, 1);
    cudaStream_t stream = new_stream();
    sum(lost, stuck, stream);
    if (!flawed)
        must(pt::launch(idle_kernel, {1, 1, 0, nullptr}));
    if (rank.index == 0) {
        sum(lost, stuck, stream);
        must(pt::launch(idle_kernel, {1, 1, 0, nullptr}));
        must(ncclCommAbort(stuck));
    }
    sum(x, healthy);
    return x.is_all(ranks);
}

/* Rank 0 starts both sums before the others start any. Only an event orders the two. */
bool unordered(const Rank &rank, bool flawed)
{
    ncclComm_t comms[] = {rank.join(), rank.join()};
    cudaStream_t streams[] = {new_stream(), new_stream()};
    Buffer<float> x[] = {{count, 1}, {count, 1}};
    cudaEvent_t first = nullptr;
    char started = 1;
    must(cudaEventCreateWithFlags(&first, cudaEventDisableTiming));
    if (rank.index > 0)
        rank.listen(&started, 1);
    sum(x[0], comms[0], streams[0]);
    must(cudaEventRecord(first, streams[0]));
    if (!flawed)
        must(cudaStreamWaitEvent(streams[1], first, 0));
    ncclResult_t second =
        ncclAllReduce(x[1].data, x[1].data, count, ncclFloat, ncclSum, comms[1], streams[1]);
    for (int peer = 1; rank.index == 0 && peer < ranks; peer++)
        rank.tell(peer, &started, 1);
    must(second);
    return x[0].is_all(ranks, streams[0]) && x[1].is_all(ranks, streams[1]);
}

/* On rank 0, the last sum starts after the second, and so after the first has ended. */
bool launch_order(const Rank &rank, bool flawed)
{
    ncclComm_t comms[] = {rank.join(), rank.join()};
    cudaStream_t streams[] = {new_stream(), new_stream()};
    Buffer<float> x[] = {{count, 1}, {count, 1}};
    bool early = flawed && rank.index > 0;
    if (early) {
        sum(x[1], comms[1], streams[1]);
        must(cudaStreamSynchronize(streams[1]));
    }
    sum(x[0], comms[0], streams[0]);
    sum(x[0], comms[0], streams[0]);
    if (!early)
        sum(x[1], comms[1], streams[1]);
    return x[0].is_all(ranks * ranks, streams[0]) && x[1].is_all(ranks, streams[1]);
}

/* Rank 0 sends to rank 1, in one group or one by one. */
bool many_messages(const Rank &rank, bool flawed)
{
    ncclComm_t comm = rank.join();
    Buffer<int> x(100, rank.index);
    must(flawed ? ncclGroupStart() : ncclSuccess);
    for (size_t i = 0; i < x.count && rank.index < 2; i++)
        must(rank.index == 0 ? ncclSend(x.data + i, 1, ncclInt32, 1, comm, nullptr)
                             : ncclRecv(x.data + i, 1, ncclInt32, 0, comm, nullptr));
    must(flawed ? ncclGroupEnd() : ncclSuccess);
    return rank.index == 2 || x.is_all(0);
}

/* Two connections that fit only if their channels are bounded, given a large NCCL_BUFFSIZE. */
bool connection_memory(const Rank &rank, bool flawed)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    if (!flawed)
        config.maxCTAs = 8;
    ncclComm_t comm = rank.join(rank.index, &config);
    Buffer<int> out(count, 1), in[] = {{count, 0}, {count, 0}};
    must(ncclGroupStart());
    for (int step = 1; step < ranks; step++) {
        int peer = (rank.index + step) % ranks;
        must(ncclSend(out.data, count, ncclInt32, peer, comm, nullptr));
        must(ncclRecv(in[step - 1].data, count, ncclInt32, peer, comm, nullptr));
    }
    must(ncclGroupEnd());
    return in[0].is_all(1) && in[1].is_all(1);
}

/* Ranks 2 and 0, in that order, make a group. Rank 1 is in none, but must take part. */
bool absent_from_split(const Rank &rank, bool flawed)
{
    ncclComm_t world = rank.join(), pair = nullptr;
    if (rank.index == 1 && flawed)
        return true;
    must(ncclCommSplit(world, rank.index == 1 ? NCCL_SPLIT_NOCOLOR : 7, -rank.index, &pair,
                       nullptr));
    if (rank.index == 1)
        return pair == nullptr;
    Buffer<int> x(count, rank.index);
    must(rank.index == 2 ? ncclSend(x.data, count, ncclInt32, 1, pair, nullptr)
                         : ncclRecv(x.data, count, ncclInt32, 0, pair, nullptr));
    return x.is_all(2);
}

bool shared_gpu(const Rank &rank, bool flawed)
{
    return rank.join(flawed ? 0 : rank.index) != nullptr;
}

} // namespace

std::vector<Probe> nccl_probes()
{
    return {
        {"count-mismatch", job<count_mismatch>},
        {"type-mismatch", job<type_mismatch>},
        {"order-mismatch", job<order_mismatch>},
        {"in-place", job<in_place>},
        {"ring", job<ring>},
        {"first-use", job<first_use>},
        {"abort-order", job<abort_order>},
        {"communicator-order", job<communicator_order>},
        {"unordered", job<unordered>},
        {"launch-order", job<launch_order>},
        {"many-messages", job<many_messages>},
        {"connection-memory", job<connection_memory>},
        {"lazy-loading", job<lazy_loading>},
        {"first-collective", job<first_collective>},
        {"dead-peer", job<dead_peer>},
        {"busy-host", job<busy_host>},
        {"absent-from-split", job<absent_from_split>},
        {"shared-gpu", job<shared_gpu>},
    };
}
