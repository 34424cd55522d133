/* usage: probe NAME sound|flawed */
#include <cstdio>
#include <cstdlib>
#include <string>

#include "tests/gpusim/probe/probe.h"

void must(int status)
{
    if (status == 0)
        return;
    printf("a call failed with status %d\n", status);
    exit(1);
}

cudaStream_t new_stream()
{
    cudaStream_t stream = nullptr;
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

int main(int argc, char **argv)
{
    std::string name = argc == 3 ? argv[1] : "", version = argc == 3 ? argv[2] : "";
    for (auto list : {kernel_probes, runtime_probes, nccl_probes, narrow_probes, cudnn_probes}) {
        for (const Probe &probe : list ? list() : std::vector<Probe>()) {
            if (name != probe.name || (version != "sound" && version != "flawed"))
                continue;
            if (probe.run(version == "flawed"))
                return 0;
            puts("wrong answer");
            return 1;
        }
    }
    fputs("usage: probe NAME sound|flawed\n", stderr);
    return 2;
}
