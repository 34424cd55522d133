/* Address space that faults until it is opened, and the patterns that mark unusable bytes. */
#ifndef PENTAD_TESTS_GPUSIM_MACHINE_PAGES_H
#define PENTAD_TESTS_GPUSIM_MACHINE_PAGES_H

#include <cstddef>
#include <cstdint>

namespace gpusim
{

size_t page_size();
char *reserve_pages(size_t bytes);
void set_accessible(char *pages, size_t bytes, bool accessible);
/* Makes set_accessible() cheaper on a large range, where the system allows it. */
void prefer_huge_pages(char *pages, size_t bytes);
void discard_pages(char *pages, size_t bytes);

inline size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

inline bool is_aligned(const void *pointer, size_t bytes)
{
    return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

inline bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    auto first = reinterpret_cast<uintptr_t>(a), second = reinterpret_cast<uintptr_t>(b);
    return first < second + b_bytes && second < first + a_bytes;
}

/* Fills with what reads as NaN in bf16 and fp32, and as an index far out of range in int32. */
void poison(void *data, size_t bytes);

/*
 * Bytes that nothing may write. With AddressSanitizer the access itself is caught, reads too, and
 * red_zone_intact() has nothing to add.
 */
void paint_red_zone(char *data, size_t bytes);
bool red_zone_intact(const char *data, size_t bytes);
void lift_red_zone(char *data, size_t bytes);

} // namespace gpusim

#endif
