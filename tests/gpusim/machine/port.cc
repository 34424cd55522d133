#include "tests/gpusim/machine/port.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/gpusim/machine/report.h"

namespace gpusim
{

struct Port::Status {
    std::atomic<uint32_t> rings;
    std::atomic<bool> failed;
    /* rings + 1 while the owner is stuck. The fields below change only while it is not. */
    std::atomic<uint64_t> stuck_mark;
    int awaited_count;
    Address awaited[max_ranks];
    char description[400];
};

static uint64_t stuck_mark(uint32_t rings)
{
    return uint64_t{rings} + 1;
}

Port::Port(std::unique_ptr<SharedFile> shared, const Address &owner)
    : file(std::move(shared)), where(owner), status(static_cast<Status *>(file->data()))
{
}

const Address &Port::address() const
{
    return where;
}

void Port::ring()
{
    status->rings++;
    syscall(SYS_futex, &status->rings, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

uint32_t Port::rings() const
{
    return status->rings;
}

bool Port::gone() const
{
    return status->failed || !where.reachable();
}

void Port::fetch(uint64_t offset, void *to, size_t bytes) const
{
    file->read(offset, to, bytes);
}

void Port::sleep(uint32_t seen, std::chrono::milliseconds limit) const
{
    timespec timeout = {limit.count() / 1000, limit.count() % 1000 * 1000000};
    syscall(SYS_futex, &status->rings, FUTEX_WAIT, seen, &timeout, nullptr, 0);
}

void Port::declare_stuck(uint32_t seen, const Blockage &blockage)
{
    /* A peer left off the list might be the one that helps, so a list too long is not shown. */
    if (rings() != seen || status->stuck_mark == stuck_mark(seen) ||
        blockage.peers.size() > max_ranks)
        return;
    status->awaited_count = 0;
    for (const Port *peer : blockage.peers)
        status->awaited[status->awaited_count++] = peer->where;
    snprintf(status->description, sizeof status->description, "%s", blockage.description.c_str());
    status->stuck_mark = stuck_mark(seen);
}

void Port::declare_failed()
{
    status->failed = true;
    ring();
}

uint64_t Port::stage(const void *from, size_t bytes)
{
    uint64_t offset = staged_bytes;
    file->write(offset, from, bytes);
    staged_bytes += bytes;
    staged_count++;
    return offset;
}

void Port::unstage()
{
    if (--staged_count == 0)
        staged_bytes = 0;
}

Ports::Ports()
{
    std::unique_ptr<SharedFile> file = SharedFile::create(sizeof(Port::Status));
    Address address = file->address();
    known[address.inode] = std::make_unique<Port>(std::move(file), address);
    mine = known[address.inode].get();
}

Port &Ports::own()
{
    return *mine;
}

Port *Ports::find(const Address &address)
{
    std::unique_ptr<Port> &port = known[address.inode];
    if (!port)
        if (std::unique_ptr<SharedFile> file = SharedFile::open(address, sizeof(Port::Status)))
            port = std::make_unique<Port>(std::move(file), address);
    return port.get();
}

std::string Ports::find_deadlock()
{
    std::vector<Port *> involved = {mine};
    std::vector<uint32_t> rings;
    std::string account;
    for (size_t i = 0; i < involved.size(); i++) {
        const Port::Status &status = *involved[i]->status;
        rings.push_back(status.rings);
        if (status.stuck_mark != stuck_mark(rings[i]))
            return {};
        for (int j = 0; j < status.awaited_count; j++) {
            Port *peer = find(status.awaited[j]);
            if (!peer)
                return {};
            if (std::find(involved.begin(), involved.end(), peer) == involved.end())
                involved.push_back(peer);
        }
        account += format("%sprocess %d is in %.*s", i ? "; " : "", involved[i]->where.pid,
                          static_cast<int>(sizeof status.description), status.description);
    }
    /* If no bell has rung meanwhile, there was a moment at which all were stuck at once. */
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (size_t i = 0; i < involved.size(); i++)
        if (involved[i]->rings() != rings[i])
            return {};
    return account;
}

} // namespace gpusim
