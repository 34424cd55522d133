#include "common/ports.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

enum {
    FIRST_UNPRIVILEGED = 1024,
    STRIDE = 65537, /* a prime above any count, so it visits every port */
};

int pt_ports_parse(const char *text, struct pt_ports *ports, struct pt_error *error)
{
    const char *dash = strchr(text, '-');
    char head[8];
    int64_t first, last;
    if (!dash ||
        snprintf(head, sizeof head, "%.*s", (int)(dash - text), text) >= (int)sizeof head ||
        !pt_parse_integer(head, FIRST_UNPRIVILEGED, UINT16_MAX, &first) ||
        !pt_parse_integer(dash + 1, first, UINT16_MAX, &last))
        return pt_refuse(error,
                         "'%s' is not a range of ports within %d-%d; write, say, 20000-20999", text,
                         FIRST_UNPRIVILEGED, UINT16_MAX);
    *ports = (struct pt_ports){(int)first, (int)last};
    return 0;
}

int pt_ports_candidate(struct pt_ports ports, int attempt)
{
    return ports.first + (int)((getpid() + (int64_t)attempt * STRIDE) % pt_ports_count(ports));
}
