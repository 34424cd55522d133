#include "planner/cost/frameworks.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "planner/csv.h"

/*
 * Bytes for each logit. Megatron's loss works in place on one fp32 copy. PyTorch's has that copy,
 * its log-softmax and the gradient.
 */
enum { IN_PLACE_LOSS = 2 + 4, PYTORCH_LOSS = 2 + 3 * 4 };

#define TRANSFORMER_ENGINE                                                                         \
    .fused = true, .best_attention = true, .fused_accumulation = true,                             \
    .tensor_overlap = PT_OVERLAP_ALL, .overlaps_data = true, .overlaps_pipeline = true,            \
    .logit_bytes = IN_PLACE_LOSS

/* The first row that matches is meant. The last matches all. */
static const struct pt_framework_profile rows[] = {
    {.stack = "pentad",
     .words = "pentad",
     .ours = true,
     .fused = true,
     .fused_accumulation = true,
     .native = true,
     .tensor_overlap = PT_OVERLAP_BACKWARD,
     .overlaps_data = true,
     .overlaps_pipeline = true,
     .gradient_bytes = {.kept = 4, .sent = 4, .sent_sharded = 4},
     .logit_bytes = 2},
    /* Its bf16 optimizer keeps each gradient in both widths. A bucket is 5e8 elements. */
    {.stack = "deepspeed",
     .words = "deepspeed|neox",
     .fused_softmax = true,
     .copies_gathered = true,
     .gradient_bytes = {.kept = 6, .sent = 4, .sent_sharded = 2},
     .logit_bytes = IN_PLACE_LOSS,
     .bucket_bytes = 5e8 * 4},
    /* Before Transformer Engine. */
    {.stack = "megatron",
     .words = "megatron|nemo|metaseq",
     .early = true,
     .fused_softmax = true,
     .fused_accumulation = true,
     .tensor_overlap = PT_OVERLAP_BACKWARD,
     .gradient_bytes = {.kept = 4, .sent = 4, .sent_sharded = 4},
     .logit_bytes = IN_PLACE_LOSS},
    /* NVIDIA's recipes for speed keep gradients in bf16. */
    {.stack = "megatron",
     .words = "nemo|bridge",
     TRANSFORMER_ENGINE,
     .gradient_bytes = {.kept = 2, .sent = 2, .sent_sharded = 2}},
    /* Megatron-FSDP's manual and examples reduce in bf16. */
    {.stack = "megatron",
     .words = "megatron|mcore",
     TRANSFORMER_ENGINE,
     .gradient_bytes = {.kept = 4, .sent = 4, .sent_sharded = 2}},
    /* With torch.compile. */
    {.stack = "torchtitan",
     .words = "titan",
     .fused = true,
     .selection = PT_SELECT_MATMULS,
     .overlaps_data = true,
     .overlaps_pipeline = true,
     .copies_gathered = true,
     .pipeline_unshards = true,
     .gradient_bytes = {.kept = 4, .sent = 4, .sent_sharded = 4},
     .logit_bytes = PYTORCH_LOSS},
    {.stack = "nanotron",
     .words = "nanotron",
     .tensor_overlap = PT_OVERLAP_BACKWARD,
     .balances_head = true,
     .gradient_bytes = {.kept = 4, .sent = 4, .sent_sharded = 4},
     .logit_bytes = PYTORCH_LOSS},
    /* FSDP, with flash-attention's loss, which turns the logits into their gradient. */
    {.stack = "foundry",
     .words = "foundry|composer|mosaic",
     .overlaps_data = true,
     .gradient_bytes = {.kept = 4, .sent = 4, .sent_sharded = 2},
     .logit_bytes = 2},
    /* The whole step is one compiled program. */
    {.stack = "xla",
     .words = "xla|jax|maxtext|pax|t5x|levanter",
     .fused = true,
     .best_attention = true,
     .native = true,
     .overlaps_data = true,
     .gradient_bytes = {.kept = 4, .sent = 2, .sent_sharded = 2},
     .logit_bytes = IN_PLACE_LOSS},
    {.stack = "pytorch",
     .words = "",
     .overlaps_data = true,
     .copies_gathered = true,
     .pipeline_unshards = true,
     .gradient_bytes = {.kept = 4, .sent = 4, .sent_sharded = 2},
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

/* By any name that a table gives it; for one that we do not know, a typical PyTorch trainer's. */
static const struct pt_framework_profile *profile_of(const char *framework, bool unfused_attention)
{
    const struct pt_framework_profile *row = rows;
    while (row < &rows[PT_COUNT(rows) - 1] &&
           ((row->early && !unfused_attention) || !mentions(framework, row->words)))
        row++;
    return row;
}

enum { MOST_ROWS = 1024 }; /* a later one may replace an earlier one's stack */

extern const unsigned char pt_calibration_csv[];

#define FIELD(name) offsetof(struct pt_software, name)

static const struct pt_column columns[] = {
    {"stack", PT_CELL_TEXT, FIELD(name), PT_SOFTWARE_NAME_SIZE, true},
    {"runs", PT_CELL_COUNT, FIELD(runs), INT_MAX, true},
    {"kernel_speed", PT_CELL_FACTOR, FIELD(constants[PT_KERNEL_SPEED]), 1, true},
    {"network_speed", PT_CELL_FACTOR, FIELD(constants[PT_NETWORK_SPEED]), 1, true},
    {"launch_speed", PT_CELL_FACTOR, FIELD(constants[PT_LAUNCH_SPEED]), 1, true},
    {0},
};

/* So that it needs no quotes in a file. Letters of other scripts stay, to tell names apart. */
static void tidy_name(char *name)
{
    for (char *at = pt_make_plain(name); *at; at++)
        if (isascii(*at))
            *at = (char)(isalnum(*at) ? tolower(*at) : '-');
}

static int find_stack(const struct pt_calibration *calibration, const char *name)
{
    int i = 0;
    while (i < calibration->count && strcasecmp(calibration->stacks[i].name, name) != 0)
        i++;
    return i;
}

int pt_calibration_put(struct pt_calibration *calibration, const struct pt_software *software,
                       struct pt_error *error)
{
    int i = find_stack(calibration, software->name);
    if (i == PT_MAX_CALIBRATED)
        return pt_refuse(error, "there are over %d stacks; leave some out", PT_MAX_CALIBRATED);
    calibration->stacks[i] = *software;
    calibration->count += i == calibration->count;
    return 0;
}

static int add_row(void *calibration, const struct pt_csv *csv, struct pt_error *error)
{
    struct pt_software software = {0};
    if (pt_csv_fill(csv, &software, error))
        return -1;
    if (!*software.name)
        return pt_refuse(error, "the stack has no name; give it one");
    tidy_name(software.name);
    for (int i = 0; i < PT_CONSTANT_COUNT; i++) {
        double value = software.constants[i];
        if (value < 1 / PT_CONSTANT_RANGE || value > PT_CONSTANT_RANGE)
            return pt_refuse(error, "%s is %g; give a factor from %g to %g", columns[2 + i].name,
                             value, 1 / PT_CONSTANT_RANGE, PT_CONSTANT_RANGE);
    }
    return pt_calibration_put(calibration, &software, error);
}

int pt_calibration_read(const char *path, struct pt_calibration *calibration,
                        struct pt_error *error)
{
    const struct pt_csv_reader reader = {columns, add_row, calibration, MOST_ROWS};
    calibration->count = 0;
    path = path ? path : getenv("PENTAD_CALIBRATION");
    if (pt_csv_read("the built-in calibration", (const char *)pt_calibration_csv, &reader, error))
        return -1;
    return path && *path ? pt_csv_read(path, NULL, &reader, error) : 0;
}

static bool write_rows(FILE *out, const struct pt_calibration *calibration)
{
    fputs("# Written by `pentad plan --replay RUNS --calibrate FILE`. See docs/cost-model.md.\n"
          "format",
          out);
    for (const struct pt_column *column = columns; column->name; column++)
        fprintf(out, ",%s", column->name);
    for (int i = 0; i < calibration->count; i++) {
        const struct pt_software *stack = &calibration->stacks[i];
        fprintf(out, "\n%d,%s,%d", PT_CSV_FORMAT, stack->name, stack->runs);
        for (int c = 0; c < PT_CONSTANT_COUNT; c++)
            fprintf(out, ",%.3f", stack->constants[c]);
    }
    fputc('\n', out);
    return !fflush(out) && !ferror(out) && !fsync(fileno(out));
}

int pt_calibration_write(const char *path, const struct pt_calibration *calibration,
                         struct pt_error *error)
{
    struct pt_calibration all = {0};
    if (pt_path_exists(path) &&
        pt_csv_read(path, NULL, &(struct pt_csv_reader){columns, add_row, &all, MOST_ROWS}, error))
        return pt_refuse(error, "%s is not a calibration, so it stays as it is; name another file",
                         path);
    for (int i = 0; i < calibration->count; i++)
        if (pt_calibration_put(&all, &calibration->stacks[i], error))
            return -1;
    char draft[PATH_MAX];
    if (pt_path_format(draft, error, "%s.%d.new", path, (int)getpid()))
        return -1;
    FILE *out = fopen(draft, "wxe");
    if (!out)
        return pt_refuse(error, "cannot write %s: %s; name another file", path, strerror(errno));
    bool written = write_rows(out, &all);
    if (!fclose(out) && written && !rename(draft, path))
        return 0;
    pt_error_set(error, PT_FAILED, "cannot write %s: %s", path, strerror(errno));
    unlink(draft);
    return -1;
}

/*
 * Of factors, so the middle of two is their geometric mean. 1 if there are none. A constant that
 * a stack's runs did not show is exactly 1, and has no say.
 */
static double median(const struct pt_calibration *calibration, enum pt_constant constant)
{
    double sorted[PT_MAX_CALIBRATED];
    int count = 0;
    for (int i = 0; i < calibration->count; i++) {
        double value = calibration->stacks[i].constants[constant];
        if (value == 1)
            continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1] > value; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = value;
    }
    return count > 0 ? sqrt(sorted[(count - 1) / 2] * sorted[count / 2]) : 1;
}

struct pt_software pt_software_named(const struct pt_calibration *calibration,
                                     const char *framework, bool unfused_attention)
{
    const struct pt_framework_profile *profile = profile_of(framework, unfused_attention);
    struct pt_software software = {0};
    snprintf(software.name, sizeof software.name, "%s",
             *profile->words || !*framework ? profile->stack : framework);
    tidy_name(software.name);

    int found = find_stack(calibration, software.name);
    if (found < calibration->count)
        software = calibration->stacks[found];
    else
        for (int i = 0; i < PT_CONSTANT_COUNT; i++)
            software.constants[i] = median(calibration, i);
    software.profile = profile;
    return software;
}

struct pt_software pt_software_of(const struct pt_calibration *calibration, enum pt_stack stack)
{
    return pt_software_named(calibration, pt_stack_name(stack), false);
}
