/* Loading an hwloc topology, live or from XML, with nothing left out. */
#include <errno.h>
#include <string.h>

#include "common/arithmetic.h"
#include "topology/node/devices.h"
#include "topology/node/sources.h"

/* By default hwloc drops I/O objects, and the CPUs outside this process's cgroup. */
static int create(hwloc_topology_t *topology, enum hwloc_type_filter_e io, struct pt_error *error)
{
    if (hwloc_topology_init(topology))
        return pt_out_of_memory(error);
    hwloc_topology_set_io_types_filter(*topology, io);
    hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    return 0;
}

int pt_hwloc_read_live(struct pt_node *node, struct pt_error *error)
{
    /* These start GPU runtimes, open X displays or visit every CPU, and add nothing we use. */
    static const char *const unwanted[] = {"cuda", "opencl", "nvml", "gl", "x86"};
    hwloc_topology_t topology;
    if (create(&topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT, error))
        return -1;
    for (int i = 0; i < PT_COUNT(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    int status = hwloc_topology_load(topology)
                     ? pt_fail(error, "hwloc cannot read this machine: %s; see what lstopo says",
                               strerror(errno))
                     : pt_devices_collect(topology, node, error);
    hwloc_topology_destroy(topology);
    return status;
}

/* At a comment, one of hwloc's two parsers fails and the other drops the objects that follow. */
static void remove_comments(char *text)
{
    for (const char *from = text; *from;) {
        if (strncmp(from, "<!--", 4) != 0) {
            *text++ = *from++;
            continue;
        }
        const char *end = strstr(from, "-->");
        from = end ? end + 3 : strchr(from, '\0');
        from += strspn(from, " \t\n");
    }
    *text = '\0';
}

static int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static int load_xml(hwloc_topology_t topology, const char *text, struct pt_error *error)
{
    if (!strstr(text, "</topology>"))
        return pt_refuse(error, "the XML ends before </topology>; copy the whole file again");
    if (hwloc_topology_set_xmlbuffer(topology, text, (int)strlen(text) + 1) ||
        hwloc_topology_load(topology)) {
        if (strstr(text, "<topology version=\"3"))
            return pt_refuse(error, "hwloc " HWLOC_VERSION " cannot read XML version 3; convert it "
                                    "with hwloc 3's `lstopo --export-xml-flags v2`");
        return pt_refuse(error, "hwloc cannot load this XML; set HWLOC_XML_VERBOSE=1 to see why, "
                                "or capture the node again");
    }
    int listed = occurrences(text, "type=\"PCIDev\"");
    int loaded = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PCI_DEVICE);
    if (loaded < listed)
        return pt_refuse(error,
                         "hwloc loads only %d of the file's %d PCI devices; remove any text "
                         "between the elements, or capture the node again",
                         loaded, listed);
    return 0;
}

int pt_hwloc_read_xml(char *text, struct pt_node *node, struct pt_error *error)
{
    hwloc_topology_t topology;
    if (create(&topology, HWLOC_TYPE_FILTER_KEEP_ALL, error))
        return -1;
    remove_comments(text);
    text += strspn(text, " \t\n");
    int status = load_xml(topology, text, error) ? -1 : pt_devices_collect(topology, node, error);
    hwloc_topology_destroy(topology);
    return status;
}
