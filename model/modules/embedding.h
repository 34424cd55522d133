/* The model's two ends: the embedding and the head. Tensor ranks divide the vocabulary. */
#ifndef PENTAD_MODEL_MODULES_EMBEDDING_H
#define PENTAD_MODEL_MODULES_EMBEDDING_H

#include "model/modules/module.h"

extern const struct pt_module pt_embedding_module, pt_head_module;

enum { PT_TOKEN_TABLE, PT_POSITION_TABLE };
enum { PT_POSITIONS }; /* two rows, unless the batch has them: the positions, and their order */

/* The head begins as a block does, with PT_BLOCK_NORM, PT_NORM_STATS and PT_NORMED. */
enum { PT_UNEMBEDDING = PT_BLOCK_PARAMETERS };
enum {
    PT_LOGITS = PT_BLOCK_BUFFERS, /* of shard.head_rows tokens; replaced by their gradient */
    PT_LOGIT_STATS,
};

#endif
