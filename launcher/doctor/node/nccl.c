/* Whether the dynamic linker finds NCCL, or AMD's RCCL, and which release. */
#include <dlfcn.h>
#include <string.h>

#include "launcher/doctor/checks.h"
#include "launcher/doctor/node/bus.h"

enum { OLDEST_CODE = 21800 }; /* 2.18, which configure demands for the cuda backend */

/* Until 2.8 the major number counted thousands. */
static struct pt_phrase format_version(int code)
{
    int major = code < 10000 ? 1000 : 10000;
    return pt_phrase("%d.%d.%d", code / major, code % major / 100, code % 100);
}

static void check_library(struct pt_exam *exam, const char *name, const char *file, int oldest)
{
    void *library = dlopen(file, RTLD_LAZY);
    void *address = library ? dlsym(library, "ncclGetVersion") : NULL;
    int (*get_version)(int *code), code;
    memcpy((void *)&get_version, (void *)&address, sizeof address);
    if (!address || get_version(&code)) {
        pt_exam_fact(exam, "nccl", "none");
        pt_exam_flag(exam, PT_DOUBTFUL,
                     PT_SAY("%s does not load: %s", name, address ? "no version" : dlerror()),
                     "install it, or put its folder in LD_LIBRARY_PATH; if all programs bring "
                     "their own, pass `--skip nccl`");
        return;
    }
    struct pt_phrase version = format_version(code);
    pt_exam_fact(exam, "nccl", "%s", version.text);
    if (code < oldest)
        pt_exam_flag(exam, PT_DOUBTFUL,
                     PT_SAY("%s %s is too old for pentad-train", name, version.text),
                     PT_SAY("install %s or later", format_version(oldest).text));
    pt_exam_pass(exam, "%s %s", name, version.text);
}

void pt_check_nccl(struct pt_exam *exam)
{
    const struct pt_bus *bus = pt_bus_read(exam);
    if (bus->gpu_counts[PT_NVIDIA])
        check_library(exam, "NCCL", "libnccl.so.2", OLDEST_CODE);
    else if (bus->gpu_counts[PT_AMD])
        check_library(exam, "RCCL", "librccl.so.1", 0);
    else
        pt_exam_skip(exam, "no GPU from NVIDIA or AMD");
}
