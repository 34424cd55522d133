/* The operands of linear layers in a narrow type: where each lies, and when it is quantised. */
#ifndef PENTAD_WORKER_LAYERS_NARROW_H
#define PENTAD_WORKER_LAYERS_NARROW_H

#include "worker/layers/pass.h"

struct pt_narrow_linear {
    const struct pt_recipe_info *recipe;
    struct pt_rounding rounding;
    char *memory[PT_MATMUL_OPERANDS];
    bool ready[PT_MATMUL_OPERANDS]; /* is quantised already, for the next matmul that takes it */
    bool keeps_weight;              /* both ways round, for the whole step */
    bool keeps_input;               /* transposed, for backward, in the place of the wide one */
};

/* All of a stage's. */
struct pt_narrow_linears {
    struct pt_narrow_linear (*linears)[PT_UNIT_SLOTS]; /* by unit; NULL without a recipe */
    int unit_count;
    struct pt_tensor weights;
};

/* `scratch` is PT_NARROW_SCRATCH. Close it even if this fails. */
int pt_narrow_linears_open(struct pt_narrow_linears *all, const struct pt_replica *replica,
                           const struct pt_shard *shard, struct pt_tensor scratch,
                           struct pt_error *error);
void pt_narrow_linears_close(struct pt_narrow_linears *all, const struct pt_engine *engine);

/* The weights have changed. */
void pt_narrow_linears_expire(struct pt_narrow_linears *all);

/*
 * Gives the narrow ones of a module's `linears` their places for one pass. `where` has the pass's
 * samples and its key, as for dropout.
 */
void pt_narrow_linears_attach(struct pt_narrow_linears *all, const struct pt_pass *pass, int unit,
                              int module, struct pt_dropout_mask where, struct pt_linear *linears);

/*
 * Quantises op.x ahead of its matmuls: as the operand `first`, PT_INPUT or PT_GRADIENT, and as the
 * transposed one after that, or as only one of those.
 */
void pt_narrow_prepare(const struct pt_pass *pass, struct pt_narrow_linear *narrow,
                       struct pt_quantize op, enum pt_matmul_operand first, bool upright,
                       bool transposed);

/* The operand for a matmul that is about to run, from `wide` unless it is ready. */
struct pt_narrow pt_narrow_take(const struct pt_pass *pass, struct pt_narrow_linear *narrow,
                                enum pt_matmul_operand operand, struct pt_tensor wide);

#endif
