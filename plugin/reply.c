#include "plugin/reply.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "common/handoff.h"
#include "common/text.h"
#include "topology/node/cpuset.h"

/* One cpu_set_t holds only CPU_SETSIZE. */
typedef cpu_set_t wide_cpu_set[PT_MAX_CPUS / CPU_SETSIZE];

static bool apply_entry(spank_t spank, char *entry, wide_cpu_set cpus)
{
    char *text = entry + 1, *equals;
    int64_t cpu;
    switch (entry[0]) {
    case PT_HANDOFF_SET:
        equals = strchr(text, '=');
        if (!equals)
            return false;
        *equals = '\0';
        return spank_setenv(spank, text, equals + 1, 1) == ESPANK_SUCCESS;
    case PT_HANDOFF_UNSET:
        return spank_unsetenv(spank, text) == ESPANK_SUCCESS;
    case PT_HANDOFF_CPU:
        if (!pt_parse_integer(text, 0, PT_MAX_CPUS - 1, &cpu))
            return false;
        CPU_SET_S((size_t)cpu, sizeof(wide_cpu_set), cpus);
        return true;
    default:
        return false;
    }
}

int pt_reply_apply(spank_t spank, char *reply, size_t length, struct pt_error *error)
{
    wide_cpu_set cpus;
    CPU_ZERO_S(sizeof cpus, cpus);
    for (char *entry = reply, *next; entry < reply + length; entry = next) {
        next = entry + strlen(entry) + 1;
        if (entry[0] == PT_HANDOFF_END && !entry[1]) {
            if (CPU_COUNT_S(sizeof cpus, cpus) && sched_setaffinity(0, sizeof cpus, cpus))
                return pt_fail(error,
                               "cannot bind the task to its cores: %s; add bind=none to "
                               "the layout",
                               strerror(errno));
            return 0;
        }
        if (!apply_entry(spank, entry, cpus))
            break;
    }
    return pt_fail(error, "the task was not started, because the launcher's reply is cut short or "
                          "garbled; check that pentad and pentad.so are of the same release");
}
