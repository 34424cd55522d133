/* Tells a fabric file's format from its text, since people name such files anything. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "topology/fabric/fabric.h"
#include "topology/fabric/switches.h"

enum format { CONF, YAML, IBNETDISCOVER, OTHER };

static const char *after_line(const char *line)
{
    line = strchrnul(line, '\n');
    return line + (*line != '\0');
}

#define USE_IBNETDISCOVER "save what plain `ibnetdiscover` prints, with `sudo ibnetdiscover >FILE`"
#define USE_SLURMS "give topology.conf, topology.yaml, or what `scontrol show topology` prints"

/* How a line starts, and what it holds besides. */
static const struct sign {
    const char *start, *holds;
    enum format format;
    const char *what; /* of an OTHER, with the fix */
} signs[] = {
    {"ca: ", "", OTHER, "iblinkinfo's output; " USE_IBNETDISCOVER},
    {"switch: ", "0x", OTHER, "iblinkinfo's output; " USE_IBNETDISCOVER},
    {"0x", "==(", OTHER, "iblinkinfo's output; " USE_IBNETDISCOVER},
    {"switch", ": 0x", OTHER, "from ibswitches or ibnodes, and has no cables; " USE_IBNETDISCOVER},
    {"ca", ": 0x", OTHER, "from ibhosts or ibnodes, and has no cables; " USE_IBNETDISCOVER},
    {"sw ", " 0x", OTHER, "the list of `ibnetdiscover --ports`; " USE_IBNETDISCOVER},
    {"ca ", " 0x", OTHER, "the list of `ibnetdiscover --ports`; " USE_IBNETDISCOVER},
    {"ca '", "", OTHER, "ibstat's output, about one node; " USE_IBNETDISCOVER},
    {"hca_id:", "", OTHER, "ibv_devinfo's output, about one node; " USE_IBNETDISCOVER},
    {"mlx", " ==> ", OTHER, "ibdev2netdev's output, about one node; " USE_IBNETDISCOVER},
    {"{ ", " Ports:", OTHER, "a list of ibdiagnet's or OpenSM's; " USE_IBNETDISCOVER},
    {"start_", "", OTHER, "ibdiagnet's database; " USE_IBNETDISCOVER},
    {"clustername", "=", OTHER, "a slurm.conf; " USE_SLURMS},
    {"slurmctldhost", "=", OTHER, "a slurm.conf; " USE_SLURMS},
    {"nodename", "=", OTHER, "Slurm's list of nodes; " USE_SLURMS},
    {"<", "?xml", OTHER, "XML, such as a node's capture; " USE_SLURMS},
    {"<system", "", OTHER, "a node's capture; " USE_SLURMS},
    {"gpu0", "", OTHER, "a node's capture; " USE_SLURMS},
    {"switchname", "", CONF, NULL},
    {"blockname", "", CONF, NULL},
    {"ringname", "", CONF, NULL},
    {"torusname", "", CONF, NULL},
    {"include", "", CONF, NULL},
    {"vendid=", "", IBNETDISCOVER, NULL},
    {"switchguid=", "", IBNETDISCOVER, NULL},
    {"switch ", "", IBNETDISCOVER, NULL},
    {"switch\t", "", IBNETDISCOVER, NULL},
    {"-", "", YAML, NULL},
    {"%yaml", "", YAML, NULL},
    {"topology:", "", YAML, NULL},
    {"[{", "", YAML, NULL},
    {"[\n", "", YAML, NULL},
    {"{", "", YAML, NULL},
};

/* The first line that is particular to a format decides. Comments do not count. */
static struct sign detect(const char *text)
{
    for (const char *line = text; *line; line = after_line(line)) {
        line += strspn(line, " \t");
        size_t length = strcspn(line, "#\n");
        for (const struct sign *sign = signs; length && sign < signs + PT_COUNT(signs); sign++)
            if (!strncasecmp(line, sign->start, strlen(sign->start)) &&
                memmem(line, length, sign->holds, strlen(sign->holds)))
                return *sign;
    }
    return (struct sign){.format = CONF};
}

static int parse(char *text, const char *topology, struct pt_switches *switches,
                 struct pt_error *error)
{
    struct sign sign = detect(text);
    if (sign.format == OTHER)
        return pt_refuse(error, "%s is %s", switches->files.names[0], sign.what);
    if (sign.format == YAML)
        return pt_switches_read_yaml(text, topology, switches, error);
    if (topology)
        return pt_refuse(error, "%s is no topology.yaml, so it names no topologies; drop the :%s",
                         switches->files.names[0], topology);
    return sign.format == CONF ? pt_switches_read_conf(text, switches, error)
                               : pt_switches_read_ibnetdiscover(text, switches, error);
}

size_t pt_fabric_file_length(const char *source)
{
    const char *colon = strrchr(source, ':');
    return colon && !strchr(colon, '/') && !pt_path_exists(source) ? (size_t)(colon - source)
                                                                   : strlen(source);
}

int pt_fabric_count_topologies(const char *file)
{
    struct pt_switches switches = {0};
    struct pt_error unread;
    char *text = NULL;
    int count = pt_switches_load(&switches, file, &text, &unread) ? 0
                : detect(text).format == YAML                     ? pt_yaml_count_topologies(text)
                                                                  : 1;
    free(text);
    pt_switches_free(&switches);
    return count;
}

int pt_switches_read(const char *source, struct pt_switches *switches, struct pt_error *error)
{
    char file[PATH_MAX], *text;
    size_t length = pt_fabric_file_length(source);
    if (pt_path_format(file, error, "%.*s", (int)length, source) ||
        pt_switches_load(switches, file, &text, error))
        return -1;
    int status = parse(text, source[length] ? source + length + 1 : NULL, switches, error);
    free(text);
    return status;
}
