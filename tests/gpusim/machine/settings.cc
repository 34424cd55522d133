#include "tests/gpusim/machine/settings.h"

#include <cstdlib>
#include <map>
#include <sstream>
#include <unistd.h>

#include "tests/gpusim/machine/report.h"

extern "C" {
#include "common/text.h"
}

namespace gpusim
{

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value ? value : otherwise;
}

static uint64_t read_seed()
{
    const char *text = variable("PENTAD_SIM_SEED", "1");
    int64_t seed = 0;
    if (!pt_parse_integer(text, 0, INT64_MAX, &seed)) {
        report(format("PENTAD_SIM_SEED is '%s'; use a whole number, 0 or more", text));
        exit(PT_BAD_INPUT);
    }
    return seed;
}

static std::vector<std::string> read_devices()
{
    const char *node = variable("NCCL_HOSTID", variable("SLURMD_NODENAME", "this machine"));
    std::istringstream list(variable("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"));
    std::vector<std::string> devices;
    /* As in CUDA, the list ends at the first entry that names no device. */
    for (std::string entry; std::getline(list, entry, ',');) {
        int64_t index = 0;
        if (!pt_parse_integer(entry.c_str(), 0, INT32_MAX, &index) && entry.rfind("GPU-", 0) != 0)
            break;
        devices.push_back(format("GPU %s of %s", entry.c_str(), node));
    }
    return devices;
}

static std::string read_trace()
{
    const char *directory = variable("PENTAD_SIM_TRACE", ""), *rank = getenv("RANK");
    if (!*directory)
        return "";
    return directory +
           (rank ? format("/rank-%s.jsonl", rank) : format("/process-%d.jsonl", getpid()));
}

static Architecture read_architecture()
{
    constexpr Architecture known[] = {{80, 164 << 10}, {86, 100 << 10},  {89, 100 << 10},
                                      {90, 228 << 10}, {100, 228 << 10}, {120, 100 << 10}};
    const char *text = variable("PENTAD_SIM_ARCH", "86");
    for (const Architecture &architecture : known)
        if (std::to_string(architecture.number) == text)
            return architecture;
    report(format("PENTAD_SIM_ARCH is '%s'; use 80, 86, 89, 90, 100 or 120", text));
    exit(PT_BAD_INPUT);
}

static Faults read_faults()
{
    Faults faults = {};
    const std::map<std::string, bool *> known = {
        {"cublaslt", &faults.cublaslt},
        {"cudnn-forward", &faults.cudnn_forward},
        {"cudnn-backward", &faults.cudnn_backward},
        {"cublaslt-choice", &faults.cublaslt_choice},
        {"cublaslt-narrow", &faults.cublaslt_narrow},
        {"cublaslt-narrow-plan", &faults.cublaslt_narrow_plan},
        {"cutlass", &faults.cutlass},
        {"cudnn-plan", &faults.cudnn_plan}};
    std::istringstream list(variable("PENTAD_SIM_FAULT", ""));
    for (std::string name; std::getline(list, name, ',');) {
        if (!known.count(name)) {
            report(format("PENTAD_SIM_FAULT has '%s'; use cublaslt, cublaslt-choice, "
                          "cublaslt-narrow, cublaslt-narrow-plan, cudnn-forward, cudnn-backward, "
                          "cudnn-plan or cutlass",
                          name.c_str()));
            exit(PT_BAD_INPUT);
        }
        *known.at(name) = true;
    }
    return faults;
}

Settings read_settings()
{
    uint64_t seed = read_seed();
    return {seed,
            seed % 2 == 0,
            read_devices(),
            read_trace(),
            read_architecture(),
            read_faults(),
            variable("PENTAD_SIM_WRONG_SUMS", "")};
}

float Settings::drift() const
{
    return !failing.empty() && !access(failing.c_str(), F_OK) ? 1 + 0x1p-12F : 1;
}

} // namespace gpusim
