/* The site's settings: the arguments of our line in plugstack.conf. */
#ifndef PENTAD_PLUGIN_SITE_H
#define PENTAD_PLUGIN_SITE_H

#include <stdbool.h>

#include "common/ports.h"

/* The strings are borrowed from the arguments, and are NULL if not given. */
struct pt_site {
    const char *launcher; /* never NULL */
    const char *exchange; /* never NULL: "auto", "pmix" or "tcp" */
    const char *defaults; /* never NULL */
    const char *node, *fabric, *timeout, *interface, *ports;
    struct pt_ports port_range; /* all zeros without `ports` */
};

int pt_site_parse(int argc, char **argv, struct pt_site *site, struct pt_error *error);

/* Whether steps are to meet at srun even if they have PMIx. */
bool pt_site_wants_tcp(const struct pt_site *site);

#endif
