/*
 * Device memory and pinned host memory.
 *
 * A device allocation ends as near to a faulting page as its alignment allows, and red zones fill
 * the rest of its pages. Addresses are never reused. All of it faults while the host runs.
 */
#ifndef PENTAD_TESTS_GPUSIM_MACHINE_MEMORY_H
#define PENTAD_TESTS_GPUSIM_MACHINE_MEMORY_H

#include <cstddef>
#include <map>
#include <string>

namespace gpusim
{

class Memory
{
  public:
    Memory();

    /* Poisoned. NULL if the device is full. */
    void *allocate(size_t bytes);
    void *allocate_pinned(size_t bytes);
    /* False unless `data` came from the matching function. */
    bool release(void *data);
    bool release_pinned(void *data);
    size_t free_bytes() const;

    /* Whether the address is the device's, allocated or not. */
    bool is_device(const void *address) const;
    /* Whether one allocation holds the whole range. */
    bool holds(const void *data, size_t bytes) const;
    bool holds_pinned(const void *data, size_t bytes) const;
    /* Refuses with `status` unless holds(). */
    void require(const void *data, size_t bytes, int status, const char *what) const;
    /* Like "16 bytes past the end of a 512-byte allocation". */
    std::string describe(const void *address) const;

    /* Opens or closes all device memory. */
    void expose(bool open);
    bool exposed() const;
    /* Describes a damaged red zone; empty if there is none. Memory must be exposed. */
    std::string find_damage() const;

  private:
    using Allocations = std::map<const char *, size_t>;

    char *start, *next;
    size_t used = 0;
    bool is_open = false;
    Allocations device, pinned;
};

} // namespace gpusim

#endif
