/*
 * cp.async may land at any time between its start and its wait. Here the destination is poisoned
 * at the start and written at the wait, so that relying on either end goes wrong.
 */
#include <cstring>

#include "tests/gpusim/kernel/block.h"
#include "tests/gpusim/kernel/count.h"
#include "tests/gpusim/machine/device.h"
#include "tests/gpusim/machine/pages.h"

long gpusim_async_reads;

namespace gpusim
{

void copy_async(void *shared, const void *global, size_t bytes, bool read, Site site)
{
    Block &block = Block::get();
    const Memory &memory = Device::get().memory;
    block.require_shared(shared, bytes, "cp.async", site);
    if (!is_aligned(global, bytes))
        block.trap(cudaErrorMisalignedAddress, site,
                   format("the source of cp.async is not aligned to %zu", bytes));
    if (read && !memory.holds(global, bytes))
        block.trap(cudaErrorIllegalAddress, site,
                   format("cp.async of %zu bytes is out of bounds: its source is %s", bytes,
                          memory.describe(global).c_str()));
    gpusim_async_reads += read;
    poison(shared, bytes);
    Thread &thread = block.thread();
    thread.copies.push_back({shared, read ? global : nullptr, bytes, thread.committed_groups});
}

void commit_copies()
{
    Block::get().thread().committed_groups++;
}

void wait_copies(int pending)
{
    Thread &thread = Block::get().thread();
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && copy->group < thread.committed_groups - pending; ++copy) {
        if (copy->from)
            memcpy(copy->to, copy->from, copy->bytes);
        else
            memset(copy->to, 0, copy->bytes);
    }
    thread.copies.erase(thread.copies.begin(), copy);
}

} // namespace gpusim
