#include "worker/parallel/supervisor.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/rendezvous/system.h"
#include "common/run_record.h"
#include "common/text.h"

enum { WRITE_SECONDS = 5 };

struct record_entry {
    const char *path, *event;
    json_t *fields;
};

static void complain(const struct pt_error *error)
{
    static atomic_flag complained = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&complained))
        pt_print_line(stderr, "pentad-train: warning: %s", error->message);
}

static void *append(void *context)
{
    struct record_entry *entry = context;
    struct pt_error error;
    if (pt_run_record_append(entry->path, entry->event, entry->fields, &error))
        complain(&error);
    free(entry);
    return NULL;
}

/* On a thread, since a file system that hangs may be the very failure that must end the job. */
static void tell(const char *event, json_t *fields)
{
    const char *path = getenv(PT_RECORD_VARIABLE);
    struct record_entry *entry = path && *path ? malloc(sizeof *entry) : NULL;
    struct pt_error error;
    pthread_t thread;
    if (!entry) {
        json_decref(fields);
        return;
    }
    const char *start = getenv(PT_START_VARIABLE);
    if (start)
        fields = pt_json_set(fields, "start", pt_json_text(start));
    *entry = (struct record_entry){path, event, fields};
    if (pt_thread_start(&thread, append, entry, &error))
        append(entry);
    else if (pthread_timedjoin_np(thread, NULL,
                                  &(struct timespec){.tv_sec = time(NULL) + WRITE_SECONDS}))
        pthread_detach(thread);
}

void pt_supervisor_tell_training(int64_t step, int ranks, int batch, int mbs)
{
    tell("training", json_pack("{s:I, s:i, s:i, s:i}", "step", (json_int_t)step, "ranks", ranks,
                               "batch", batch, "mbs", mbs));
}

void pt_supervisor_tell_saved(int64_t step)
{
    tell("saved", json_pack("{s:I}", "step", (json_int_t)step));
}

void pt_supervisor_tell_failure(const struct pt_error *failure)
{
    const char *blame = strstr(failure->message, PT_BLAME);
    tell("failure", json_pack("{s:i, s:o, s:o}", "status", (int)failure->status, "nodes",
                              pt_json_text(blame ? blame + strlen(PT_BLAME) : NULL), "message",
                              pt_json_text(failure->message)));
}
