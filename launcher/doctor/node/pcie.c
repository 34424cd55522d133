/*
 * The PCIe links between each GPU or NIC and its CPU. In sysfs a device lies inside a port, and
 * the two are the ends of one link. If that port belongs to a switch, it lies inside the switch's
 * upstream port, with no link between them; and so on up to the root port.
 */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "launcher/doctor/checks.h"
#include "launcher/doctor/node/bus.h"

enum { MAX_LINKS = 8, MAX_WIDTH = 32 };

#define LOWEST_SPEED 2.5 /* GT/s */

/* A figure that is unknown is 0. */
struct link {
    char lower[PT_PCI_SIZE], upper[PT_PCI_SIZE];
    int width, best_width;    /* lanes; the best is what both ends can do */
    double speed, best_speed; /* GT/s */
    bool emulated; /* the upper end is a hypervisor's, and says nothing of the real slot */
};

/* From the device upwards. */
struct route {
    int count;
    struct link links[MAX_LINKS];
};

/* Virtual functions and hypervisors give 0, 63 or 255. */
static int read_width(const char *path, const char *name)
{
    long width = strtol(pt_exam_read(path, name).text, NULL, 10);
    return width > 0 && width <= MAX_WIDTH ? (int)width : 0;
}

/* "16.0 GT/s PCIe", or "Unknown". */
static double read_speed(const char *path, const char *name)
{
    return strtod(pt_exam_read(path, name).text, NULL);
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
static bool read_link(char *path, struct link *link)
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
    if (!strcmp(pt_exam_read(path, "power/runtime_status").text, "suspended"))
        return;
    while (route->count < MAX_LINKS && read_link(path, &route->links[route->count])) {
        route->count++;
        if (!pt_bus_climb(path))
            break;
    }
}

struct tree {
    struct pt_exam *exam;
    const struct pt_bus *bus;
    struct route routes[PT_MAX_GPUS + PT_MAX_NICS]; /* of the bus's devices */
};

/* Devices share a switch's link, and functions a card's. The first that can judge it does. */
static bool is_judged_earlier(const struct tree *tree, int device, const struct link *link,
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
    const struct link *link = &tree->routes[index].links[level];
    struct pt_phrase subject =
        level ? pt_phrase("the link of bridge %s, above %s,", link->lower, PT_DEVICE_NAME(device))
              : pt_phrase("the link of %s", PT_DEVICE_NAME(device));
    /* Some GPUs give up lanes as well as speed while they are idle. */
    bool may_be_idle = device->is_gpu && link->speed == LOWEST_SPEED;
    bool certain = !may_be_idle && !link->emulated && has_wider_like(tree, index, level);
    if (link->width < link->best_width && !is_judged_earlier(tree, index, link, false))
        pt_exam_flag(tree->exam, certain ? PT_FAULTY : PT_DOUBTFUL,
                     PT_SAY("%s is x%d, and both its ends can do x%d", subject.text, link->width,
                            link->best_width),
                     "drain the node, then power it off and on; if it stays narrow, reseat the "
                     "card, riser or cable");
    /* An idle GPU lowers the speed of its link, and of the bridges on its own card. */
    if (!device->is_gpu && link->speed > 0 && link->speed < link->best_speed &&
        !is_judged_earlier(tree, index, link, true))
        pt_exam_flag(tree->exam, PT_DOUBTFUL,
                     PT_SAY("%s runs at %g GT/s, and both its ends can do %g", subject.text,
                            link->speed, link->best_speed),
                     "drain the node, then check the slot's speed in the firmware's settings, and "
                     "reseat the card");
}

void pt_check_pcie(struct pt_exam *exam)
{
    static struct tree tree;
    tree.exam = exam;
    tree.bus = pt_bus_read(exam);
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
            pt_exam_fact(exam, PT_SAY("pcie %s", tree.bus->devices[i].pci.address), "x%d",
                         (int)narrowest);
        known += tree.routes[i].count > 0;
    }
    if (known)
        pt_exam_pass(exam, "the links of %d device%s are as wide as their ends allow", known,
                     known == 1 ? "" : "s");
    else
        pt_exam_skip(exam, "%s",
                     tree.bus->count ? "sysfs shows no links, as in a virtual machine"
                                     : "no GPU or RDMA NIC");
}
