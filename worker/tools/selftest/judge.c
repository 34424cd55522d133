/* Holds what the tested backend left in each allocation against what it should have. */
#include <inttypes.h>
#include <math.h>

#include "common/arithmetic.h"
#include "worker/tools/selftest/trial.h"

struct verdict {
    double worst; /* error as a share of what is allowed */
    const char *fault;
    const struct pt_buffer *buffer;
    int64_t at;
    union pt_word wanted;
};

bool pt_accept_anything(const struct pt_trial *trial, const union pt_word *row)
{
    (void)trial, (void)row;
    return true;
}

static void note(struct verdict *verdict, struct verdict candidate)
{
    if (candidate.worst > verdict->worst)
        *verdict = candidate;
}

static void require_unchanged(const struct pt_buffer *buffer, int64_t first, int64_t end,
                              const char *fault, struct verdict *verdict)
{
    for (int64_t at = first; at < end; at++)
        if (buffer->got[at].bits != buffer->before[at].bits)
            note(verdict, (struct verdict){INFINITY, fault, buffer, at, buffer->before[at]});
}

static double root_mean_square(const union pt_word *words, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (double)words[i].real * words[i].real;
    return sqrt(sum / count);
}

/* A bf16 may be off by 1 to 2 ulp, of which its rounding takes half of one. */
static double share_of_allowed(const struct pt_operand *operand, union pt_word got,
                               union pt_word wanted, double span_size)
{
    const struct pt_tolerance *tolerance = &operand->tolerance;
    if (operand->type == PT_INT32)
        return got.integer == wanted.integer ? 0 : INFINITY;
    if (tolerance->exact && operand->type == PT_BF16)
        wanted.real = pt_bf16_to_float(pt_bf16_from_float(wanted.real));
    if (got.real == wanted.real)
        return 0;
    if (tolerance->exact || !isfinite(got.real) || !isfinite(wanted.real))
        return INFINITY;
    double rounding = operand->type == PT_BF16 ? 0x1p-7 : 0x1p-22;
    double allowed = (rounding + tolerance->relative) * fabsf(wanted.real) + tolerance->absolute +
                     tolerance->of_span * span_size;
    return fabs((double)got.real - wanted.real) / allowed;
}

static void compare_row(const struct pt_buffer *buffer, int64_t first, struct verdict *verdict)
{
    const struct pt_operand *operand = &buffer->operand;
    int span = operand->tolerance.span;
    double span_size = 0;
    for (int64_t at = first; at < first + operand->cols; at++) {
        union pt_word wanted = buffer->wanted[at];
        if (span && (at - first) % span == 0)
            span_size = root_mean_square(buffer->wanted + at, span);
        if (operand->role == PT_WRITTEN && wanted.bits == buffer->before[at].bits)
            require_unchanged(buffer, at, at + 1, "was written out of range", verdict);
        else
            note(verdict,
                 (struct verdict){share_of_allowed(operand, buffer->got[at], wanted, span_size),
                                  "is wrong", buffer, at, wanted});
    }
}

static void judge_buffer(const struct pt_trial *trial, const struct pt_buffer *buffer,
                         struct verdict *verdict)
{
    static const char outside[] = "was written outside its window";
    const struct pt_operand *operand = &buffer->operand;
    if (operand->role == PT_READ) {
        require_unchanged(buffer, 0, buffer->size, "is an input, and was changed", verdict);
        return;
    }
    int64_t checked = 0;
    for (int64_t row = 0; row < operand->rows; row++) {
        int64_t first = buffer->offset + row * buffer->stride;
        require_unchanged(buffer, checked, first, outside, verdict);
        if (!operand->accept)
            compare_row(buffer, first, verdict);
        else if (!operand->accept(trial, buffer->got + first))
            note(verdict, (struct verdict){INFINITY, "has a row that breaks the contract", buffer,
                                           first, buffer->wanted[first]});
        checked = first + operand->cols;
    }
    require_unchanged(buffer, checked, buffer->size, outside, verdict);
}

static double value_of(union pt_word word, enum pt_dtype type)
{
    return type == PT_INT32 ? (double)word.integer : word.real;
}

double pt_trial_judge(const struct pt_trial *trial, struct pt_error *error)
{
    if (trial->failure.status != PT_OK) {
        *error = trial->failure;
        return INFINITY;
    }
    struct verdict verdict = {0};
    for (int i = 0; i < trial->buffer_count; i++)
        judge_buffer(trial, &trial->buffers[i], &verdict);
    if (verdict.worst <= 1 || !verdict.buffer)
        return verdict.worst;

    const struct pt_buffer *buffer = verdict.buffer;
    const struct pt_operand *operand = &buffer->operand;
    int64_t index = verdict.at - buffer->offset, stride = pt_max(1, buffer->stride);
    pt_error_set(error, PT_FAILED,
                 "%s (%s, %" PRId64 " x %" PRId64 ", stride %" PRId64 ") %s: [%" PRId64 ", %" PRId64
                 "] is %.8g instead of %.8g; do not train with this backend on this device",
                 operand->name, pt_dtype_name(operand->type), operand->rows, operand->cols,
                 buffer->stride, verdict.fault, index / stride, index % stride,
                 value_of(buffer->got[verdict.at], operand->type),
                 value_of(verdict.wanted, operand->type));
    return verdict.worst;
}
