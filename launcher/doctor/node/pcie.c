/* The checks `pcie` and `acs`. */
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/doctor/check.h"
#include "launcher/doctor/node/bus.h"

/*
 * The PCIe links between each GPU or NIC and its CPU. In sysfs a device lies inside a port, and
 * the two are the ends of one link. If that port belongs to a switch, it lies inside the switch's
 * upstream port, with no link between them; and so on up to the root port.
 */

enum { MAX_LINKS = 8, MAX_WIDTH = 32 };

#define LOWEST_SPEED 2.5 /* GT/s */

/* A figure that is unknown is 0. */
struct pcie_link {
    char lower[PT_PCI_SIZE], upper[PT_PCI_SIZE];
    int width, best_width;    /* lanes; the best is what both ends can do */
    double speed, best_speed; /* GT/s */
    bool emulated; /* the upper end is a hypervisor's, and says nothing of the real slot */
};

/* From the device upwards. */
struct route {
    int count;
    struct pcie_link links[MAX_LINKS];
};

/* Virtual functions and hypervisors give 0, 63 or 255. */
static int read_width(const char *path, const char *name)
{
    long width = strtol(pt_check_read(path, name).text, NULL, 10);
    return width > 0 && width <= MAX_WIDTH ? (int)width : 0;
}

/* "16.0 GT/s PCIe", or "Unknown". */
static double read_speed(const char *path, const char *name)
{
    return strtod(pt_check_read(path, name).text, NULL);
}

static bool is_emulated(const char *port)
{
    /* QEMU's own ports and its switch's, and those of VMware, Google and Amazon. */
    static const unsigned vendors[] = {0x1b36, 0x104c, 0x15ad, 0x1ae0, 0x1d0f};
    unsigned vendor = pt_bus_number(port, "vendor");
    for (int i = 0; i < PT_COUNT(vendors); i++)
        if (vendor == vendors[i])
            return true;
    return false;
}

/* Reads the link above `path`, and leaves that at the port on its other end. */
static bool read_link(char *path, struct pcie_link *link)
{
    struct pt_pci_device end;
    if (!pt_pci_locate(basename(path), &end))
        return false;
    memcpy(link->lower, end.address, PT_PCI_SIZE);
    link->width = read_width(path, "current_link_width");
    link->best_width = read_width(path, "max_link_width");
    link->speed = read_speed(path, "current_link_speed");
    link->best_speed = read_speed(path, "max_link_speed");
    if (!pt_bus_climb(path) || !pt_pci_locate(basename(path), &end))
        return false;
    memcpy(link->upper, end.address, PT_PCI_SIZE);
    link->emulated = is_emulated(path);
    link->best_width = (int)pt_min(link->best_width, read_width(path, "max_link_width"));
    double port_speed = read_speed(path, "max_link_speed");
    if (port_speed < link->best_speed)
        link->best_speed = port_speed;
    return link->width && link->best_width;
}

/* A sleeping device's link is down, and reading its registers could wake it. */
static void read_route(const struct pt_bus_device *device, struct route *route)
{
    char path[PATH_MAX];
    memcpy(path, device->path, sizeof path);
    if (!strcmp(pt_check_read(path, "power/runtime_status").text, "suspended"))
        return;
    while (route->count < MAX_LINKS && read_link(path, &route->links[route->count])) {
        route->count++;
        if (!pt_bus_climb(path))
            break;
    }
}

struct tree {
    struct pt_check *check;
    const struct pt_bus *bus;
    struct route routes[PT_MAX_GPUS + PT_MAX_NICS]; /* of the bus's devices */
};

/* Devices share a switch's link, and functions a device's. The first that can check it does. */
static bool is_checked_earlier(const struct tree *tree, int device, const struct pcie_link *link,
                               bool by_nic)
{
    for (int other = 0; other < device; other++)
        for (int i = 0; i < tree->routes[other].count; i++)
            if (!strcmp(tree->routes[other].links[i].upper, link->upper) &&
                !(by_nic && tree->bus->devices[other].is_gpu))
                return true;
    return false;
}

/* Without one, the board may just wire fewer lanes than the two ends have. */
static bool has_wider_like(const struct tree *tree, int device, int level)
{
    const struct pt_bus_device *devices = tree->bus->devices;
    for (int other = 0; other < tree->bus->count; other++)
        if (pt_bus_alike(&devices[other], &devices[device]) && level < tree->routes[other].count &&
            tree->routes[other].links[level].width > tree->routes[device].links[level].width)
            return true;
    return false;
}

static void check_link(const struct tree *tree, int index, int level)
{
    const struct pt_bus_device *device = &tree->bus->devices[index];
    const struct pcie_link *link = &tree->routes[index].links[level];
    struct pt_phrase subject =
        level ? pt_phrase("the link of bridge %s, above %s,", link->lower, PT_DEVICE_NAME(device))
              : pt_phrase("the link of %s", PT_DEVICE_NAME(device));
    /* Some GPUs give up lanes as well as speed while they are idle. */
    bool may_be_idle = device->is_gpu && link->speed == LOWEST_SPEED;
    bool certain = !may_be_idle && !link->emulated && has_wider_like(tree, index, level);
    if (link->width < link->best_width && !is_checked_earlier(tree, index, link, false))
        pt_check_flag(tree->check, certain ? PT_FAULTY : PT_DOUBTFUL,
                      PT_SAY("%s is x%d, and both its ends can do x%d", subject.text, link->width,
                             link->best_width),
                      "drain the node, then power it off and on; if it stays narrow, reseat the "
                      "device, riser or cable");
    /* An idle GPU lowers the speed of its link, and of the bridges on its own board. */
    if (!device->is_gpu && link->speed > 0 && link->speed < link->best_speed &&
        !is_checked_earlier(tree, index, link, true))
        pt_check_flag(tree->check, PT_DOUBTFUL,
                      PT_SAY("%s runs at %g GT/s, and both its ends can do %g", subject.text,
                             link->speed, link->best_speed),
                      "drain the node, then check the slot's speed in the firmware's settings, and "
                      "reseat the NIC");
}

void pt_check_pcie(struct pt_check *check)
{
    static struct tree tree;
    tree.check = check;
    tree.bus = pt_bus_read(check);
    for (int i = 0; i < tree.bus->count; i++)
        read_route(&tree.bus->devices[i], &tree.routes[i]);

    int known = 0;
    for (int i = 0; i < tree.bus->count; i++) {
        int64_t narrowest = MAX_WIDTH;
        for (int level = 0; level < tree.routes[i].count; level++) {
            check_link(&tree, i, level);
            narrowest = pt_min(narrowest, tree.routes[i].links[level].width);
        }
        if (tree.routes[i].count)
            pt_check_fact(check, PT_SAY("pcie %s", tree.bus->devices[i].pci.address), "x%d",
                          (int)narrowest);
        known += tree.routes[i].count > 0;
    }
    if (known)
        pt_check_pass(check, "the links of %d device%s are as wide as their ends allow", known,
                      known == 1 ? "" : "s");
    else
        pt_check_skip(check, "%s",
                      tree.bus->count ? "sysfs shows no links, as in a virtual machine"
                                      : "no GPU or RDMA NIC");
}

/*
 * Whether Access Control Services send traffic between the devices on one PCIe switch round by the
 * CPU. The setting is in a port's extended configuration space, which only root can read.
 */

enum acs_setting { UNREADABLE, DIRECT, REDIRECTED };

static enum acs_setting read_setting(const char *port)
{
    uint32_t space[PCI_CFG_SPACE_EXP_SIZE / 4];
    int file = open(PT_SAY("%s/config", port), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return UNREADABLE;
    ssize_t length = read(file, space, sizeof space);
    close(file);
    if (length != sizeof space)
        return UNREADABLE;

    /* The capabilities form a list, in which a broken device may have a loop. */
    uint32_t at = PCI_CFG_SPACE_SIZE;
    for (int hops = 0; hops < 1024 && at >= PCI_CFG_SPACE_SIZE && at < sizeof space - 4; hops++) {
        uint32_t header = space[at / 4], control = space[at / 4 + 1] >> 16;
        if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
            return control & (PCI_ACS_RR | PCI_ACS_CR) ? REDIRECTED : DIRECT;
        at = PCI_EXT_CAP_NEXT(header);
    }
    return DIRECT;
}

static bool is_below(const struct pt_bus_device *device, const char *bridge)
{
    size_t length = strlen(bridge);
    return !strncmp(device->path, bridge, length) && device->path[length] == '/';
}

/* Whether the port leads to `device` from a switch where it meets a GPU, or a GPU meets a NIC. */
static bool carries_peer_traffic(const struct pt_bus *bus, const struct pt_bus_device *device,
                                 const char *port, const char *upstream)
{
    for (const struct pt_bus_device *peer = bus->devices; peer < bus->devices + bus->count; peer++)
        if ((device->is_gpu || peer->is_gpu) && is_below(peer, upstream) && !is_below(peer, port))
            return true;
    return false;
}

struct counts {
    int of[REDIRECTED + 1];
    char seen[8192], first_redirected[PT_PCI_SIZE]; /* addresses */
};

static void visit_ports(const struct pt_bus *bus, const struct pt_bus_device *device,
                        struct counts *counts)
{
    char upstream[PATH_MAX], port[PATH_MAX];
    memcpy(upstream, device->path, sizeof upstream);
    while (pt_bus_climb(upstream)) {
        memcpy(port, upstream, sizeof port);
        if (!pt_bus_climb(upstream))
            return;
        if (!carries_peer_traffic(bus, device, port, upstream) ||
            strstr(counts->seen, basename(port)))
            continue;
        enum acs_setting setting = read_setting(port);
        pt_append(counts->seen, sizeof counts->seen, " %s", basename(port));
        if (setting == REDIRECTED && !counts->of[setting])
            pt_append(counts->first_redirected, PT_PCI_SIZE, "%s", basename(port));
        counts->of[setting]++;
    }
}

/* Whether translation hurts depends on the platform, so it is only there to be compared. */
static void record_iommu(struct pt_check *check, const struct pt_bus *bus)
{
    for (const struct pt_bus_device *gpu = bus->devices; gpu < bus->devices + bus->count; gpu++) {
        if (!gpu->is_gpu)
            continue;
        struct pt_phrase type = pt_check_read(gpu->path, "iommu_group/type");
        pt_check_fact(check, "iommu", "%s", *type.text ? type.text : "none");
        return;
    }
}

void pt_check_acs(struct pt_check *check)
{
    const struct pt_bus *bus = pt_bus_read(check);
    struct counts counts = {0};
    for (int i = 0; i < bus->count; i++)
        visit_ports(bus, &bus->devices[i], &counts);
    record_iommu(check, bus);

    int redirected = counts.of[REDIRECTED], direct = counts.of[DIRECT];
    if (redirected)
        pt_check_flag(
            check, PT_DOUBTFUL,
            PT_SAY("ACS sends the GPUs' traffic round by the CPU at %d of %d switch ports, "
                   "first at %s",
                   redirected, redirected + direct, counts.first_redirected),
            PT_SAY("unless virtual machines or the vendor's guide need it, turn ACS off in the "
                   "firmware, or for each port as in `setpci -s %s ECAP_ACS+0x6.w=0`",
                   counts.first_redirected));
    else if (counts.of[UNREADABLE])
        pt_check_skip(check, "only root can read the switches' settings");
    else if (direct)
        pt_check_pass(check, "none of %d switch ports redirects the GPUs' traffic", direct);
    else
        pt_check_skip(check, "no GPU shares a PCIe switch");
}
