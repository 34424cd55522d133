/* The nonlinearity between an MLP's two matmuls. */
#ifndef PENTAD_COMMON_ACTIVATION_H
#define PENTAD_COMMON_ACTIVATION_H

enum pt_activation_kind {
    PT_SILU,
    PT_GELU_TANH,
    PT_GELU_ERF, /* the exact one */
    /* gpt-oss's: with g = min(gate, limit), g * sigmoid(alpha * g) * (clamp(up, limit) + 1). */
    PT_CLAMPED_SWIGLU,
};

struct pt_activation_function {
    enum pt_activation_kind kind;
    double alpha, limit; /* of PT_CLAMPED_SWIGLU */
};

#endif
