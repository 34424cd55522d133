/* What the tests of the topology library share. */
#ifndef PENTAD_TESTS_TOPOLOGY_HELPERS_H
#define PENTAD_TESTS_TOPOLOGY_HELPERS_H

#include "tests/common/unit.h"

#include "tests/topology/draw.h"

/* For a call that takes `&error`. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct pt_error error;                                                                     \
        if (call) {                                                                                \
            fail_msg("%s", error.message);                                                         \
            __builtin_unreachable();                                                               \
        }                                                                                          \
    } while (0)

static inline struct pt_spec spec_of(const char *text)
{
    struct pt_spec spec;
    assert_ok(pt_spec_parse(text, &spec, &error));
    return spec;
}

#endif
