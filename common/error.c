#include "common/error.h"

#include "common/text.h"

void pt_error_set(struct pt_error *error, enum pt_status status, const char *format, ...)
{
    /* Formatted aside, because an argument may be the old message. */
    struct pt_error fresh = {.status = status};
    PT_FORMAT_INTO(fresh.message, format);
    pt_make_plain(fresh.message);
    *error = fresh;
}

void pt_error_prefix(struct pt_error *error, const char *format, ...)
{
    char context[sizeof error->message];
    PT_FORMAT_INTO(context, format);
    pt_error_set(error, error->status, "%s: %s", context, error->message);
}
