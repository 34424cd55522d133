/*
 * What `ibnetdiscover` prints: a record per device, with a line per cable.
 *
 *     Switch  65 "S-2c5e01"       # "MF0;leaf1:MQM9701/U1" enhanced port 0 lid 73 lmc 0
 *     [1]     "H-e09d01"[1](e09d01)   # "dgx01 mlx5_0" lid 647 4xNDR
 *     [35]    "S-2c5e02"[32]          # "MF0;spine1:MQM9701/U1" lid 236 4xNDR
 *
 * The switches' records hold every cable, so those of adapters add nothing. Cables have no up or
 * down: a switch's level is its distance from the leaves.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/fabric/hostlist.h"
#include "topology/fabric/switches.h"
#include "topology/input.h"

#define BLANKS " \t"

enum { MAX_PORTS = 255 }; /* InfiniBand numbers them in a byte */

struct ib_switch {
    const char *id;               /* "S-" and its GUID */
    char name[PT_HOST_NAME_SIZE]; /* for people, and unique */
    int line, first_port, ports;
    int adapters;
    int level; /* 0 for a leaf; -1 until it is known */
};

struct ib_port {
    const char *peer; /* a switch's id, or a host's name */
    int line;
    bool to_switch;
    int device; /* the peer, if it is a switch */
};

struct scan {
    struct ib_switch *devices; /* the switches */
    struct ib_port *ports;
    struct pt_name *index;
    int *queue;
    int device_count, port_count, nameless;
    bool in_record, in_switch, saw_adapter;
};

static bool starts_with_word(const char *line, const char *word)
{
    size_t length = strlen(word);
    return !strncasecmp(line, word, length) && line[length] && strchr(BLANKS, line[length]);
}

/* Cuts out the line's id, in upper case, and its description, which is "" if there is none. */
static int split_line(char *line, char **id, char **description, struct pt_error *error)
{
    char *open = strchr(line, '"'), *close = open ? strchr(open + 1, '"') : NULL;
    if (!close || close == open + 1)
        return pt_refuse(error,
                         "the line has no device id in quotes; save ibnetdiscover's output again");
    *close = '\0';
    *id = open + 1;
    for (char *at = *id; *at; at++)
        *at = (char)toupper((unsigned char)*at);

    open = strchr(close + 1, '"');
    *description = open ? open + 1 : close;
    close = strrchr(*description, '"');
    if (open && !close)
        return pt_refuse(error, "the description is cut short; save ibnetdiscover's output again");
    if (close)
        *close = '\0';
    return 0;
}

/* "MF0;leaf1:MQM9701/U1" gives leaf1, and a director's "MF0;big:CS8500/L03/U1" big/L03. */
static void name_switch(struct ib_switch *device, const char *description)
{
    char name[PT_HOST_NAME_SIZE] = "";
    if (!strncasecmp(description, "MF0;", strlen("MF0;"))) {
        const char *own = description + strlen("MF0;"), *model = strchrnul(own, ':');
        const char *board = strchr(model, '/'), *chip = strrchr(model, '/');
        pt_append(name, sizeof name, "%.*s%.*s", (int)(model - own), own,
                  board ? (int)(chip - board) : 0, board ? board : "");
    } else {
        pt_append(name, sizeof name, "%s", description);
    }
    pt_input_copy(device->name, sizeof device->name, *name ? name : device->id);
}

/* The host in "dgx01 mlx5_0", "dgx01.lab HCA-1" or "dgx01". NULL for a factory's description. */
static const char *host_of(char *description)
{
    static const char *const makers[] = {"Mellanox", "ConnectX",   "BlueField",
                                         "QLogic",   "InfiniBand", "localhost"};
    for (int i = 0; i < PT_COUNT(makers); i++)
        if (strcasestr(description, makers[i]))
            return NULL;
    description += strspn(description, BLANKS);
    description[strcspn(description, "." BLANKS)] = '\0';
    for (const char *at = description; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_", *at))
            return NULL;
    return *description && strlen(description) < PT_HOST_NAME_SIZE ? description : NULL;
}

static int read_port(struct scan *scan, char *line, int number, struct pt_error *error)
{
    char *id, *description;
    if (!scan->in_record)
        return pt_refuse(error,
                         "this cable has no Switch or Ca line above it; save all of the output");
    if (split_line(line, &id, &description, error))
        return -1;
    /* An aggregation node is a part of its switch, and a router leads out of the fabric. */
    if (!scan->in_switch || *id == 'R' || strcasestr(description, "Aggregation Node"))
        return 0;

    struct ib_switch *device = &scan->devices[scan->device_count - 1];
    struct ib_port port = {.line = number, .to_switch = *id == 'S'};
    port.peer = port.to_switch ? id : host_of(description);
    device->adapters += !port.to_switch;
    scan->nameless += !port.peer;
    if (device->ports == MAX_PORTS || scan->port_count == PT_MAX_CABLES)
        return pt_refuse(error, "cables are over the limit of %d on a switch, or %d in all",
                         MAX_PORTS, PT_MAX_CABLES);
    if (port.peer) {
        scan->ports[scan->port_count++] = port;
        device->ports++;
    }
    return 0;
}

/* Lines of other shapes hold GUIDs, headings of chassis, or the tool's own warnings. */
static int read_line(struct scan *scan, char *line, int number, struct pt_error *error)
{
    line += strspn(line, BLANKS);
    if (line[0] == '[' && isdigit((unsigned char)line[1]))
        return read_port(scan, line, number, error);
    if (starts_with_word(line, "Ca") || starts_with_word(line, "Hca") ||
        starts_with_word(line, "Rt")) {
        scan->in_record = scan->saw_adapter = true;
        scan->in_switch = false;
    } else if (!strncasecmp(line, "vendid=", strlen("vendid="))) {
        scan->in_record = false;
    } else if (starts_with_word(line, "Switch")) {
        char *id, *description;
        if (scan->device_count == PT_MAX_SWITCHES)
            return pt_refuse(error, "the fabric is over the limit of %d switches", PT_MAX_SWITCHES);
        if (split_line(line, &id, &description, error))
            return -1;
        struct ib_switch *device = &scan->devices[scan->device_count++];
        *device = (struct ib_switch){
            .id = id, .line = number, .first_port = scan->port_count, .level = -1};
        name_switch(device, description);
        scan->in_record = scan->in_switch = true;
    }
    return 0;
}

static int connect_ports(struct scan *scan, struct pt_error *error)
{
    struct pt_name *index = scan->index;
    for (int i = 0; i < scan->device_count; i++)
        index[i] = (struct pt_name){scan->devices[i].id, i};
    pt_names_sort(index, scan->device_count);
    for (int i = 1; i < scan->device_count; i++)
        if (!strcmp(index[i].name, index[i - 1].name))
            return pt_refuse(error,
                             "line %d: switch %.40s is already on line %d; keep one run's output",
                             scan->devices[index[i].index].line, index[i].name,
                             scan->devices[index[i - 1].index].line);
    for (struct ib_port *port = scan->ports; port < scan->ports + scan->port_count; port++)
        if (port->to_switch &&
            (port->device = pt_names_find(index, scan->device_count, port->peer)) < 0)
            return pt_refuse(error,
                             "line %d: switch %.40s has no record, so the file is cut short; "
                             "save all of the output",
                             port->line, port->peer);
    return 0;
}

/* Unmanaged switches all carry their maker's description, so those go by their ids. */
static void make_names_unique(struct scan *scan)
{
    struct pt_name *index = scan->index;
    for (int i = 0; i < scan->device_count; i++)
        index[i] = (struct pt_name){scan->devices[i].name, i};
    pt_names_sort(index, scan->device_count);
    for (int first = 0, end; first < scan->device_count; first = end) {
        end = first + 1;
        while (end < scan->device_count && !strcmp(index[end].name, index[first].name))
            end++;
        for (int i = first; end - first > 1 && i < end; i++) {
            struct ib_switch *device = &scan->devices[index[i].index];
            pt_input_copy(device->name, sizeof device->name, device->id);
        }
    }
}

/* A spine may carry a few managers or file servers, but more cables go to fuller switches. */
static bool is_leaf(const struct scan *scan, const struct ib_switch *device)
{
    int fuller = 0;
    for (int i = 0; i < device->ports; i++) {
        const struct ib_port *port = &scan->ports[device->first_port + i];
        fuller += port->to_switch && scan->devices[port->device].adapters > 2 * device->adapters;
    }
    return device->adapters > fuller;
}

static void find_levels(struct scan *scan)
{
    int queued = 0;
    for (int i = 0; i < scan->device_count; i++) {
        if (is_leaf(scan, &scan->devices[i])) {
            scan->devices[i].level = 0;
            scan->queue[queued++] = i;
        }
    }
    for (int next = 0; next < queued; next++) {
        const struct ib_switch *device = &scan->devices[scan->queue[next]];
        for (int i = 0; i < device->ports; i++) {
            const struct ib_port *port = &scan->ports[device->first_port + i];
            if (port->to_switch && scan->devices[port->device].level < 0) {
                scan->devices[port->device].level = device->level + 1;
                scan->queue[queued++] = port->device;
            }
        }
    }
}

static int add_switch(const struct scan *scan, const struct ib_switch *device,
                      struct pt_switches *switches, struct pt_error *error)
{
    struct pt_switch item = {.file = switches->files.names[0], .line = device->line};
    memcpy(item.name, device->name, sizeof item.name);
    int status = 0;
    for (int i = 0; i < device->ports && !status; i++) {
        const struct ib_port *port = &scan->ports[device->first_port + i];
        if (!port->to_switch)
            status = pt_hostlist_add(&item.hosts, port->peer, error);
        else if (scan->devices[port->device].level < device->level)
            status = pt_hostlist_add(&item.lower, scan->devices[port->device].name, error);
    }
    if (!status)
        status = pt_switches_add(switches, &item, error);
    pt_hostlist_free(&item.hosts);
    pt_hostlist_free(&item.lower);
    return status;
}

static int read_scan(struct scan *scan, char *text, struct pt_switches *switches,
                     struct pt_error *error)
{
    for (int number = 1; text; number++) {
        if (read_line(scan, strsep(&text, "\n"), number, error))
            return pt_fail_in(error, "line %d", number);
    }
    if (connect_ports(scan, error))
        return -1;
    if (!scan->saw_adapter) /* they come last, so the last switch may have lost cables */
        return pt_refuse(error,
                         "there is no Ca record, so the file is cut short; save all of the output");
    make_names_unique(scan);
    find_levels(scan);
    int hosts = 0;
    for (int i = 0; i < scan->device_count; i++) {
        if (add_switch(scan, &scan->devices[i], switches, error))
            return -1;
        hosts += switches->items[i].hosts.count;
    }
    if (!hosts)
        return pt_refuse(error, "no adapter on a switch is described by a host name; run rdma-ndd "
                                "on the nodes, then ibnetdiscover again");
    if (scan->nameless)
        pt_append(switches->note, sizeof switches->note,
                  "left out for want of a host name: %d of the %d adapters; run rdma-ndd on their "
                  "nodes, then ibnetdiscover again",
                  scan->nameless, scan->nameless + hosts);
    return 0;
}

int pt_switches_read_ibnetdiscover(char *text, struct pt_switches *switches, struct pt_error *error)
{
    int64_t lines = 1;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        lines++;
    size_t most = pt_min(lines, PT_MAX_SWITCHES);
    struct scan scan = {.devices = calloc(most, sizeof *scan.devices),
                        .ports = calloc(pt_min(lines, PT_MAX_CABLES), sizeof *scan.ports),
                        .index = calloc(most, sizeof *scan.index),
                        .queue = calloc(most, sizeof *scan.queue)};
    switches->kind = PT_FABRIC_DISCOVERED;
    int status = scan.devices && scan.ports && scan.index && scan.queue
                     ? read_scan(&scan, text, switches, error)
                     : pt_out_of_memory(error);
    if (status)
        pt_error_prefix(error, "%s", switches->files.names[0]);
    free(scan.devices);
    free(scan.ports);
    free(scan.index);
    free(scan.queue);
    return status;
}
