#include "topology/fabric/names.h"

#include <stdlib.h>
#include <string.h>

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const struct pt_name *)a)->name, ((const struct pt_name *)b)->name);
}

static int compare_entries(const void *a, const void *b)
{
    int order = compare_names(a, b);
    return order ? order : ((const struct pt_name *)a)->index - ((const struct pt_name *)b)->index;
}

void pt_names_sort(struct pt_name *names, int count)
{
    qsort(names, count, sizeof *names, compare_entries);
}

int pt_names_find(const struct pt_name *names, int count, const char *name)
{
    const struct pt_name key = {.name = name};
    const struct pt_name *found = bsearch(&key, names, count, sizeof key, compare_names);
    return found ? found->index : -1;
}
