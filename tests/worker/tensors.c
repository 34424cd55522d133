/*
 * Safetensors files, for the training tests.
 *
 *   tensors compare FILE REFERENCE RELATIVE ABSOLUTE
 *       Fails unless both have the same tensors, and for each, in the 2-norm,
 *       |tensor - reference| <= RELATIVE |reference| + ABSOLUTE |the whole reference|.
 *   tensors zeros FILE              Lists the tensors that are all zero.
 *   tensors clear FILE NEW SUFFIX   Copies FILE, with zeros in tensors whose names end so.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "worker/checkpoint/safetensors.h"

static struct pt_error error;

static void require(bool fine)
{
    if (fine)
        return;
    fprintf(stderr, "tensors: %s\n", error.message);
    exit(EXIT_FAILURE);
}

static struct pt_safetensors *open_files(const char *path)
{
    struct pt_safetensors *files;
    require(!pt_safetensors_open(path, &files, &error));
    return files;
}

static struct pt_stored_box whole(const struct pt_stored_tensor *tensor)
{
    return (struct pt_stored_box){0, tensor->rows, 0, tensor->cols};
}

/* The tensor with the name and shape of `like`. */
static float *read_like(struct pt_safetensors *files, const struct pt_stored_tensor *like)
{
    int index = pt_safetensors_find(files, like->name);
    pt_error_set(&error, PT_FAILED, "%s is missing, or has another shape", like->name);
    require(index >= 0);
    const struct pt_stored_tensor *found = pt_safetensors_tensor(files, index);
    require(found->rows == like->rows && found->cols == like->cols &&
            found->dimensions == like->dimensions);
    struct pt_stored_box box = whole(like);
    float *values = malloc(box.rows * box.cols * sizeof *values);
    require(values && !pt_safetensors_read(files, index, &box, values, &error));
    return values;
}

/* From `files`' tensor to `others`', or to zero if there are none. */
static double distance(struct pt_safetensors *files, int index, struct pt_safetensors *others)
{
    const struct pt_stored_tensor *tensor = pt_safetensors_tensor(files, index);
    float *a = read_like(files, tensor), *b = others ? read_like(others, tensor) : NULL;
    double squares = 0;
    for (int64_t i = 0; i < tensor->rows * tensor->cols; i++)
        squares += pow((double)a[i] - (b ? b[i] : 0), 2);
    free(a);
    free(b);
    return sqrt(squares);
}

static void compare(char **arguments)
{
    struct pt_safetensors *files = open_files(arguments[0]), *reference = open_files(arguments[1]);
    double relative = strtod(arguments[2], NULL), absolute = strtod(arguments[3], NULL);
    int count = pt_safetensors_count(reference), failures = 0;
    double all = 0, worst = 0;
    for (int i = 0; i < count; i++)
        all = hypot(all, distance(reference, i, NULL));
    pt_error_set(&error, PT_FAILED, "the reference is zero, or has another number of tensors");
    require(all > 0 && pt_safetensors_count(files) == count);

    for (int i = 0; i < count; i++) {
        double size = distance(reference, i, NULL), off = distance(reference, i, files);
        double allowed = relative * size + absolute * all;
        worst = fmax(worst, off / allowed);
        if (!(off <= allowed)) {
            printf("%s: off by %g, with a norm of %g\n", pt_safetensors_tensor(reference, i)->name,
                   off, size);
            failures++;
        }
    }
    printf("%d tensors; the worst is at %.4f of its tolerance\n", count, worst);
    pt_error_set(&error, PT_FAILED, "%d tensors differ", failures);
    require(failures == 0);
}

static void list_zeros(const char *path)
{
    struct pt_safetensors *files = open_files(path);
    for (int i = 0; i < pt_safetensors_count(files); i++)
        if (distance(files, i, NULL) == 0)
            puts(pt_safetensors_tensor(files, i)->name);
}

static void clear(char **arguments)
{
    struct pt_safetensors *files = open_files(arguments[0]), *output;
    int count = pt_safetensors_count(files);
    struct pt_stored_tensor *tensors = calloc(count, sizeof *tensors);
    require(tensors);
    for (int i = 0; i < count; i++)
        tensors[i] = *pt_safetensors_tensor(files, i);
    require(!pt_safetensors_open_output(arguments[1], tensors, count, true, &output, &error));
    for (int i = 0; i < count; i++) {
        struct pt_stored_box box = whole(&tensors[i]);
        float *values = read_like(files, &tensors[i]);
        if (pt_ends_with(tensors[i].name, arguments[2]))
            memset(values, 0, box.rows * box.cols * sizeof *values);
        require(!pt_safetensors_write(output, i, &box, values, &error));
        free(values);
    }
    require(!pt_safetensors_close(output, &error));
    free(tensors);
}

int main(int argc, char **argv)
{
    if (argc == 6 && !strcmp(argv[1], "compare"))
        compare(argv + 2);
    else if (argc == 3 && !strcmp(argv[1], "zeros"))
        list_zeros(argv[2]);
    else if (argc == 5 && !strcmp(argv[1], "clear"))
        clear(argv + 2);
    else
        return PT_BAD_INPUT;
    return EXIT_SUCCESS;
}
