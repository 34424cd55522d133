/*
 * What one process shows to the others: a bell, the data that it is sending, and whom it waits for.
 *
 * Whoever changes something that a process may be waiting for rings its bell afterwards. So a
 * process that found nothing to do stays stuck until its bell rings, and if everybody that it
 * waits for, directly or not, is stuck too, none ever will move. No clock is involved.
 */
#ifndef PENTAD_TESTS_GPUSIM_MACHINE_PORT_H
#define PENTAD_TESTS_GPUSIM_MACHINE_PORT_H

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "tests/gpusim/machine/shared_file.h"

namespace gpusim
{

constexpr int max_ranks = 128;

class Port;

/* Why none of a device's work can go on. */
struct Blockage {
    std::vector<Port *> peers;
    std::string description;
};

class Port
{
  public:
    Port(std::unique_ptr<SharedFile> shared, const Address &owner);

    const Address &address() const;
    void ring();
    uint32_t rings() const;
    /* Whether the process has ended, or its device has failed. */
    bool gone() const;
    /* Copies out what the owner staged at `offset`. */
    void fetch(uint64_t offset, void *to, size_t bytes) const;

    /* The rest is for the owner alone. */

    /* Returns when rings() is no longer `seen`, or at the latest after `limit`. */
    void sleep(uint32_t seen, std::chrono::milliseconds limit) const;
    /* Holds until the bell next rings, if it has not done so since `seen`. */
    void declare_stuck(uint32_t seen, const Blockage &blockage);
    void declare_failed();
    /* Returns the copy's offset. It stays there until each stage() has had its unstage(). */
    uint64_t stage(const void *from, size_t bytes);
    void unstage();

  private:
    friend class Ports;
    struct Status;

    std::unique_ptr<SharedFile> file;
    Address where;
    Status *status;
    uint64_t staged_bytes = 0, staged_count = 0;
};

/* This process's port, and those of the others that it has met. */
class Ports
{
  public:
    Ports();

    Port &own();
    /* NULL if its process ended before we met it. */
    Port *find(const Address &address);
    /* Says what each process in a deadlock that holds this one is doing; empty if there is none. */
    std::string find_deadlock();

  private:
    std::map<uint64_t, std::unique_ptr<Port>> known; /* by inode */
    Port *mine;
};

} // namespace gpusim

#endif
