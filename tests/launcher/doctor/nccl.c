/* A stand-in for NCCL or RCCL, whose version is the number in NCCL_STAND_IN. "crash" crashes. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

__attribute__((visibility("default"))) int ncclGetVersion(int *version);

int ncclGetVersion(int *version)
{
    const char *code = getenv("NCCL_STAND_IN");
    if (!code)
        return 1;
    if (!strcmp(code, "crash"))
        raise(SIGKILL);
    *version = (int)strtol(code, NULL, 10);
    return 0;
}
