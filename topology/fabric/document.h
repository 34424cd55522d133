/* YAML documents, loaded within limits. Messages start with the line. */
#ifndef PENTAD_TOPOLOGY_FABRIC_DOCUMENT_H
#define PENTAD_TOPOLOGY_FABRIC_DOCUMENT_H

#include <yaml.h>

#include "common/error.h"

/* The caller ends with yaml_document_delete, unless this fails. */
int pt_yaml_load(const char *text, yaml_document_t *document, struct pt_error *error);

int pt_yaml_line(const yaml_node_t *node);

/* Puts the node's line before the message in `error`. */
void pt_yaml_blame(const yaml_node_t *node, struct pt_error *error);

#define pt_yaml_refuse(node, error, ...)                                                           \
    (pt_error_set((error), PT_BAD_INPUT, __VA_ARGS__), pt_yaml_blame((node), (error)), -1)

/* Refuses a node of another type. `what` is its name in the message. */
int pt_yaml_expect(const yaml_node_t *node, yaml_node_type_t type, const char *what,
                   struct pt_error *error);

/* Item `index` of a sequence, or NULL past the last. */
yaml_node_t *pt_yaml_item(yaml_document_t *document, const yaml_node_t *list, int index);

/*
 * Finds the value of each of `keys`, a list that ends in NULL, in any letter case. One that is
 * absent or null gives NULL. Refuses a repeated key and a misspelt one, but passes over others,
 * since each release of Slurm adds some.
 */
int pt_yaml_fields(yaml_document_t *document, const yaml_node_t *mapping, const char *const *keys,
                   yaml_node_t **values, struct pt_error *error);

#endif
