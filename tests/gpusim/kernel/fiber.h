/* A stack to run on. Switches are announced to AddressSanitizer, which must know the stack. */
#ifndef PENTAD_TESTS_GPUSIM_KERNEL_FIBER_H
#define PENTAD_TESTS_GPUSIM_KERNEL_FIBER_H

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>

namespace gpusim
{

/*
 * On Boost.Context's lowest layer, because its fiber class can be neither abandoned without
 * unwinding, as a faulting kernel must be, nor annotated for a sanitizer in a prebuilt library.
 */
class Fiber
{
  public:
    /* The next switch to this fiber calls `function` afresh, which must never return. */
    void prepare(void (*function)());
    /* Called on the running fiber. One that was never prepared stands for its caller's stack. */
    void switch_to(Fiber &next);

  private:
    static void enter(boost::context::detail::transfer_t transfer);
    static Fiber &arrive(boost::context::detail::transfer_t transfer);

    boost::context::detail::fcontext_t context = nullptr;
    void (*entry)() = nullptr;
    Fiber *target = nullptr;
    const void *stack = nullptr;
    size_t stack_size = 0;
};

} // namespace gpusim

#endif
