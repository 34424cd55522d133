/* cuDNN's backend descriptors: a type, and attributes that are arrays. */
#ifndef PENTAD_TESTS_GPUSIM_CUDNN_DESCRIPTOR_H
#define PENTAD_TESTS_GPUSIM_CUDNN_DESCRIPTOR_H

#include <cstring>
#include <cudnn.h>
#include <map>
#include <memory>
#include <vector>

#include "tests/gpusim/machine/report.h"

/* From this release on, an unmasked forward pass is one operation. */
#define GPUSIM_HAS_SDPA_OPERATION (CUDNN_VERSION >= 91500)

namespace gpusim::cudnn
{

struct Descriptor;
struct Graph;

struct Attribute {
    cudnnBackendAttributeType_t type;
    int64_t count;
    std::vector<char> bytes;
    /* In place of `bytes`. They are copies, so the caller may destroy its own. */
    std::vector<std::shared_ptr<const Descriptor>> descriptors;
};

struct Descriptor {
    cudnnBackendDescriptorType_t type;
    bool finalized = false;
    std::map<cudnnBackendAttributeName_t, Attribute> attributes = {};
    std::shared_ptr<const Graph> graph =
        {}; /* of an operation graph, and all that is made of one */

    void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t value_type,
             int64_t count, const void *values);

    bool has(cudnnBackendAttributeName_t name) const
    {
        return attributes.count(name) != 0;
    }

    /* These refuse an attribute that was not set. */
    const Attribute &attribute(cudnnBackendAttributeName_t name) const;
    const Descriptor &child(cudnnBackendAttributeName_t name) const;

    template <typename T>
    std::vector<T> values(cudnnBackendAttributeName_t name) const
    {
        const std::vector<char> &bytes = attribute(name).bytes;
        std::vector<T> array(attribute(name).count);
        std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char *>(array.data()));
        return array;
    }

    template <typename T>
    T value(cudnnBackendAttributeName_t name) const
    {
        return values<T>(name).at(0);
    }

    bool flag(cudnnBackendAttributeName_t name) const
    {
        return has(name) && value<char>(name);
    }
};

/* Refuses NULL, and with `finalized` one that is not. */
Descriptor &descriptor_of(cudnnBackendDescriptor_t handle, bool finalized);

/* Refuses what a caller may not set, or what is not simulated. */
void check_settable(const Descriptor &descriptor, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type);

} // namespace gpusim::cudnn

#endif
