#include "common/secret.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "common/text.h"

int pt_secret_make(char secret[PT_SECRET_SIZE], struct pt_error *error)
{
    unsigned char bytes[PT_SECRET_SIZE / 2];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return pt_fail(error, "cannot get random bytes for the step's secret: %s", strerror(errno));
    secret[0] = '\0';
    for (size_t i = 0; i < sizeof bytes; i++)
        pt_append(secret, PT_SECRET_SIZE, "%02x", bytes[i]);
    return 0;
}
