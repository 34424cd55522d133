#include "planner/cost/habits.h"

#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"

/* Assumptions: Python, PyTorch's dispatcher and autograd; and a bare kernel launch. */
#define PYTHON_SECONDS 30e-6
#define NATIVE_SECONDS 5e-6

/*
 * Bytes for each logit. Megatron's loss works in place on one fp32 copy. PyTorch's has that copy,
 * its log-softmax and the gradient.
 */
enum { IN_PLACE_LOSS = 2 + 4, PYTORCH_LOSS = 2 + 3 * 4 };

#define TRANSFORMER_ENGINE                                                                         \
    .fused = true, .best_attention = true, .fused_accumulation = true,                             \
    .operation_seconds = PYTHON_SECONDS, .tensor_overlap = PT_OVERLAP_ALL, .overlaps_data = true,  \
    .overlaps_pipeline = true, .logit_bytes = IN_PLACE_LOSS

/* The first row that matches is meant. The last matches all. */
static const struct pt_habits rows[] = {
    {.stack = "pentad",
     .words = "pentad",
     .ours = true,
     .fused = true,
     .fused_accumulation = true,
     .operation_seconds = NATIVE_SECONDS,
     .tensor_overlap = PT_OVERLAP_BACKWARD,
     .overlaps_data = true,
     .overlaps_pipeline = true,
     .gradient_bytes = 4,
     .wire_bytes = 4,
     .sharded_wire_bytes = 4,
     .logit_bytes = 2},
    /* Its bf16 optimizer keeps each gradient in both widths. A bucket is 5e8 elements. */
    {.stack = "deepspeed",
     .words = "deepspeed|neox",
     .fused_softmax = true,
     .copies_gathered = true,
     .operation_seconds = PYTHON_SECONDS,
     .gradient_bytes = 6,
     .wire_bytes = 4,
     .sharded_wire_bytes = 2,
     .logit_bytes = IN_PLACE_LOSS,
     .bucket_bytes = 5e8 * 4},
    /* Before Transformer Engine. */
    {.stack = "megatron",
     .words = "megatron|nemo|metaseq",
     .early = true,
     .fused_softmax = true,
     .fused_accumulation = true,
     .operation_seconds = PYTHON_SECONDS,
     .tensor_overlap = PT_OVERLAP_BACKWARD,
     .gradient_bytes = 4,
     .wire_bytes = 4,
     .sharded_wire_bytes = 4,
     .logit_bytes = IN_PLACE_LOSS},
    /* NVIDIA's recipes for speed keep gradients in bf16. */
    {.stack = "megatron",
     .words = "nemo|bridge",
     TRANSFORMER_ENGINE,
     .gradient_bytes = 2,
     .wire_bytes = 2,
     .sharded_wire_bytes = 2},
    /* Megatron-FSDP's manual and examples reduce in bf16. */
    {.stack = "megatron",
     .words = "megatron|mcore",
     TRANSFORMER_ENGINE,
     .gradient_bytes = 4,
     .wire_bytes = 4,
     .sharded_wire_bytes = 2},
    /* With torch.compile. */
    {.stack = "torchtitan",
     .words = "titan",
     .fused = true,
     .selection = PT_SELECT_PRODUCTS,
     .operation_seconds = PYTHON_SECONDS,
     .overlaps_data = true,
     .overlaps_pipeline = true,
     .copies_gathered = true,
     .pipeline_unshards = true,
     .gradient_bytes = 4,
     .wire_bytes = 4,
     .sharded_wire_bytes = 4,
     .logit_bytes = PYTORCH_LOSS},
    {.stack = "nanotron",
     .words = "nanotron",
     .operation_seconds = PYTHON_SECONDS,
     .tensor_overlap = PT_OVERLAP_BACKWARD,
     .balances_head = true,
     .gradient_bytes = 4,
     .wire_bytes = 4,
     .sharded_wire_bytes = 4,
     .logit_bytes = PYTORCH_LOSS},
    /* FSDP, with flash-attention's loss, which turns the logits into their gradient. */
    {.stack = "foundry",
     .words = "foundry|composer|mosaic",
     .operation_seconds = PYTHON_SECONDS,
     .overlaps_data = true,
     .gradient_bytes = 4,
     .wire_bytes = 4,
     .sharded_wire_bytes = 2,
     .logit_bytes = 2},
    /* The whole step is one compiled program. */
    {.stack = "xla",
     .words = "xla|jax|maxtext|pax|t5x|levanter",
     .fused = true,
     .best_attention = true,
     .operation_seconds = NATIVE_SECONDS,
     .overlaps_data = true,
     .gradient_bytes = 4,
     .wire_bytes = 2,
     .sharded_wire_bytes = 2,
     .logit_bytes = IN_PLACE_LOSS},
    {.stack = "pytorch",
     .words = "",
     .operation_seconds = PYTHON_SECONDS,
     .overlaps_data = true,
     .copies_gathered = true,
     .pipeline_unshards = true,
     .gradient_bytes = 4,
     .wire_bytes = 4,
     .sharded_wire_bytes = 2,
     .logit_bytes = PYTORCH_LOSS},
};

static bool mentions(const char *framework, const char *words)
{
    while (*words) {
        char word[32];
        int length = (int)strcspn(words, "|");
        snprintf(word, sizeof word, "%.*s", length, words);
        if (strcasestr(framework, word))
            return true;
        words += length + (words[length] == '|');
    }
    return false;
}

const struct pt_habits *pt_habits_of(const char *framework, bool unfused_attention)
{
    const struct pt_habits *row = rows;
    while (row < &rows[PT_COUNT(rows) - 1] &&
           ((row->early && !unfused_attention) || !mentions(framework, row->words)))
        row++;
    return row;
}
