/*
 * plugstack.conf and slurm.conf, as the doctor reads them. The input is up to three files, with
 * form feeds between them: main, d/a.conf and d/b.conf.
 */
#include "launcher/doctor/slurm/conf.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "tests/fuzz/fuzz.h"

static const char *const names[] = {"main", "d/a.conf", "d/b.conf"};

/* A slash stays only after a 'd', so that no `include` leads out of the directory. */
static void write_files(char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] == '/' && (!i || text[i - 1] != 'd'))
            text[i] = '_';
    for (int i = 0; i < PT_COUNT(names); i++) {
        const char *end = memchr(text, '\f', size);
        size_t length = end ? (size_t)(end - text) : size;
        fuzz_file(names[i], text, length);
        mkdir("d", 0700);
        text += length + (end != NULL);
        size -= length + (end != NULL);
    }
}

static void check_line(const struct pt_plugstack *stack, const struct pt_plugstack_line *line)
{
    FUZZ_REQUIRE(line->number > 0 && *line->file && (line->plugin || line->mistake));
    if (!line->plugin)
        return;
    const struct pt_plugstack_line *first = pt_plugstack_find(stack, basename(line->plugin), NULL);
    FUZZ_REQUIRE(first && first <= line && !line->arguments[line->argument_count]);
    for (int i = 0; i < line->argument_count; i++)
        FUZZ_REQUIRE(*line->arguments[i] && !strpbrk(line->arguments[i], " \t\n#"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = malloc(size + 1);
    FUZZ_REQUIRE(text);
    if (size)
        memcpy(text, data, size);
    write_files(text, size);
    free(text);

    struct pt_error error;
    struct pt_plugstack stack;
    if (pt_plugstack_read(names[0], &stack, &error))
        fuzz_check_refusal(&error);
    for (int i = 0; i < stack.line_count; i++)
        check_line(&stack, &stack.lines[i]);
    pt_plugstack_free(&stack);

    struct pt_slurm_conf conf;
    if (pt_slurm_conf_read(names[0], &conf, &error))
        fuzz_check_refusal(&error);
    else
        FUZZ_REQUIRE(*conf.plugstack);
    return 0;
}
