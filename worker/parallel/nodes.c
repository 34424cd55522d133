#include "worker/parallel/nodes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "topology/fabric/hostlist.h"

struct pt_node_list pt_node_list_of(const char **names, int count)
{
    struct pt_node_list list = {.count = pt_sort_distinct_names(names, count)};
    char *text = pt_hostlist_compress(names, list.count);
    if (text && strlen(text) < sizeof list.text)
        snprintf(list.text, sizeof list.text, "%s", text);
    free(text);
    return list;
}
