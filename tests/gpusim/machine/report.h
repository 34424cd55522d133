/* How the simulator says what it caught. */
#ifndef PENTAD_TESTS_GPUSIM_MACHINE_REPORT_H
#define PENTAD_TESTS_GPUSIM_MACHINE_REPORT_H

#include <string>

#include "common/error.h"

namespace gpusim
{

std::string format(const char *pattern, ...) PT_PRINTF(1, 2);

/* One line on stderr, since a status code has no room for the details. */
void report(const std::string &message);

/* Thrown inside a stand-in, and caught at its entry point, which returns `status`. */
struct Refusal {
    int status; /* of the library that was called */
    std::string message;
};

[[noreturn]] void refuse(int status, const char *pattern, ...) PT_PRINTF(2, 3);

/* For what the simulator itself cannot go on without. Reports errno too. */
[[noreturn]] void give_up(const char *action);

} // namespace gpusim

#endif
