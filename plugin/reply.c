#include "plugin/reply.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/cpuset.h"
#include "common/handoff.h"
#include "common/text.h"

/*
 * The copy is "JOB.STEP.TASK:", and then the reply in hexadecimal, less its CPUs, which no
 * container plugin disturbs. Its name must not start with SLURM_ or PMIX_: enroot can put one
 * task's values of those into the container's environment, which pyxis lays over that of every
 * task.
 */
#define COPY "PENTAD_KEPT"

enum { OWNER_SIZE = 40, COPY_SIZE = OWNER_SIZE + 2 * PT_HANDOFF_SIZE + 2 };

static const char digits[] = "0123456789abcdef";

/*
 * A user can forge the copy. That must not reach what Slurm and other plugins have set, since a
 * site's TaskProlog takes SLURM_JOB_UID and the like on trust. The two of Slurm's that are here
 * only number the step's tasks and nodes.
 */
static bool is_ours(const char *name)
{
    static const char *const prefixes[] = {"PENTAD_", "PET_"};
    static const char *const names[] = {"RANK",
                                        "WORLD_SIZE",
                                        "LOCAL_RANK",
                                        "LOCAL_WORLD_SIZE",
                                        "GROUP_RANK",
                                        "MASTER_ADDR",
                                        "MASTER_PORT",
                                        "CUDA_VISIBLE_DEVICES",
                                        "CUDA_DEVICE_ORDER",
                                        "ROCR_VISIBLE_DEVICES",
                                        "HIP_VISIBLE_DEVICES",
                                        "GPU_DEVICE_ORDINAL",
                                        "PMIX_MCA_gds",
                                        "TORCHELASTIC_RUN_ID",
                                        "JAX_COORDINATOR_ADDRESS",
                                        "JAX_LOCAL_DEVICE_IDS",
                                        "OMPI_COMM_WORLD_RANK",
                                        "SLURM_PROCID",
                                        "SLURM_NODEID"};
    for (int i = 0; i < PT_COUNT(prefixes); i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
            return true;
    for (int i = 0; i < PT_COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

/* `cpus` is NULL where the entry may name none. */
static bool apply_entry(spank_t spank, char *entry, struct pt_cpuset *cpus)
{
    char *text = entry + 1, *equals;
    int64_t cpu;
    switch (entry[0]) {
    case PT_HANDOFF_SET:
        equals = strchr(text, '=');
        if (!equals)
            return false;
        *equals = '\0';
        return is_ours(text) && spank_setenv(spank, text, equals + 1, 1) == ESPANK_SUCCESS;
    case PT_HANDOFF_UNSET:
        return is_ours(text) && spank_unsetenv(spank, text) == ESPANK_SUCCESS;
    case PT_HANDOFF_CPU:
        if (!cpus || !pt_parse_integer(text, 0, PT_MAX_CPUS - 1, &cpu))
            return false;
        pt_cpuset_add(cpus, (int)cpu);
        return true;
    default:
        return false;
    }
}

/* Returns whether the reply is whole. */
static bool apply(spank_t spank, char *reply, size_t length, struct pt_cpuset *cpus)
{
    for (char *entry = reply, *next; entry < reply + length; entry = next) {
        next = entry + strlen(entry) + 1;
        if (entry[0] == PT_HANDOFF_END && !entry[1])
            return next == reply + length;
        if (!apply_entry(spank, entry, cpus))
            break;
    }
    return false;
}

static int apply_and_bind(spank_t spank, char *reply, size_t length, struct pt_error *error)
{
    struct pt_cpuset cpus = {0};
    if (!apply(spank, reply, length, &cpus))
        return pt_fail(error, "the task was not started, because the launcher's reply is cut short "
                              "or garbled; " PT_CHECK_LAUNCHER);
    return pt_set_affinity(&cpus, error);
}

/* Without pentad-apply.so the copy stays, and an srun inside the task passes it on to others. */
static size_t write_owner(spank_t spank, char owner[OWNER_SIZE])
{
    uint32_t job = 0, step = 0, task = 0;
    spank_get_item(spank, S_JOB_ID, &job);
    spank_get_item(spank, S_JOB_STEPID, &step);
    spank_get_item(spank, S_TASK_GLOBAL_ID, &task);
    return (size_t)snprintf(owner, OWNER_SIZE, "%u.%u.%u:", job, step, task);
}

static void encode(const char *reply, size_t length, char *text)
{
    for (const char *entry = reply, *next; entry < reply + length; entry = next) {
        next = entry + strlen(entry) + 1;
        for (const char *byte = entry; entry[0] != PT_HANDOFF_CPU && byte < next; byte++) {
            *text++ = digits[(unsigned char)*byte / 16];
            *text++ = digits[(unsigned char)*byte % 16];
        }
    }
    *text = '\0';
}

/* In place, as far as the text is well formed. Returns the reply's length. */
static size_t decode(char *text)
{
    size_t length = strspn(text, digits) / 2;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)((strchr(digits, text[2 * i]) - digits) * 16 +
                         (strchr(digits, text[2 * i + 1]) - digits));
    text[length] = '\0';
    return length;
}

int pt_reply_apply(spank_t spank, char *reply, size_t length, struct pt_error *error)
{
    char *copy = malloc(COPY_SIZE + 1);
    if (!copy)
        return pt_out_of_memory(error);
    encode(reply, length, copy + write_owner(spank, copy));
    int result = apply_and_bind(spank, reply, length, error);
    if (!result && spank_setenv(spank, COPY, copy, 1) != ESPANK_SUCCESS)
        result = pt_fail(error, "Slurm refuses to set " COPY
                                " for the task; rebuild pentad.so against this Slurm");
    free(copy);
    return result;
}

int pt_reply_apply_again(spank_t spank, struct pt_error *error)
{
    char owner[OWNER_SIZE], *copy = malloc(COPY_SIZE + 1);
    if (!copy)
        return pt_out_of_memory(error);
    size_t prefix = write_owner(spank, owner);
    bool ours = spank_getenv(spank, COPY, copy, COPY_SIZE + 1) == ESPANK_SUCCESS &&
                !strncmp(copy, owner, prefix);
    spank_unsetenv(spank, COPY);
    bool garbled = ours && !apply(spank, copy + prefix, decode(copy + prefix), NULL);
    free(copy);
    if (garbled)
        return pt_fail(error,
                       "the task was not started, because " COPY " is garbled; check that no "
                       "plugin between pentad.so and pentad-apply.so changes it");
    return 0;
}
