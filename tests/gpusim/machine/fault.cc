#include <csignal>

#include "tests/gpusim/machine/device.h"

namespace gpusim
{
namespace
{

/* A signal handler can be given nothing. */
const Device *watched;
struct sigaction previous;

/* The fault is in a kernel or in the program, not inside malloc or stdio, so both are usable. */
void on_fault(int signal, siginfo_t *fault, void *)
{
    const Memory &memory = watched->memory;
    const void *address = fault->si_addr;
    if (memory.is_device(address) && !memory.exposed())
        report("the host touched device memory, " + memory.describe(address));
    else if (watched->running)
        report(watched->running->name + ": out-of-bounds access " +
               (memory.is_device(address) ? memory.describe(address)
                                          : format("at %p, outside device memory", address)));
    /* The access is tried again, and ends in a core dump or a sanitizer's report. */
    sigaction(signal, &previous, nullptr);
}

} // namespace

void explain_faults(const Device &device)
{
    watched = &device;
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &previous);
}

} // namespace gpusim
