#include "plugin/site.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

static int read_argument(const char *argument, struct pt_site *site, struct pt_error *error)
{
    const struct {
        const char *key;
        const char **value;
    } settings[] = {
        {"launcher=", &site->launcher}, {"exchange=", &site->exchange},
        {"node=", &site->node},         {"fabric=", &site->fabric},
        {"timeout=", &site->timeout},   {"interface=", &site->interface},
        {"ports=", &site->ports},       {"defaults=", &site->defaults},
    };
    char keys[128] = "";
    for (int i = 0; i < PT_COUNT(settings); i++) {
        size_t length = strlen(settings[i].key);
        if (!strncmp(argument, settings[i].key, length)) {
            *settings[i].value = argument + length;
            return argument[length] ? 0 : pt_refuse(error, "%s needs a value", argument);
        }
        pt_append(keys, sizeof keys, " %s", settings[i].key);
    }
    return pt_refuse(error, "unknown argument '%s'; the arguments are%s", argument, keys);
}

static int read_arguments(int argc, char **argv, struct pt_site *site, struct pt_error *error)
{
    for (int i = 0; i < argc; i++)
        if (read_argument(argv[i], site, error))
            return -1;

    int64_t seconds;
    if (site->timeout && !pt_parse_integer(site->timeout, 1, INT_MAX, &seconds))
        return pt_refuse(error, "timeout=%s is not a number of seconds; write, say, timeout=300",
                         site->timeout);
    if (strcmp(site->exchange, "auto") != 0 && strcmp(site->exchange, "pmix") != 0 &&
        strcmp(site->exchange, "tcp") != 0)
        return pt_refuse(error, "exchange=%s is unknown; use auto, pmix or tcp", site->exchange);
    if (site->ports && pt_ports_parse(site->ports, &site->port_range, error)) {
        pt_error_prefix(error, "ports=%s", site->ports);
        return -1;
    }
    if (site->launcher[0] != '/')
        return pt_refuse(error, "launcher=%s is relative; give the full path", site->launcher);
    return 0;
}

int pt_site_parse(int argc, char **argv, struct pt_site *site, struct pt_error *error)
{
    *site = (struct pt_site){.launcher = PT_BINDIR "/pentad", .exchange = "auto", .defaults = ""};
    if (!read_arguments(argc, argv, site, error))
        return 0;
    pt_error_prefix(error, "plugstack.conf");
    return -1;
}

#ifdef HAVE_PMIX
/*
 * After a tree fence, Slurm 22.05's PMIx servers fetch data on demand. What they have fetched for
 * us then hides what the program's MPI_Init publishes.
 */
static bool fences_by_tree(void)
{
    const char *direct = getenv("SLURM_PMIX_DIRECT_CONN"), *fence = getenv("SLURM_PMIX_FENCE");
    if (fence && !strcmp(fence, "tree"))
        return true;
    return direct &&
           (!strcmp(direct, "0") || !strcasecmp(direct, "false") || !strcasecmp(direct, "no"));
}
#endif

bool pt_site_wants_tcp(const struct pt_site *site)
{
#ifdef HAVE_PMIX
    return !strcmp(site->exchange, "tcp") || fences_by_tree();
#else
    (void)site;
    return true;
#endif
}
