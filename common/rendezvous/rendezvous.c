#include "common/rendezvous/rendezvous.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { TEXT_SIZE = sizeof "local:65535:" + PT_SECRET_SIZE };

static const char *const kinds[] = {[PT_INVITATION_OFFERED] = "auto",
                                    [PT_INVITATION_BINDING] = "tcp",
                                    [PT_INVITATION_LOCAL] = "local"};

int pt_rendezvous_open(const struct pt_rendezvous_options *options, struct pt_server **server,
                       struct pt_error *error)
{
    char secret[PT_SECRET_SIZE], text[TEXT_SIZE];
    struct pt_server_options server_options = {.address = options->address,
                                               .ports = options->ports,
                                               .secret = secret,
                                               .largest_part = PT_LARGEST_RECORD,
                                               .end_job = options->end_step};
    if (pt_secret_make(secret, error) || pt_server_open(&server_options, server, error))
        return -1;
    snprintf(text, sizeof text, "%s:%u:%s", kinds[options->kind], (uint16_t)pt_server_port(*server),
             secret);
    if (!setenv(PT_RENDEZVOUS_VARIABLE, text, 1))
        return 0;
    pt_server_close(*server);
    *server = NULL;
    return pt_out_of_memory(error);
}

bool pt_invitation_take(struct pt_invitation *invitation)
{
    const char *value = getenv(PT_RENDEZVOUS_VARIABLE);
    char text[TEXT_SIZE], *rest = text;
    snprintf(text, sizeof text, "%s", value ? value : "");
    unsetenv(PT_RENDEZVOUS_VARIABLE);

    const char *mode = strsep(&rest, ":"), *port = strsep(&rest, ":");
    int64_t number;
    if (!rest || strlen(rest) != PT_SECRET_SIZE - 1 ||
        !pt_parse_integer(port, 1, UINT16_MAX, &number))
        return false;
    *invitation = (struct pt_invitation){.port = (int)number};
    for (int kind = 0; kind < PT_COUNT(kinds); kind++)
        if (!strcmp(mode, kinds[kind]))
            invitation->kind = kind;
    memcpy(invitation->secret, rest, PT_SECRET_SIZE);
    return true;
}
