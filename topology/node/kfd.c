/* Lists AMD GPUs as ROCm does: the driver's nodes in turn, less those that cannot be opened. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "topology/node/usable.h"

enum property { SIMD_COUNT, DOMAIN, LOCATION, RENDER_MINOR, UNIQUE_ID, PROPERTY_COUNT };

/* The file has a line "NAME NUMBER" for each. Under a device cgroup, reading it fails. */
static void read_properties(const char *directory, uint64_t values[PROPERTY_COUNT])
{
    static const char *const names[PROPERTY_COUNT] = {"simd_count ", "domain ", "location_id ",
                                                      "drm_render_minor ", "unique_id "};
    char path[PATH_MAX + 16], line[128];
    snprintf(path, sizeof path, "%s/properties", directory);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file))
        for (int i = 0; i < PT_COUNT(names); i++)
            if (!strncmp(line, names[i], strlen(names[i])))
                values[i] = strtoull(line + strlen(names[i]), NULL, 10);
    fclose(file);
}

static bool can_open(const char *root, uint64_t render_minor)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/dev/dri/renderD%" PRIu64, root, render_minor);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd >= 0 && !close(fd);
}

void pt_kfd_usable(const char *root, struct pt_usable *usable)
{
    for (int node = 0; usable->count < PT_MAX_GPUS; node++) {
        char directory[PATH_MAX];
        uint64_t values[PROPERTY_COUNT] = {0};
        snprintf(directory, sizeof directory, "%s/sys/class/kfd/kfd/topology/nodes/%d", root, node);
        if (access(directory, F_OK))
            return;
        read_properties(directory, values);
        if (!values[SIMD_COUNT] || !can_open(root, values[RENDER_MINOR]))
            continue;

        /* The location is bus, device and function, and a partition's number is in the last. */
        struct pt_usable_gpu *gpu = &usable->gpus[usable->count++];
        snprintf(gpu->pci, sizeof gpu->pci, "%04x:%02x:%02x.0", (unsigned)values[DOMAIN],
                 (unsigned)(values[LOCATION] >> 8 & 0xff),
                 (unsigned)(values[LOCATION] >> 3 & 0x1f));
        snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016" PRIx64, values[UNIQUE_ID]);
        usable->vendor = PT_AMD;
    }
}
