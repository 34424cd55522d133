/* The TCP ports that a site lets us listen on. */
#ifndef PENTAD_COMMON_PORTS_H
#define PENTAD_COMMON_PORTS_H

#include "common/error.h"

/* Inclusive. All zeros is port 0 alone, for which the kernel picks a free one. */
struct pt_ports {
    int first, last;
};

/* Reads "A-B". */
int pt_ports_parse(const char *text, struct pt_ports *ports, struct pt_error *error);

static inline int pt_ports_count(struct pt_ports ports)
{
    return ports.last - ports.first + 1;
}

/*
 * Attempts 0 to count - 1 give each port once. The order depends on the process id, so steps that
 * start together on a node try different ones.
 */
int pt_ports_candidate(struct pt_ports ports, int attempt);

#endif
