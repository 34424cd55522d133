#include "topology/placement/warnings.h"

#include "common/text.h"

void pt_warn(struct pt_warnings *warnings, const char *format, ...)
{
    if (warnings->count == PT_MAX_WARNINGS)
        return;
    PT_FORMAT_INTO(warnings->messages[warnings->count], format);
    pt_make_plain(warnings->messages[warnings->count++]);
}

int pt_warnings_refuse(const struct pt_warnings *warnings, struct pt_error *error)
{
    if (!warnings->count)
        return 0;
    return pt_refuse(error, "%s (an error because the layout says strict)", warnings->messages[0]);
}
