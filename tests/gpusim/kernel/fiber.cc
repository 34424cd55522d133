#include "tests/gpusim/kernel/fiber.h"

#include "tests/gpusim/machine/pages.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace gpusim
{

namespace fcontext = boost::context::detail;

constexpr size_t stack_bytes = size_t{256} << 10, outer_frame_bytes = 1024;

void Fiber::prepare(void (*function)())
{
    if (!stack) {
        char *bottom = reserve_pages(page_size() + stack_bytes) + page_size();
        set_accessible(bottom, stack_bytes, true);
        stack = bottom;
        /* Staggered, or the busy ends of all the stacks would compete for a few cache sets. */
        stack_size = stack_bytes - reinterpret_cast<uintptr_t>(bottom) / page_size() % 32 * 128;
    }
    char *top = static_cast<char *>(const_cast<void *>(stack)) + stack_size;
    /* The outermost frames of the last run never returned, so a sanitizer still fences them. */
    lift_red_zone(top - outer_frame_bytes, outer_frame_bytes);
    entry = function;
    context = fcontext::make_fcontext(top, stack_size, enter);
}

/* The second half of a switch, on the new stack. Returns the fiber that now runs. */
Fiber &Fiber::arrive(fcontext::transfer_t transfer)
{
    Fiber &previous = *static_cast<Fiber *>(transfer.data);
    previous.context = transfer.fctx;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, &previous.stack, &previous.stack_size);
#endif
    return *previous.target;
}

void Fiber::enter(fcontext::transfer_t transfer)
{
    arrive(transfer).entry();
}

void Fiber::switch_to(Fiber &next)
{
    target = &next;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(nullptr, next.stack, next.stack_size);
#endif
    arrive(fcontext::jump_fcontext(next.context, this));
}

} // namespace gpusim
