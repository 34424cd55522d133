#include "launcher/launch/node_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

void pt_node_name(char name[PT_HOST_NAME_SIZE])
{
    const char *given = getenv("SLURMD_NODENAME");
    if (given || gethostname(name, PT_HOST_NAME_SIZE))
        snprintf(name, PT_HOST_NAME_SIZE, "%s", given ? given : "localhost");
}

void pt_expand_node_name(const char *pattern, const char *name, char path[PATH_MAX])
{
    path[0] = '\0';
    for (const char *mark; (mark = strstr(pattern, "%n")); pattern = mark + 2)
        pt_append(path, PATH_MAX, "%.*s%s", (int)(mark - pattern), pattern, name);
    pt_append(path, PATH_MAX, "%s", pattern);
}

void pt_expand_node_description(const char *pattern, const char *name, char what[PATH_MAX])
{
    pt_expand_node_name(pattern, name, what);
    char target[PATH_MAX];
    ssize_t length = access(what, F_OK) ? readlink(what, target, sizeof target - 1) : -1;
    if (length > 0)
        snprintf(what, PATH_MAX, "%.*s", (int)length, target);
}
