/* Placement's estimate, for any stack, of the bytes that a rank sends in a step. */
#ifndef PENTAD_MODEL_TRAFFIC_H
#define PENTAD_MODEL_TRAFFIC_H

#include "model/tensors.h"

enum {
    PT_SIZES_TEXT_SIZE = 160,
    PT_ASSUMED_SEQ = 4096,     /* tokens, unless the model is made for fewer */
    PT_ASSUMED_SEQUENCES = 16, /* per replica and step */
};

struct pt_traffic_job {
    struct pt_model_sizes sizes;
    struct pt_degrees degrees;
    int etp;
    int seq, batch;      /* 0 for those assumed above */
    enum pt_dtype dtype; /* of activations and weights; PT_NO_DTYPE for bf16 */
};

/* Each is 0 where the degree is 1, and at most 2^60. That of pp is for a middle stage. */
struct pt_traffic {
    int64_t tp, cp, dp, pp, ep, edp, etp;
};

/* In integers, so every machine gets the same. Routing is taken to be balanced. */
struct pt_traffic pt_traffic_per_step(const struct pt_traffic_job *job);

/* For the nodes that have not read the model. Returns `text`. */
const char *pt_model_sizes_format(const struct pt_model_sizes *sizes,
                                  char text[PT_SIZES_TEXT_SIZE]);

/* The inverse. False if `text` is anything else. */
bool pt_model_sizes_parse(const char *text, struct pt_model_sizes *sizes);

#endif
