/* Reading a subcommand's options. */
#ifndef PENTAD_LAUNCHER_OPTIONS_H
#define PENTAD_LAUNCHER_OPTIONS_H

#include <getopt.h>

#include "common/error.h"

/*
 * getopt_long with our messages; argv[0] is the subcommand. Returns an option's code, which is
 * positive, or 0 at "--" or the first other word, or -1.
 */
int pt_next_option(int argc, char **argv, const char *letters, const struct option *options,
                   struct pt_error *error);

#endif
