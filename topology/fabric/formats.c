/* Tells a fabric file's format from its text, since people name such files anything. */
#include "topology/fabric/formats.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "topology/input.h"

enum format { CONF, YAML, IBNETDISCOVER };

static const char *after_line(const char *line)
{
    line = strchrnul(line, '\n');
    return line + (*line != '\0');
}

/* "$ cat x", "me@login:~$ cat x", "[root@head etc]# cat x", or a Markdown fence. */
static bool is_pasted_frame(const char *line)
{
    size_t length = strcspn(line, "\n"), prompt = strcspn(line, "$#%>=\"\n");
    if (!strncmp(line, "```", 3))
        return true;
    if (prompt == length || strchr("=\"", line[prompt]) || !strchr(" \n", line[prompt + 1]))
        return false;
    if (line[prompt] == '$')
        return true;
    if (!prompt)
        return *line != '#';
    return memchr(line, '@', prompt) && !memmem(line, prompt, ": ", 2); /* not a line of YAML */
}

int pt_switches_load(struct pt_switches *switches, const char *file, char **text,
                     struct pt_error *error)
{
    if (pt_hostlist_add(&switches->files, file, error) || pt_input_read(file, text, error))
        return -1;
    for (char *line = *text; *line; line += after_line(line) - line)
        if (is_pasted_frame(line))
            memset(line, ' ', strcspn(line, "\n"));
    return 0;
}

/* The first line that is particular to a format decides. */
static enum format detect(const char *text)
{
    static const struct {
        const char *start;
        enum format format;
    } signs[] = {
        {"switchname", CONF},
        {"blockname", CONF},
        {"ringname", CONF},
        {"include", CONF},
        {"vendid=", IBNETDISCOVER},
        {"switchguid=", IBNETDISCOVER},
        {"switch ", IBNETDISCOVER},
        {"switch\t", IBNETDISCOVER},
        {"-", YAML},
        {"%yaml", YAML},
        {"topology:", YAML},
        {"[{", YAML},
        {"[\n", YAML},
        {"{", YAML},
    };
    for (const char *line = text; *line; line = after_line(line)) {
        line += strspn(line, " \t");
        for (int i = 0; i < PT_COUNT(signs); i++)
            if (!strncasecmp(line, signs[i].start, strlen(signs[i].start)))
                return signs[i].format;
    }
    return CONF;
}

static int parse(char *text, const char *topology, struct pt_switches *switches,
                 struct pt_error *error)
{
    enum format format = detect(text);
    if (format == YAML)
        return pt_switches_read_yaml(text, topology, switches, error);
    if (topology)
        return pt_refuse(error, "%s is no topology.yaml, so it names no topologies; drop the :%s",
                         switches->files.names[0], topology);
    return format == CONF ? pt_switches_read_conf(text, switches, error)
                          : pt_switches_read_ibnetdiscover(text, switches, error);
}

size_t pt_fabric_file_length(const char *source)
{
    const char *colon = strrchr(source, ':');
    return colon && !strchr(colon, '/') && !pt_path_exists(source) ? (size_t)(colon - source)
                                                                   : strlen(source);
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
