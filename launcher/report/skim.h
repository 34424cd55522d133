/*
 * Finds the members of a JSON object in place. A week's metrics are a gigabyte, nearly all of it
 * numbers, and building a tree for each line takes several times as long as this. Inside a member's
 * value it checks only that strings and brackets close; Jansson reads those that hold text.
 */
#ifndef PENTAD_LAUNCHER_REPORT_SKIM_H
#define PENTAD_LAUNCHER_REPORT_SKIM_H

#include <jansson.h>
#include <stdbool.h>

enum { PT_MAX_MEMBERS = 64 };

/* These point into the text. */
struct pt_member {
    const char *key, *value;
    size_t key_size, value_size;
};

struct pt_members {
    int count; /* any beyond PT_MAX_MEMBERS are passed over */
    struct pt_member members[PT_MAX_MEMBERS];
};

/* Returns what follows the object and any space, or NULL if `text` starts with no whole object. */
const char *pt_skim(const char *text, struct pt_members *object);

/* NULL if it is not there, which the functions below take. */
const struct pt_member *pt_skim_find(const struct pt_members *object, const char *key);

/* Leaves `object` empty if the member is none. */
void pt_skim_object(const struct pt_member *member, struct pt_members *object);

/* NAN unless it is a finite number. True is 1. */
double pt_skim_number(const struct pt_member *member);

/* The member as an object that the caller owns, or NULL. */
json_t *pt_skim_tree(const struct pt_member *member);

#endif
