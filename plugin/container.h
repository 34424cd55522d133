/* Telling that a container plugin, such as pyxis, has run before this one. */
#ifndef PENTAD_PLUGIN_CONTAINER_H
#define PENTAD_PLUGIN_CONTAINER_H

#include <stdbool.h>

/* In slurmstepd, before it starts the tasks. */
void pt_container_note_host(void);

/* In a task. False if that cannot be told. */
bool pt_container_entered(void);

#endif
