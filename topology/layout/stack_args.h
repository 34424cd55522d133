/* PENTAD_STACK_ARGS: a layout, as the flags of the software that will run it. */
#ifndef PENTAD_TOPOLOGY_LAYOUT_STACK_ARGS_H
#define PENTAD_TOPOLOGY_LAYOUT_STACK_ARGS_H

#include "topology/layout/spec.h"

enum { PT_STACK_ARGS_SIZE = 2048 }; /* holds those of any layout */

/*
 * Writes words with spaces between them, which a shell's unquoted $VARIABLE leaves as they are, and
 * returns `text`; or NULL if the spec names no stack that has flags. The spec is resolved, so its
 * stack can run it. `layers` is the model's, or 0 if there is none.
 */
const char *pt_stack_args(const struct pt_spec *spec, int layers, char text[PT_STACK_ARGS_SIZE]);

#endif
