#include "plugin/hooks.h"

#include <errno.h>
#include <net/if.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "topology/site.h"

/* NULL if nothing is known to be wrong. A file server may deny root what it grants to users. */
static const char *flaw_of(const char *path, mode_t needed)
{
    struct stat status;
    if (stat(path, &status))
        return errno == EACCES ? NULL : strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "Not a regular file";
    return status.st_mode & needed ? NULL : "Its mode keeps users out";
}

/* SPANK does not tell us the node's name, so only the directory above a %n is seen. */
static const char *flaw_of_node(const char *what)
{
    char path[PT_SITE_LONGEST_ARGUMENT + 1];
    struct stat status;
    snprintf(path, sizeof path, "%s", what);
    char *mark = strstr(path, "%n");
    if (mark) {
        *mark = '\0';
        strrchr(path, '/')[1] = '\0';
        return stat(path, &status) && errno != EACCES ? strerror(errno) : NULL;
    }
    bool links_to_preset = stat(path, &status) && errno == ENOENT && !lstat(path, &status);
    return links_to_preset ? NULL : flaw_of(path, S_IRGRP | S_IROTH);
}

static const char *flaw_of_fabric(const char *source)
{
    char path[PT_SITE_LONGEST_ARGUMENT + 1];
    snprintf(path, sizeof path, "%s", source);
    const char *flaw = flaw_of(path, S_IRGRP | S_IROTH);
    char *topology = strrchr(strrchr(path, '/'), ':'); /* as in topology.yaml:NAME */
    if (!flaw || !topology)
        return flaw;
    *topology = '\0';
    return flaw_of(path, S_IRGRP | S_IROTH);
}

static void log_mistake(const struct pt_error *mistake)
{
    slurm_error("pentad: %s", mistake->message);
}

#define COMPLAIN(...) PT_TELL(log_mistake, "plugstack.conf: " __VA_ARGS__)

void pt_slurmd_review_site(int argc, char **argv)
{
    struct pt_site site;
    struct pt_error mistake;
    if (pt_site_parse(argc, argv, &site, &mistake)) {
        log_mistake(&mistake);
        return;
    }
    if (site.overridden)
        COMPLAIN("%s has no effect, as that argument comes again; keep one", site.overridden);
    const char *flaw = flaw_of(site.launcher, S_IXGRP | S_IXOTH);
    if (flaw)
        COMPLAIN("launcher=%s: %s; install pentad there, or name where it is", site.launcher, flaw);
    if (site.node && site.node[0] == '/' && (flaw = flaw_of_node(site.node)))
        COMPLAIN("node=%s: %s; name a capture that users can read, or a preset", site.node, flaw);
    if (site.fabric && (flaw = flaw_of_fabric(site.fabric)))
        COMPLAIN("fabric=%s: %s; name a file that users can read", site.fabric, flaw);
    if (site.interface && !if_nametoindex(site.interface))
        COMPLAIN("interface=%s: this node has none such; `ip link` lists them", site.interface);
}
