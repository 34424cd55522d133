/*
 * Memory that several processes map. It has no name: others open it through its owner's
 * /proc/PID/fd, which admits only the same user, and it goes away with its last holder.
 */
#ifndef PENTAD_TESTS_GPUSIM_MACHINE_SHARED_FILE_H
#define PENTAD_TESTS_GPUSIM_MACHINE_SHARED_FILE_H

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gpusim
{

struct Address {
    int pid, descriptor;
    uint64_t inode; /* since both numbers above get reused */

    /* False once the owner has closed the file or ended. */
    bool reachable() const;
};

class SharedFile
{
  public:
    /* The first `mapped` bytes, at first zeros, are at data(). */
    static std::unique_ptr<SharedFile> create(size_t mapped);
    /* NULL unless the address is reachable. */
    static std::unique_ptr<SharedFile> open(const Address &address, size_t mapped);

    SharedFile(int descriptor, size_t mapped);
    SharedFile(const SharedFile &) = delete;
    SharedFile &operator=(const SharedFile &) = delete;
    ~SharedFile();

    Address address() const;
    void *data() const;

    /* The part of the file that follows the mapping; it grows as needed. */
    void write(uint64_t offset, const void *from, size_t bytes) const;
    void read(uint64_t offset, void *to, size_t bytes) const;

  private:
    int file;
    size_t mapped_bytes;
    void *mapping;
};

} // namespace gpusim

#endif
