/* The site's settings: the arguments of our line in plugstack.conf. */
#ifndef PENTAD_PLUGIN_SITE_H
#define PENTAD_PLUGIN_SITE_H

#include "common/error.h"

/* The strings are borrowed from the arguments, and are NULL if not given. */
struct pt_site {
    const char *launcher; /* never NULL */
    const char *exchange; /* never NULL: "auto" or "pmix" */
    const char *node, *fabric, *timeout, *interface;
};

int pt_site_parse(int argc, char **argv, struct pt_site *site, struct pt_error *error);

#endif
