/* A cluster's switches or blocks, from topology.conf, topology.yaml or `ibnetdiscover`. */
#ifndef PENTAD_TOPOLOGY_FABRIC_FABRIC_H
#define PENTAD_TOPOLOGY_FABRIC_FABRIC_H

#include <stdbool.h>
#include <stdio.h>

#include "common/error.h"
#include "topology/fabric/path.h"

struct pt_fabric;

/* `source` is a file in any of the formats, or FILE:NAME for one topology of a topology.yaml. */
int pt_fabric_read(const char *source, struct pt_fabric **fabric, struct pt_error *error);

/* Likewise; or if `shown` is not NULL, from that text of scontrol's, which is overwritten. */
int pt_fabric_read_shown(char *shown, const char *source, struct pt_fabric **fabric,
                         struct pt_error *error);

/* How many a file defines, which is 1 unless it is a topology.yaml; 0 if it cannot be read. */
int pt_fabric_count_topologies(const char *file);

/* How much of `source` is the file's name. */
size_t pt_fabric_file_length(const char *source);

/* What was left out of the file or guessed, as "cause; fix". "" if nothing was. */
const char *pt_fabric_note(const struct pt_fabric *fabric);

/*
 * The path of `host`, or else of its name without a domain. It is unknown if the fabric lists
 * neither. Where a tree is higher than a path, every path goes without the same top levels.
 */
void pt_fabric_locate(const struct pt_fabric *fabric, const char *host, struct pt_path *path);

/* The name of its host `index`, in Slurm's order (n2 before n10); NULL past the last. */
const char *pt_fabric_host(const struct pt_fabric *fabric, int index);

/* Whether it is a tree of switches with no name that a topology.conf would cut short. */
bool pt_fabric_is_plain_tree(const struct pt_fabric *fabric);

/* Writes such a tree as one plain topology.conf, which any release of Slurm reads. */
void pt_fabric_write_tree(const struct pt_fabric *fabric, FILE *out);

/* NULL is allowed. */
void pt_fabric_free(struct pt_fabric *fabric);

#endif
