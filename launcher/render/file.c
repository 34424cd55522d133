/* Opening and closing a report's file, so that no failed write goes unnoticed. */
#include <errno.h>
#include <string.h>

#include "launcher/render/report.h"

FILE *pt_report_create(const char *file, struct pt_error *error)
{
    FILE *out = fopen(file, "w");
    if (!out)
        pt_error_set(error, PT_BAD_INPUT,
                     "cannot write the report %s: %s; name a file that this node can write", file,
                     strerror(errno));
    return out;
}

int pt_report_close(FILE *out, const char *file, struct pt_error *error)
{
    bool broken = ferror(out);
    if (fclose(out) || broken)
        return pt_fail(error, "cannot write the report %s: %s", file, strerror(errno));
    return 0;
}

int pt_report_finish(FILE *out, struct pt_error *error)
{
    if (fflush(out) || ferror(out))
        return pt_fail(error, "cannot write the report: %s", strerror(errno));
    return 0;
}

int pt_report_save(const char *file, pt_report_writer *write, const struct pt_report *report,
                   struct pt_error *error)
{
    FILE *out = pt_report_create(file, error);
    if (!out)
        return -1;
    int result = write(out, report, error);
    return pt_report_close(out, file, error) ? -1 : result;
}
