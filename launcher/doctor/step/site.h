/* The site's settings, which the plugin gives its launcher but no task. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_SITE_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_SITE_H

#include "launcher/launch/request.h"

/*
 * Fills in the node, the fabric, the interface and the ports: from PENTAD_SITE_*, or else from
 * plugstack.conf. What is wrong with that file is for the node's checks to tell. The request
 * points into `*texts`, which the caller frees, even after a failure.
 */
int pt_take_site(struct pt_request *request, int timeout, char **texts, struct pt_error *error);

#endif
