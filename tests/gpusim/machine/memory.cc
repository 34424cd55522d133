#include "tests/gpusim/machine/memory.h"

#include <cstdint>
#include <cstdlib>

#include "tests/gpusim/machine/pages.h"
#include "tests/gpusim/machine/report.h"
#include "tests/gpusim/machine/settings.h"

namespace gpusim
{
namespace
{

constexpr size_t address_space = size_t{256} << 30;
constexpr size_t guard_bytes = size_t{1} << 20;
constexpr size_t alignment = 256; /* all that cudaMalloc promises */

/* The pages around an allocation. */
struct Extent {
    char *first;
    size_t bytes, before, after;

    Extent(const char *data, size_t size)
    {
        bytes = round_up(size, page_size());
        after = round_up(size, alignment) - size;
        before = bytes - size - after;
        first = const_cast<char *>(data) - before;
    }
};

bool contains(const std::map<const char *, size_t> &allocations, const void *data, size_t bytes)
{
    auto found = allocations.upper_bound(static_cast<const char *>(data));
    if (found == allocations.begin())
        return false;
    --found;
    size_t offset = static_cast<const char *>(data) - found->first;
    return offset <= found->second && bytes <= found->second - offset;
}

} // namespace

Memory::Memory() : start(reserve_pages(address_space)), next(start + guard_bytes)
{
    prefer_huge_pages(start, address_space);
}

void *Memory::allocate(size_t bytes)
{
    size_t span = round_up(bytes, page_size());
    if (bytes > free_bytes() || next - start + span + guard_bytes > address_space)
        return nullptr;
    char *data = next + span - round_up(bytes, alignment);
    next += span + guard_bytes;
    used += bytes;
    device[data] = bytes;

    Extent extent(data, bytes);
    set_accessible(extent.first, extent.bytes, true);
    poison(data, bytes);
    paint_red_zone(extent.first, extent.before);
    paint_red_zone(data + bytes, extent.after);
    set_accessible(extent.first, extent.bytes, is_open);
    return data;
}

bool Memory::release(void *data)
{
    auto found = device.find(static_cast<char *>(data));
    if (found == device.end())
        return false;
    Extent extent(found->first, found->second);
    discard_pages(extent.first, extent.bytes);
    used -= found->second;
    device.erase(found);
    return true;
}

void *Memory::allocate_pinned(size_t bytes)
{
    void *data = nullptr;
    if (posix_memalign(&data, alignment, bytes) != 0)
        return nullptr;
    poison(data, bytes);
    pinned[static_cast<char *>(data)] = bytes;
    return data;
}

bool Memory::release_pinned(void *data)
{
    if (pinned.erase(static_cast<char *>(data)) == 0)
        return false;
    free(data);
    return true;
}

size_t Memory::free_bytes() const
{
    return memory_bytes - used;
}

bool Memory::is_device(const void *address) const
{
    return overlap(address, 1, start, address_space);
}

bool Memory::holds(const void *data, size_t bytes) const
{
    return contains(device, data, bytes);
}

bool Memory::holds_pinned(const void *data, size_t bytes) const
{
    return contains(pinned, data, bytes);
}

void Memory::require(const void *data, size_t bytes, int status, const char *what) const
{
    if (!holds(data, bytes))
        refuse(status, "%s needs %zu bytes of device memory, but is %s", what, bytes,
               describe(data).c_str());
}

std::string Memory::describe(const void *address) const
{
    if (!is_device(address))
        return address ? "a host address" : "NULL";
    for (auto [data, bytes] : device) {
        ptrdiff_t offset = static_cast<const char *>(address) - data;
        ptrdiff_t past = offset - static_cast<ptrdiff_t>(bytes);
        constexpr ptrdiff_t near = guard_bytes / 2;
        if (offset >= 0 && past < 0)
            return format("at byte %td of a %zu-byte allocation", offset, bytes);
        if (past >= 0 && past < near)
            return format("%td bytes past the end of a %zu-byte allocation", past, bytes);
        if (offset < 0 && offset > -near)
            return format("%td bytes before a %zu-byte allocation", -offset, bytes);
    }
    return "in device memory that is freed or was never allocated";
}

void Memory::expose(bool open)
{
    if (open == is_open)
        return;
    is_open = open;
    for (auto [data, bytes] : device) {
        Extent extent(data, bytes);
        set_accessible(extent.first, extent.bytes, open);
    }
}

bool Memory::exposed() const
{
    return is_open;
}

std::string Memory::find_damage() const
{
    for (auto [data, bytes] : device) {
        Extent extent(data, bytes);
        if (!red_zone_intact(data + bytes, extent.after))
            return format("past the end of a %zu-byte allocation", bytes);
        if (!red_zone_intact(extent.first, extent.before))
            return format("before a %zu-byte allocation", bytes);
    }
    return {};
}

} // namespace gpusim
