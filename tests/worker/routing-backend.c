/*
 * The backend $ROUTING_BACKEND, which records every choice of experts in the file $RECORD_ROUTES,
 * or follows those in $IMPOSE_ROUTES. The rank's number is appended to both names. In bf16 a near
 * tie can fall the other way, after which two backends' gradients cannot be compared.
 *
 * It leaves alone a token that was routed as recorded, and prints how many were not.
 */
#include "kernels/backend.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The header's is constant, and this one is filled in on loading. */
__attribute__((visibility("default"))) struct pt_backend wrapper __asm__("pentad_backend");

static const struct pt_backend *real;
static struct pt_compute_api compute;
static FILE *routes;
static bool imposing;
static long tokens, overruled;

static void *fetch(struct pt_device *device, struct pt_tensor tensor)
{
    struct pt_error error;
    void *host = calloc(tensor.rows * tensor.stride, pt_dtype_size(tensor.type));
    if (!host)
        abort();
    real->device->download(device, host, pt_reshape(tensor, tensor.rows, tensor.stride));
    if (real->device->synchronize(device, &error))
        abort();
    return host;
}

static bool same_experts(const int32_t *a, const int32_t *b, int64_t k)
{
    int64_t shared = 0;
    for (int64_t i = 0; i < k * k; i++)
        shared += a[i / k] == b[i % k];
    return shared == k;
}

static void impose(struct pt_device *device, const struct pt_routing *op, int32_t *choices,
                   const int32_t *wanted)
{
    float *probabilities = fetch(device, op->probabilities), *weights = fetch(device, op->weights);
    float *counts = fetch(device, op->counts);
    int64_t k = op->choices.cols;
    for (int64_t row = 0; row < op->choices.rows; row++, tokens++) {
        if (same_experts(choices + row * k, wanted + row * k, k))
            continue;
        const float *p = probabilities + row * op->probabilities.stride;
        float *count = counts + (op->first_row + row) / op->length * op->counts.stride, sum = 0;
        for (int64_t i = row * k; i < (row + 1) * k; i++) {
            count[choices[i]]--;
            count[wanted[i]]++;
            choices[i] = wanted[i];
            sum += p[wanted[i]];
        }
        for (int64_t i = row * k; i < (row + 1) * k; i++)
            weights[i] = op->scale * p[wanted[i]] / (op->raw_weights ? 1 : sum);
        overruled++;
    }
    real->device->upload(device, op->choices, choices);
    real->device->upload(device, op->weights, weights);
    real->device->upload(device, op->counts, counts);
    free(probabilities);
    free(weights);
    free(counts);
}

/* Each record begins with its shape, which tells a step's calls from those of the self-test. */
static void route(struct pt_device *device, const struct pt_routing *op)
{
    const int64_t shape[] = {op->choices.rows, op->choices.cols, op->counts.cols, op->length};
    size_t count = pt_tensor_count(op->choices);
    int64_t next[4];
    long at = ftell(routes);
    real->compute->route(device, op);
    if (imposing &&
        (!fread(next, sizeof next, 1, routes) || memcmp(next, shape, sizeof next) != 0)) {
        fseek(routes, at, SEEK_SET);
        return;
    }
    int32_t *choices = fetch(device, op->choices), *wanted = calloc(count, sizeof *wanted);
    if (!wanted || (imposing ? fread(wanted, sizeof *wanted, count, routes) != count
                             : !fwrite(shape, sizeof shape, 1, routes) ||
                                   fwrite(choices, sizeof *choices, count, routes) != count))
        abort();
    if (imposing)
        impose(device, op, choices, wanted);
    free(choices);
    free(wanted);
}

__attribute__((constructor)) static void wrap(void)
{
    struct pt_error error;
    char path[PATH_MAX];
    const char *name = getenv("ROUTING_BACKEND"), *rank = getenv("RANK");
    const char *recorded = getenv("RECORD_ROUTES"), *imposed = getenv("IMPOSE_ROUTES");
    imposing = imposed;
    if (!name || (!recorded && !imposed) || pt_backend_load(name, &real, &error))
        abort();
    snprintf(path, sizeof path, "%s%s", imposing ? imposed : recorded, rank ? rank : "0");
    routes = fopen(path, imposing ? "rb" : "wb");
    if (!routes)
        abort();
    wrapper = *real;
    compute = *real->compute;
    compute.route = route;
    wrapper.compute = &compute;
}

__attribute__((destructor)) static void report(void)
{
    if (imposing)
        printf("overruled %ld of %ld\n", overruled, tokens);
    fclose(routes);
}
