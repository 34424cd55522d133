#include "tests/gpusim/machine/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gpusim/machine/report.h"

namespace gpusim
{

static std::string path_of(const Address &address)
{
    return format("/proc/%d/fd/%d", address.pid, address.descriptor);
}

bool Address::reachable() const
{
    struct stat status;
    return stat(path_of(*this).c_str(), &status) == 0 && status.st_ino == inode;
}

std::unique_ptr<SharedFile> SharedFile::create(size_t mapped)
{
    int descriptor = memfd_create("gpusim", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, static_cast<off_t>(mapped)) != 0)
        give_up("create shared memory");
    return std::make_unique<SharedFile>(descriptor, mapped);
}

std::unique_ptr<SharedFile> SharedFile::open(const Address &address, size_t mapped)
{
    if (!address.reachable())
        return nullptr;
    int descriptor = ::open(path_of(address).c_str(), O_RDWR | O_CLOEXEC);
    return descriptor < 0 ? nullptr : std::make_unique<SharedFile>(descriptor, mapped);
}

SharedFile::SharedFile(int descriptor, size_t mapped)
    : file(descriptor), mapped_bytes(mapped),
      mapping(mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0))
{
    if (mapping == MAP_FAILED)
        give_up("map shared memory");
}

SharedFile::~SharedFile()
{
    munmap(mapping, mapped_bytes);
    close(file);
}

Address SharedFile::address() const
{
    struct stat status;
    if (fstat(file, &status) != 0)
        give_up("identify shared memory");
    return {getpid(), file, status.st_ino};
}

void *SharedFile::data() const
{
    return mapping;
}

/* `move` is pread or pwrite, either of which may stop short. */
template <typename Move, typename Byte>
static void move_all(Move move, int file, Byte *data, size_t bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t moved = move(file, data + done, bytes - done, static_cast<off_t>(offset + done));
        if (moved <= 0)
            give_up("copy through shared memory");
        done += moved;
    }
}

void SharedFile::write(uint64_t offset, const void *from, size_t bytes) const
{
    move_all(pwrite, file, static_cast<const char *>(from), bytes, mapped_bytes + offset);
}

void SharedFile::read(uint64_t offset, void *to, size_t bytes) const
{
    move_all(pread, file, static_cast<char *>(to), bytes, mapped_bytes + offset);
}

} // namespace gpusim
