/*
 * Each record is a version byte and then the fields in the order below. Numbers are LEB128; strings
 * and CPU sets are a length and that many bytes.
 */
#include "topology/placement/host.h"

#include <limits.h>
#include <string.h>

#include "topology/input.h"
#include "topology/layout/spec.h"

enum { RECORD_VERSION = 4, MAX_NUMBER_SIZE = 10, CPUSET_BYTES = PT_MAX_CPUS / 8 };

/* No field grows by more than two bytes, and a core's number takes two. */
_Static_assert(2 * sizeof(struct pt_node) +
                       PT_MAX_GPUS * (sizeof(struct pt_gpu) + 2 * (size_t)MAX_NUMBER_SIZE) +
                       PT_MAX_NICS * sizeof(struct pt_nic) + 2 * (size_t)PT_MAX_CPUS <=
                   PT_HARDWARE_RECORD_SIZE,
               "the largest node must fit");
_Static_assert(2 * (sizeof(struct pt_host) + PT_LABEL_SIZE) <= PT_HOST_RECORD_SIZE,
               "the largest host must fit");

static void put_number(unsigned char **at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *(*at)++ = (unsigned char)(number | 0x80);
    *(*at)++ = (unsigned char)number;
}

static void put_bytes(unsigned char **at, const void *bytes, size_t length)
{
    put_number(at, length);
    memcpy(*at, bytes, length);
    *at += length;
}

static void put_string(unsigned char **at, const char *text)
{
    put_bytes(at, text, strlen(text));
}

static void put_cpuset(unsigned char **at, const struct pt_cpuset *set)
{
    unsigned char bytes[CPUSET_BYTES];
    size_t length = 0;
    for (size_t i = 0; i < CPUSET_BYTES; i++)
        if ((bytes[i] = (unsigned char)(set->words[i / 8] >> i % 8 * 8)))
            length = i + 1;
    put_bytes(at, bytes, length);
}

static void put_node(unsigned char **at, const struct pt_node *node)
{
    put_number(at, node->gpu_count);
    put_number(at, node->nic_count);
    put_number(at, node->cpu_count);
    put_number(at, node->switched);
    put_number(at, node->rack_nodes);
    for (int i = 0; i < node->gpu_count; i++) {
        const struct pt_gpu *gpu = &node->gpus[i];
        put_number(at, gpu->vendor);
        put_string(at, gpu->pci);
        put_string(at, gpu->model);
        put_number(at, gpu->memory_mib);
        put_number(at, gpu->gflops);
        put_number(at, gpu->domain + 1);
        put_number(at, gpu->peers);
        put_number(at, gpu->partitions);
        put_number(at, gpu->nics);
        put_cpuset(at, &gpu->cpus);
    }
    for (int i = 0; i < node->nic_count; i++) {
        put_string(at, node->nics[i].name);
        put_string(at, node->nics[i].pci);
        put_number(at, node->nics[i].kind);
        put_number(at, node->nics[i].port);
        put_number(at, node->nics[i].gbps);
    }
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        put_number(at, node->cores[cpu] + 1);
}

size_t pt_hardware_encode(const struct pt_node *node, unsigned char record[PT_HARDWARE_RECORD_SIZE])
{
    unsigned char *at = record;
    put_number(&at, RECORD_VERSION);
    put_node(&at, node);
    return at - record;
}

size_t pt_host_encode(const struct pt_host *host, unsigned char record[PT_HOST_RECORD_SIZE])
{
    unsigned char *at = record;
    put_number(&at, RECORD_VERSION);
    put_string(&at, host->node->clique);
    put_string(&at, host->name);
    put_number(&at, host->tasks);
    put_number(&at, host->gpus);
    put_number(&at, host->path.depth);
    for (int i = 0; i < host->path.depth; i++)
        put_string(&at, host->path.switches[i]);
    put_string(&at, host->path.block);
    return at - record;
}

/* Once damaged, it yields zeros, so that callers check only at the end. */
struct record_reader {
    const unsigned char *at, *end;
    bool damaged;
};

static uint64_t get_number(struct record_reader *reader, uint64_t limit)
{
    uint64_t number = 0;
    for (int shift = 0; !reader->damaged && shift < 64 && reader->at < reader->end; shift += 7) {
        unsigned char byte = *reader->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (number > limit)
            break;
        if (byte < 0x80)
            return number;
    }
    reader->damaged = true;
    return 0;
}

static int get_int(struct record_reader *reader, int limit)
{
    return (int)get_number(reader, limit);
}

static const unsigned char *get_bytes(struct record_reader *reader, size_t limit, size_t *length)
{
    *length = get_number(reader, limit);
    if (*length > (size_t)(reader->end - reader->at)) {
        reader->damaged = true;
        *length = 0;
    }
    reader->at += *length;
    return reader->at - *length;
}

static void get_string(struct record_reader *reader, char *text, size_t size)
{
    size_t length;
    const unsigned char *bytes = get_bytes(reader, size - 1, &length);
    pt_input_label(text, size, (const char *)bytes, length);
}

static void get_cpuset(struct record_reader *reader, struct pt_cpuset *set)
{
    size_t length;
    const unsigned char *bytes = get_bytes(reader, CPUSET_BYTES, &length);
    for (size_t i = 0; i < length; i++)
        set->words[i / 8] |= (uint64_t)bytes[i] << i % 8 * 8;
}

static int get_node(struct record_reader *reader, struct pt_node *node, struct pt_error *error)
{
    int gpus = get_int(reader, PT_MAX_GPUS);
    int nics = get_int(reader, PT_MAX_NICS);
    int cpus = get_int(reader, PT_MAX_CPUS);
    if (pt_node_allocate(node, gpus, nics, cpus, error))
        return -1;
    node->switched = get_int(reader, 1);
    node->rack_nodes = get_int(reader, PT_MAX_WORLD);
    for (struct pt_gpu *gpu = node->gpus; gpu < node->gpus + gpus; gpu++) {
        gpu->vendor = get_int(reader, PT_VENDOR_COUNT - 1);
        get_string(reader, gpu->pci, sizeof gpu->pci);
        get_string(reader, gpu->model, sizeof gpu->model);
        gpu->memory_mib = get_int(reader, INT_MAX);
        gpu->gflops = get_int(reader, INT_MAX);
        gpu->domain = get_int(reader, gpus) - 1;
        gpu->peers = get_number(reader, pt_first_bits(gpus));
        gpu->partitions = get_int(reader, PT_MAX_GPUS);
        gpu->nics = get_number(reader, pt_first_bits(nics));
        get_cpuset(reader, &gpu->cpus);
    }
    for (struct pt_nic *nic = node->nics; nic < node->nics + nics; nic++) {
        get_string(reader, nic->name, sizeof nic->name);
        get_string(reader, nic->pci, sizeof nic->pci);
        nic->kind = get_int(reader, PT_NIC_KIND_COUNT - 1);
        nic->port = get_int(reader, PT_PORT_DOWN);
        nic->gbps = get_int(reader, INT_MAX);
    }
    for (int cpu = 0; cpu < cpus; cpu++)
        node->cores[cpu] = get_int(reader, PT_MAX_CPUS) - 1;
    return 0;
}

static int start_reading(struct record_reader *reader, const void *record, size_t length,
                         struct pt_error *error)
{
    const unsigned char *start = length ? record : "";
    *reader = (struct record_reader){.at = start, .end = start + length};
    int version = get_int(reader, 0x7f);
    if (reader->damaged || version == RECORD_VERSION)
        return 0;
    return pt_fail(error,
                   "a node's record has version %d, and ours has %d; install the same pentad on "
                   "every node",
                   version, RECORD_VERSION);
}

static int finish_reading(const struct record_reader *reader, size_t length, struct pt_error *error)
{
    if (!reader->damaged && reader->at == reader->end)
        return 0;
    return pt_fail(error, "a node's record of %zu bytes is damaged; run the step again", length);
}

int pt_hardware_decode(const void *record, size_t length, struct pt_node *node,
                       struct pt_error *error)
{
    struct record_reader reader;
    if (start_reading(&reader, record, length, error) || get_node(&reader, node, error))
        return -1;
    if (!finish_reading(&reader, length, error))
        return 0;
    pt_node_free(node);
    return -1;
}

int pt_host_decode(const void *record, size_t length, struct pt_host *host, struct pt_node *node,
                   struct pt_error *error)
{
    struct record_reader reader;
    if (start_reading(&reader, record, length, error))
        return -1;
    *host = (struct pt_host){.node = node};
    get_string(&reader, node->clique, sizeof node->clique);
    get_string(&reader, host->name, sizeof host->name);
    host->tasks = get_int(&reader, PT_MAX_WORLD);
    host->gpus = get_number(&reader, pt_node_all_gpus(node));
    host->path.depth = get_int(&reader, PT_MAX_LEVELS);
    for (int i = 0; i < host->path.depth; i++)
        get_string(&reader, host->path.switches[i], PT_SWITCH_NAME_SIZE);
    get_string(&reader, host->path.block, sizeof host->path.block);
    reader.damaged |= host->tasks == 0;
    return finish_reading(&reader, length, error);
}

const char *pt_rack_name(const struct pt_host *host)
{
    if (!host->gpus)
        return "";
    return *host->node->clique || !host->node->rack_nodes ? host->node->clique : host->path.block;
}
