/* The formats of fabric files. */
#ifndef PENTAD_TOPOLOGY_FABRIC_FORMATS_H
#define PENTAD_TOPOLOGY_FABRIC_FORMATS_H

#include "topology/fabric/switches.h"

/* Reads FILE or FILE:TOPOLOGY, in whichever format it is. Free the list even after a failure. */
int pt_switches_read(const char *source, struct pt_switches *switches, struct pt_error *error);

/*
 * These take the text of the list's first file, and may overwrite it. Their messages start with
 * the file. `topology` is the name of the one to read, or NULL for the cluster's default.
 */
int pt_switches_read_conf(char *text, struct pt_switches *switches, struct pt_error *error);
int pt_switches_read_ibnetdiscover(char *text, struct pt_switches *switches,
                                   struct pt_error *error);
int pt_switches_read_yaml(const char *text, const char *topology, struct pt_switches *switches,
                          struct pt_error *error);

/* 0 if it cannot be read. */
int pt_yaml_count_topologies(const char *text);

#endif
