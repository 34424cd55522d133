#include "tests/gpusim/machine/report.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace gpusim
{

__attribute__((format(printf, 1, 0))) static std::string format_list(const char *pattern,
                                                                     va_list arguments)
{
    char text[2048];
    vsnprintf(text, sizeof text, pattern, arguments);
    return text;
}

std::string format(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    std::string text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

void report(const std::string &message)
{
    fprintf(stderr, "gpusim: %s\n", message.c_str());
}

void refuse(int status, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    std::string text = format_list(pattern, arguments);
    va_end(arguments);
    throw Refusal{status, text};
}

void give_up(const char *action)
{
    report(format("cannot %s: %s", action, strerror(errno)));
    abort();
}

} // namespace gpusim
