#include "common/run_record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { TIME_DIGITS = 13 }; /* to the millisecond */

static int fail_to(const char *verb, const char *path, struct pt_error *error)
{
    return pt_fail(error,
                   "cannot %s the record %s: %s; give pentad supervise a --record that all nodes "
                   "can write",
                   verb, path, strerror(errno));
}

int pt_run_record_append(const char *path, const char *event, json_t *fields,
                         struct pt_error *error)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_t *head = json_pack("{s:s, s:f}", "event", event, "time",
                             (double)now.tv_sec + 1e-9 * (double)now.tv_nsec);
    char *line = pt_json_format(pt_json_merge(head, fields),
                                JSON_COMPACT | JSON_REAL_PRECISION(TIME_DIGITS), error);
    if (!line)
        return -1;
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    errno = fd < 0 ? errno : ENOSPC; /* which a short write means, and does not say */
    bool written = fd >= 0 && write(fd, line, strlen(line)) == (ssize_t)strlen(line);
    written &= fd >= 0 && !close(fd);
    int status = written ? 0 : fail_to("write", path, error);
    free(line);
    return status;
}

int pt_run_record_read(const char *path, int64_t *offset, pt_event_visitor *visit, void *context,
                       struct pt_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_to("read", path, error);
    int status = fseeko(file, *offset, SEEK_SET) ? fail_to("read", path, error) : 0;
    char *line = NULL;
    size_t size = 0;
    for (ssize_t length;
         !status && (length = getline(&line, &size, file)) > 0 && line[length - 1] == '\n';
         *offset += length) {
        json_t *fields = json_loadb(line, (size_t)length, 0, NULL);
        const char *event = json_string_value(json_object_get(fields, "event"));
        if (event)
            visit(context, event, fields);
        json_decref(fields);
    }
    free(line);
    fclose(file);
    return status;
}
