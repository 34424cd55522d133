/* `pentad run`: places this task and becomes its command. The plugin's way in, too. */
#ifndef PENTAD_LAUNCHER_LAUNCH_RUN_H
#define PENTAD_LAUNCHER_LAUNCH_RUN_H

#include "launcher/launch/request.h"

/* argv[0] is "run". The message is empty if the failure has been reported, by any task. */
int pt_command_run(int argc, char **argv, struct pt_error *error);

/* Takes what is not yet set from PENTAD_SITE_*, which is plugstack.conf for steps without it. */
void pt_take_site_defaults(struct pt_request *request, const char **ports);

#endif
