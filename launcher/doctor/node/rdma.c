/* The checks `rdma-port`, `rdma-rate`, `gpudirect` and `memlock`. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "launcher/doctor/check.h"
#include "launcher/doctor/node/bus.h"
#include "topology/input.h"
#include "topology/node/node.h"

/*
 * The state and rate of RDMA ports. Nothing in sysfs says which ports have a cable, or what rate
 * was bought, so each is held against its like: the same port of the same model of board.
 */

enum { DOWN = 1, INIT = 2, ARMED = 3, ACTIVE = 4 }; /* the kernel's enum ib_port_state */
enum { NO_LID = 0xffff };

struct port {
    const struct pt_bus_device *nic;
    int number;
    long state;
    bool has_lid;      /* from a subnet manager; a port keeps it when its link fails */
    char layer[16];    /* "InfiniBand", "Ethernet", ... */
    char physical[32]; /* "Polling", "Disabled", ... */
    double gbps;       /* 0 if unknown, or unless it is active */
};

/* One HCA may have hundreds. */
struct ports {
    int count, active;
    struct port *list;
};

#define PORT_NAME(port) PT_SAY("port %d of %s", (port)->number, PT_DEVICE_NAME((port)->nic))

/* The files read "4: ACTIVE", "5: LinkUp" and "400 Gb/sec (4X NDR)". */
static void read_verbs_port(const char *directory, struct port *port)
{
    struct pt_phrase physical = pt_check_read(directory, "phys_state");
    long lid = strtol(pt_check_read(directory, "lid").text, NULL, 16);
    port->has_lid = lid > 0 && lid != NO_LID;
    port->number = (int)strtol(basename(directory), NULL, 10);
    port->state = strtol(pt_check_read(directory, "state").text, NULL, 10);
    port->gbps = strtod(pt_check_read(directory, "rate").text, NULL);
    pt_input_copy(port->layer, sizeof port->layer, pt_check_read(directory, "link_layer").text);
    pt_input_copy(port->physical, sizeof port->physical,
                  physical.text + strspn(physical.text, "0123456789: "));
}

/* It has no verbs device, so its network interface tells, in Mbit/s. */
static void read_slingshot_port(const char *directory, struct port *port)
{
    pt_input_copy(port->physical, sizeof port->physical,
                  pt_check_read(directory, "operstate").text);
    port->number = 1;
    port->state = strcmp(port->physical, "up") ? DOWN : ACTIVE;
    port->gbps = strtod(pt_check_read(directory, "speed").text, NULL) / 1000;
}

static struct port *add_port(struct ports *ports, const struct pt_bus_device *nic)
{
    struct port *list = reallocarray(ports->list, (size_t)ports->count + 1, sizeof *list);
    if (!list)
        _exit(PT_FAILED);
    ports->list = list;
    list[ports->count] = (struct port){.nic = nic};
    return &list[ports->count++];
}

static void add_ports(const struct pt_bus_device *nic, struct ports *ports)
{
    bool slingshot = nic->kind == PT_NIC_SLINGSHOT;
    glob_t found = pt_check_list(nic->path, slingshot ? "net/*" : "infiniband/*/ports/*");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        /* A ConnectX-8 shows its planes again, as a device that only management tools use. */
        if (strstr(found.gl_pathv[i] + strlen(nic->path), "/infiniband/smi"))
            continue;
        struct port *port = add_port(ports, nic);
        (slingshot ? read_slingshot_port : read_verbs_port)(found.gl_pathv[i], port);
        if (port->state < ACTIVE || !(port->gbps > 0))
            port->gbps = 0;
        ports->active += port->state >= ACTIVE;
    }
    globfree(&found);
}

static void read_ports(const struct pt_bus *bus, struct ports *ports)
{
    *ports = (struct ports){0};
    for (int i = 0; i < bus->count; i++)
        if (!bus->devices[i].is_gpu)
            add_ports(&bus->devices[i], ports);
}

/* An HCA's second port is often its second PCI function, and often has no cable. */
static bool are_alike(const struct port *a, const struct port *b)
{
    return pt_bus_alike(a->nic, b->nic) && a->number == b->number && !strcmp(a->layer, b->layer) &&
           !strcmp(strchr(a->nic->pci.address, '.'), strchr(b->nic->pci.address, '.'));
}

/* The fastest active port that is like this one, which may be itself; or NULL. */
static const struct port *best_like(const struct ports *ports, const struct port *port)
{
    const struct port *best = NULL;
    for (const struct port *other = ports->list; other < ports->list + ports->count; other++)
        if (other->state >= ACTIVE && are_alike(port, other) && (!best || other->gbps > best->gbps))
            best = other;
    return best;
}

/* A site may cable only half of its HCAs, so one active like is too little to go by. */
static bool should_be_active(const struct ports *ports, const struct port *port)
{
    int lead = 0;
    for (int i = 0; i < ports->count; i++)
        if (are_alike(port, &ports->list[i]))
            lead += ports->list[i].state >= ACTIVE ? 1 : -1;
    /* Slingshot has no LIDs, and comes in machines that are wired in full. */
    return lead > 0 || port->has_lid || port->nic->kind == PT_NIC_SLINGSHOT;
}

static void check_inactive(struct pt_check *check, const struct ports *ports,
                           const struct port *port)
{
    const struct port *like = best_like(ports, port);
    struct pt_phrase fix =
        pt_phrase("check the cable and the switch's port; if it is meant to be down, pass "
                  "`--unused %s`",
                  port->nic->pci.address);
    if (port->state == INIT || port->state == ARMED)
        pt_check_flag(
            check, PT_FAULTY,
            PT_SAY("%s has a link, but no subnet manager has made it active", PORT_NAME(port)),
            "check that a subnet manager runs on this fabric, with `sminfo`");
    else if (like)
        pt_check_flag(check, should_be_active(ports, port) ? PT_FAULTY : PT_DOUBTFUL,
                      PT_SAY("%s is down (%s), and its like, %s, is active", PORT_NAME(port),
                             port->physical, PT_DEVICE_NAME(like->nic)),
                      fix.text);
    else if (!ports->active)
        pt_check_flag(
            check, strcmp(port->layer, "Ethernet") ? PT_FAULTY : PT_DOUBTFUL,
            PT_SAY("%s is down (%s), and no RDMA port is active", PORT_NAME(port), port->physical),
            fix.text);
    else if (port->has_lid)
        pt_check_flag(
            check, PT_DOUBTFUL,
            PT_SAY("%s is down (%s), and once had a link", PORT_NAME(port), port->physical),
            fix.text);
    else
        pt_check_skip(check, "%s is down, as all its like are; it is taken to have no cable",
                      PORT_NAME(port));
}

static void check_has_port(struct pt_check *check, const struct ports *ports,
                           const struct pt_bus_device *nic)
{
    for (int i = 0; i < ports->count; i++)
        if (ports->list[i].nic == nic)
            return;
    pt_check_flag(check, PT_FAULTY,
                  PT_SAY("the %s %s shows no port, and has %s%s", pt_nic_kind_name(nic->kind),
                         PT_DEVICE_NAME(nic), *nic->driver ? "the driver " : "no driver",
                         nic->driver),
                  "load its RDMA driver, such as mlx5_ib; `dmesg` says why one refuses an HCA");
}

void pt_check_rdma_ports(struct pt_check *check)
{
    const struct pt_bus *bus = pt_bus_read(check);
    struct ports ports;
    read_ports(bus, &ports);
    for (int i = 0; i < bus->count; i++)
        if (!bus->devices[i].is_gpu)
            check_has_port(check, &ports, &bus->devices[i]);
    for (int i = 0; i < ports.count; i++) {
        const struct port *port = &ports.list[i];
        /* By position, since the same HCA has other names on other nodes. */
        pt_check_fact(check, PT_SAY("port %s/%d", port->nic->pci.address, port->number), "%s",
                      port->gbps > 0          ? PT_SAY("%g Gb/s", port->gbps)
                      : port->state >= ACTIVE ? "active"
                                              : "down");
        if (port->state < ACTIVE)
            check_inactive(check, &ports, port);
    }
    if (bus->nic_count)
        pt_check_pass(check, "%d %s active", ports.active,
                      ports.active == 1 ? "port is" : "ports are");
    else
        pt_check_skip(check, "no RDMA NIC");
    free(ports.list);
}

void pt_check_rdma_rates(struct pt_check *check)
{
    struct ports ports;
    char rates[256] = "";
    read_ports(pt_bus_read(check), &ports);
    for (int i = 0; i < ports.count; i++) {
        const struct port *port = &ports.list[i];
        const struct port *like = best_like(&ports, port);
        if (!like || !(port->gbps > 0))
            continue;
        if (port->gbps < like->gbps)
            pt_check_flag(check, PT_DOUBTFUL,
                          PT_SAY("%s runs at %g Gb/s, and its like, %s, at %g", PORT_NAME(port),
                                 port->gbps, PT_DEVICE_NAME(like->nic), like->gbps),
                          "reseat or replace the cable, and check the speed that the switch's port "
                          "allows");
        if (!strstr(rates, PT_SAY(" %g Gb/s", port->gbps)))
            pt_append(rates, sizeof rates, "%s %g Gb/s", *rates ? " or" : "", port->gbps);
    }
    if (*rates)
        pt_check_pass(check, "each port is as fast as its like:%s", rates);
    else
        pt_check_skip(check, "no active RDMA port");
    free(ports.list);
}

/* Whether the kernel has a way for a NIC to reach a GPU's memory. No transfer is tried. */

#define FIRST_DMA_BUF_KERNEL "5.12"

/* The files by which NCCL and RCCL tell. */
static const struct {
    enum pt_vendor vendor;
    const char *name, *file;
} peer_modules[] = {
    {PT_NVIDIA, "nvidia_peermem", "sys/module/nvidia_peermem/version"},
    {PT_NVIDIA, "nv_peer_mem", "sys/kernel/mm/memory_peers/nv_mem/version"},
    {PT_NVIDIA, "nv_peer_mem", "sys/kernel/mm/memory_peers/nv_mem_nc/version"},
    {PT_AMD, "amdkfd", "sys/kernel/mm/memory_peers/amdkfd/version"},
    {PT_AMD, "amdkfd", "sys/kernel/memory_peers/amdkfd/version"},
    {PT_AMD, "amdkfd", "sys/memory_peers/amdkfd/version"},
};

static const char *find_peer_module(const char *root, const struct pt_bus *bus)
{
    for (int i = 0; i < PT_COUNT(peer_modules); i++)
        if (bus->gpu_counts[peer_modules[i].vendor] &&
            pt_path_exists(PT_SAY("%s/%s", root, peer_modules[i].file)))
            return peer_modules[i].name;
    return NULL;
}

/* The drivers of EFA, Slingshot and Omni-Path have ways of their own. */
static bool has_verbs_nic(const struct pt_bus *bus)
{
    for (const struct pt_bus_device *nic = bus->devices; nic < bus->devices + bus->count; nic++)
        if (!nic->is_gpu && (nic->kind == PT_NIC_INFINIBAND || nic->kind == PT_NIC_ROCE))
            return true;
    return false;
}

static void check_dma_buf(struct pt_check *check)
{
    struct pt_phrase kernel = pt_check_read(check->root, "proc/sys/kernel/osrelease");
    struct pt_phrase driver = pt_check_read(check->root, "proc/driver/nvidia/version");
    const char *missing = NULL;
    if (!strstr(driver.text, "Open Kernel Module"))
        missing = "NVIDIA's open kernel module";
    else if (strverscmp(kernel.text, FIRST_DMA_BUF_KERNEL) < 0)
        missing = "Linux " FIRST_DMA_BUF_KERNEL " or a backport";
    pt_check_fact(check, "gpudirect", "%s", missing ? "none" : "dma-buf");
    if (missing)
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("nvidia_peermem is not loaded, and dma-buf needs %s; without either, "
                             "traffic between nodes goes through host memory",
                             missing),
                      "run `modprobe nvidia_peermem`, and add it to /etc/modules-load.d");
    pt_check_pass(check, "the kernel and NVIDIA's open module offer dma-buf");
}

void pt_check_gpudirect(struct pt_check *check)
{
    const struct pt_bus *bus = pt_bus_read(check);
    const char *module = find_peer_module(check->root, bus);
    if (!bus->nic_count || bus->nic_count == bus->count) {
        pt_check_skip(check, "no %s", bus->nic_count ? "GPU" : "RDMA NIC");
    } else if (!has_verbs_nic(bus)) {
        pt_check_skip(check, "it can be told only for InfiniBand and RoCE");
    } else if (module) {
        pt_check_fact(check, "gpudirect", "%s", module);
        pt_check_pass(check, "%s is loaded", module);
    } else if (bus->gpu_counts[PT_NVIDIA]) {
        check_dma_buf(check);
    } else {
        pt_check_skip(check,
                      "no peer-memory module is loaded, and sysfs does not tell whether these "
                      "GPUs offer dma-buf");
    }
}

/*
 * How much memory tasks may lock, as RDMA does with every buffer. A task gets the soft limit of
 * the shell that submitted it, unless slurm.conf says otherwise, and at most slurmd's hard limit.
 */

#define UNLIMITED UINT64_MAX

struct limit {
    bool known;
    uint64_t soft, hard; /* bytes */
};

static uint64_t next_figure(const char **text)
{
    const char *word = *text + strspn(*text, " ");
    *text = word + strcspn(word, " ");
    return *word == 'u' ? UNLIMITED : strtoull(word, NULL, 10);
}

static struct limit read_limit(const char *process)
{
    static const char label[] = "Max locked memory";
    struct pt_phrase limits = pt_check_read(process, "limits");
    const char *row = strstr(limits.text, label);
    struct limit limit = {.known = row != NULL};
    if (row) {
        row += strlen(label);
        limit.soft = next_figure(&row);
        limit.hard = next_figure(&row);
    }
    return limit;
}

/* Any user can give a process that name, and must not be able to drain the node with it. */
static bool is_slurmd(const char *process)
{
    if (strcmp(pt_check_read(process, "comm").text, "slurmd") != 0)
        return false;
    struct pt_phrase status = pt_check_read(process, "status");
    return strstr(status.text, "\nUid:\t0\t") ||
           strstr(status.text, PT_SAY("\nUid:\t%u\t", getuid()));
}

static struct limit read_slurmd_limit(const char *root)
{
    struct limit limit = {0};
    glob_t processes = pt_check_list(root, "proc/[1-9]*");
    for (size_t i = 0; i < processes.gl_pathc && !limit.known; i++)
        if (is_slurmd(processes.gl_pathv[i]))
            limit = read_limit(processes.gl_pathv[i]);
    globfree(&processes);
    return limit;
}

static struct pt_phrase amount(uint64_t bytes)
{
    return bytes == UNLIMITED ? pt_phrase("unlimited")
                              : pt_phrase("%llu KiB", (unsigned long long)bytes / 1024);
}

void pt_check_memlock(struct pt_check *check)
{
    if (!pt_bus_read(check)->nic_count) {
        pt_check_skip(check, "no RDMA NIC");
        return;
    }
    struct limit own = read_limit(PT_SAY("%s/proc/self", check->root));
    struct limit slurmd = read_slurmd_limit(check->root);
    if (slurmd.known)
        pt_check_fact(check, "slurmd-memlock", "%s", amount(slurmd.hard).text);
    if (own.known)
        pt_check_fact(check, "memlock", "%s", amount(own.soft).text);

    if (slurmd.known && slurmd.hard < PT_ENOUGH_MEMLOCK)
        pt_check_flag(check, PT_FAULTY,
                      PT_SAY("slurmd lets tasks lock only %s of memory, too little for RDMA",
                             amount(slurmd.hard).text),
                      "set LimitMEMLOCK=infinity in slurmd.service, and restart it");
    else if (own.known && own.soft < PT_ENOUGH_MEMLOCK)
        pt_check_flag(
            check, PT_DOUBTFUL,
            PT_SAY("this process may lock only %s of memory, too little for RDMA",
                   amount(own.soft).text),
            "make memlock unlimited in /etc/security/limits.conf where jobs are submitted, "
            "or set PropagateResourceLimitsExcept=MEMLOCK in slurm.conf");
    else if (own.known)
        pt_check_pass(check, "%s for this process; %s", amount(own.soft).text,
                      slurmd.known ? PT_SAY("%s for slurmd", amount(slurmd.hard).text)
                                   : "no slurmd is in sight");
    else
        pt_check_skip(check, "/proc/self/limits cannot be read");
}
