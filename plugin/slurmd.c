#include "plugin/slurmd.h"

#include <errno.h>
#include <net/if.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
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

static int review_launcher(const struct pt_site *site, struct pt_error *error)
{
    const char *flaw = flaw_of(site->launcher, S_IXGRP | S_IXOTH);
    if (flaw)
        return pt_refuse(error, "launcher=%s: %s; install pentad there, or name where it is",
                         site->launcher, flaw);
    return 0;
}

/* SPANK does not tell slurmd's plugins the node's name, so only the directory above a %n is seen.
 */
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

static int review_node(const struct pt_site *site, struct pt_error *error)
{
    const char *flaw = site->node && site->node[0] == '/' ? flaw_of_node(site->node) : NULL;
    if (flaw)
        return pt_refuse(error, "node=%s: %s; name a capture that users can read, or a preset",
                         site->node, flaw);
    return 0;
}

static int review_fabric(const struct pt_site *site, struct pt_error *error)
{
    if (!site->fabric)
        return 0;
    char path[PT_SITE_LONGEST_ARGUMENT + 1];
    snprintf(path, sizeof path, "%s", site->fabric);
    const char *flaw = flaw_of(path, S_IRGRP | S_IROTH);
    char *topology = strrchr(strrchr(path, '/'), ':'); /* as in topology.yaml:NAME */
    if (flaw && topology) {
        *topology = '\0';
        flaw = flaw_of(path, S_IRGRP | S_IROTH);
    }
    if (flaw)
        return pt_refuse(error, "fabric=%s: %s; name a file that users can read", site->fabric,
                         flaw);
    return 0;
}

static int review_interface(const struct pt_site *site, struct pt_error *error)
{
    if (site->interface && !if_nametoindex(site->interface))
        return pt_refuse(error, "interface=%s: this node has none such; `ip link` lists them",
                         site->interface);
    return 0;
}

static int review_repeats(const struct pt_site *site, struct pt_error *error)
{
    if (site->overridden)
        return pt_refuse(error, "%s has no effect, as that argument comes again; keep one",
                         site->overridden);
    return 0;
}

void pt_slurmd_review_site(int argc, char **argv)
{
    static int (*const reviews[])(const struct pt_site *, struct pt_error *) = {
        review_repeats, review_launcher, review_node, review_fabric, review_interface};
    struct pt_site site;
    struct pt_error mistake;
    if (pt_site_parse(argc, argv, &site, &mistake)) {
        slurm_error("pentad: %s", mistake.message);
        return;
    }
    for (int i = 0; i < PT_COUNT(reviews); i++) {
        if (reviews[i](&site, &mistake)) {
            pt_error_prefix(&mistake, "plugstack.conf");
            slurm_error("pentad: %s", mistake.message);
        }
    }
}
