/* The cpu backend: fp32 on OpenBLAS, OpenMP and MPI, and the reference for every other one. */
#include "kernels/backend.h"

#include <cblas.h>
#include <inttypes.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/text.h"
#include "kernels/cpu/operations.h"

enum { MAX_THREADS = 1024, HUGE_PAGE = 2 << 20 };

static const char *const isa_names[PT_ISA_COUNT] = {"portable", "avx2", "avx512"};

static enum pt_isa widest_isa(void)
{
#ifdef HAVE_X86_TARGETS
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return __builtin_cpu_supports("avx512f") ? PT_AVX512 : PT_AVX2;
#endif
    return PT_PORTABLE;
}

/* PENTAD_CPU_ISA; else the widest that this processor has. */
static int choose_isa(enum pt_isa *isa, struct pt_error *error)
{
    const char *setting = getenv("PENTAD_CPU_ISA");
    *isa = widest_isa();
    if (!setting || !*setting)
        return 0;
    for (enum pt_isa named = PT_PORTABLE; named < PT_ISA_COUNT; named++) {
        if (strcasecmp(setting, isa_names[named]) != 0)
            continue;
        if (named > *isa)
            return pt_refuse(error,
                             "PENTAD_CPU_ISA is '%s', which this processor cannot run; set it to "
                             "%s, or unset it",
                             setting, isa_names[*isa]);
        *isa = named;
        return 0;
    }
    return pt_refuse(
        error, "PENTAD_CPU_ISA is '%s'; set it to portable, avx2 or avx512, or unset it", setting);
}

/*
 * The CPUs that the node's ranks have between them. Binding narrows a rank's mask but not its
 * cpuset, and the kernel cuts a request for every CPU down to the cpuset.
 */
static int cpus_of_node(int fallback)
{
    cpu_set_t own, all;
    memset(&all, 0xff, sizeof all);
    if (sched_getaffinity(0, sizeof own, &own) || sched_setaffinity(0, sizeof all, &all))
        return fallback;
    int count = sched_getaffinity(0, sizeof all, &all) ? fallback : CPU_COUNT(&all);
    sched_setaffinity(0, sizeof own, &own);
    return count;
}

/* Read here, because OpenBLAS overwrites the OpenMP runtime's copy of this setting. */
static int parse_threads(const char *setting, int *threads, struct pt_error *error)
{
    char outermost[32];
    int64_t value;
    snprintf(outermost, sizeof outermost, "%.*s", (int)strcspn(setting, ","), setting);
    if (!pt_parse_integer(outermost, 1, MAX_THREADS, &value))
        return pt_refuse(error, "OMP_NUM_THREADS is '%s'; set it to 1 to %d, or unset it", setting,
                         MAX_THREADS);
    *threads = (int)value;
    return 0;
}

/* OMP_NUM_THREADS; else the CPUs that this rank is bound to, up to its share of the node's. */
static int count_threads(int local_size, int *threads, struct pt_error *error)
{
    const char *setting = getenv("OMP_NUM_THREADS");
    if (setting && *setting)
        return parse_threads(setting, threads, error);
    int own = omp_get_num_procs();
    int share = local_size > 1 ? cpus_of_node(own) / local_size : own;
    *threads = (int)pt_max(1, pt_min(own, share));
    return 0;
}

static int open_device(const struct pt_device_options *options, struct pt_device **device,
                       struct pt_error *error)
{
    int threads;
    enum pt_isa isa;
    if (count_threads(options->local_size, &threads, error) || choose_isa(&isa, error))
        return -1;
    *device = calloc(1, sizeof **device);
    if (!*device)
        return pt_out_of_memory(error);
    (*device)->threads = threads;
    (*device)->isa = isa;
    /* Our threads each call BLAS on a block of their own, so no build of it adds a second pool. */
    openblas_set_num_threads(1);
    return 0;
}

static void close_device(struct pt_device *device)
{
    free(device);
}

/* Unlike the count of free pages, MemAvailable includes the page cache that can be dropped. */
static int64_t available_bytes(void)
{
    static const char label[] = "MemAvailable:";
    int64_t bytes = (int64_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    FILE *file = fopen("/proc/meminfo", "re");
    if (!file)
        return bytes;
    char line[128];
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, label, strlen(label)))
            bytes = strtoll(line + strlen(label), NULL, 10) * 1024;
    fclose(file);
    return bytes;
}

static void describe(struct pt_device *device, struct pt_device_info *info)
{
    snprintf(info->name, sizeof info->name, "CPU, %d thread%s, %s, OpenBLAS for %s",
             device->threads, device->threads == 1 ? "" : "s", isa_names[device->isa],
             openblas_get_corename());
    info->free_bytes = available_bytes();
    info->recipes = PT_ALL_RECIPES;
}

/* Huge pages spare a matmul its TLB misses, and the first step most of its page faults. */
static int allocate(struct pt_device *device, int64_t bytes, void **data, struct pt_error *error)
{
    (void)device;
    bool huge = bytes >= HUGE_PAGE;
    if (posix_memalign(data, huge ? HUGE_PAGE : 256, (size_t)pt_max(bytes, 1)))
        return pt_fail(error,
                       "cannot allocate %" PRId64 " MiB of host memory; ask for more with --mem, "
                       "or spread the model over more nodes",
                       bytes >> 20);
    if (huge) /* only advice: a kernel that has none refuses, and the memory is as good */
        madvise(*data, (size_t)(bytes - bytes % HUGE_PAGE), MADV_HUGEPAGE);
    return 0;
}

static void release(struct pt_device *device, void *data)
{
    (void)device;
    free(data);
}

static void upload(struct pt_device *device, struct pt_tensor to, const void *host)
{
    if (!pt_cpu_failed(device) && pt_tensor_count(to) > 0)
        memcpy(to.data, host, (size_t)pt_tensor_bytes(to));
}

static void download(struct pt_device *device, void *host, struct pt_tensor from)
{
    if (!pt_cpu_failed(device) && pt_tensor_count(from) > 0)
        memcpy(host, from.data, (size_t)pt_tensor_bytes(from));
}

static const struct pt_device_api device_api = {
    .open = open_device,
    .close = close_device,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .synchronize = pt_cpu_status,
};

#define ENTRY(name, ...) pt_cpu_##name,
static const struct pt_compute_api compute_api = {PT_OPERATIONS(ENTRY, ENTRY)};

const struct pt_backend pentad_backend = {
    .version = PT_BACKEND_VERSION,
    .operations = PT_BACKEND_OPERATIONS,
    .compute_type = PT_FP32,
    .alignment = 1,
    .largest_head = 512,
    .device = &device_api,
    .compute = &compute_api,
#ifdef HAVE_MPI
    .collective = &pt_cpu_collective_api,
#endif
};
