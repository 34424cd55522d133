#include "tests/gpusim/machine/pages.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpusim/machine/report.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace gpusim
{

/*
 * Both are signalling NaNs, which even `x += 0` changes. They differ, so that copying
 * uninitialised memory into a red zone shows too.
 */
constexpr uint16_t poison_pattern = 0x7f81, red_zone_pattern = 0xff81;

size_t page_size()
{
    return sysconf(_SC_PAGESIZE);
}

char *reserve_pages(size_t bytes)
{
    void *pages =
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        give_up("reserve address space");
    return static_cast<char *>(pages);
}

void set_accessible(char *pages, size_t bytes, bool accessible)
{
    if (mprotect(pages, bytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE) != 0)
        give_up("change the protection of memory");
}

void prefer_huge_pages(char *pages, size_t bytes)
{
    madvise(pages, bytes, MADV_HUGEPAGE);
}

void discard_pages(char *pages, size_t bytes)
{
    set_accessible(pages, bytes, false);
    madvise(pages, bytes, MADV_DONTNEED);
}

static char pattern_byte(uint16_t pattern, const char *address)
{
    return static_cast<char>(is_aligned(address, 2) ? pattern : pattern >> 8);
}

static void paint(char *data, size_t bytes, uint16_t pattern)
{
    size_t done = std::min<size_t>(bytes, 16);
    for (size_t i = 0; i < done; i++)
        data[i] = pattern_byte(pattern, data + i);
    for (; done < bytes; done *= 2)
        memcpy(data + done, data, std::min(done, bytes - done));
}

void poison(void *data, size_t bytes)
{
    paint(static_cast<char *>(data), bytes, poison_pattern);
}

#ifdef __SANITIZE_ADDRESS__

void paint_red_zone(char *data, size_t bytes)
{
    __asan_poison_memory_region(data, bytes);
}

bool red_zone_intact(const char *, size_t)
{
    return true;
}

void lift_red_zone(char *data, size_t bytes)
{
    __asan_unpoison_memory_region(data, bytes);
}

#else

void paint_red_zone(char *data, size_t bytes)
{
    paint(data, bytes, red_zone_pattern);
}

bool red_zone_intact(const char *data, size_t bytes)
{
    for (size_t i = 0; i < std::min<size_t>(bytes, 2); i++)
        if (data[i] != pattern_byte(red_zone_pattern, data + i))
            return false;
    return bytes <= 2 || memcmp(data, data + 2, bytes - 2) == 0;
}

void lift_red_zone(char *, size_t)
{
}

#endif

} // namespace gpusim
