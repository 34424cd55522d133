#include "topology/placement/warnings.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/text.h"

void pt_warn(struct pt_warnings *warnings, const char *format, ...)
{
    if (warnings->count == PT_MAX_WARNINGS)
        return;
    char *message = warnings->messages[warnings->count++];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, PT_WARNING_SIZE, format, arguments);
    va_end(arguments);
    pt_make_plain(message);
}

int pt_warnings_refuse(const struct pt_warnings *warnings, struct pt_error *error)
{
    if (!warnings->count)
        return 0;
    return pt_refuse(error, "%s (an error because the layout says strict)", warnings->messages[0]);
}
