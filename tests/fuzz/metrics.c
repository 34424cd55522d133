/*
 * A metrics file, as `pentad report` sums it up and as a resumed worker adds to it. Its first line
 * also goes to the skimmer, which must agree with Jansson, and to the reader of squeue's times.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/report/digest.h"
#include "launcher/report/metrics.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "worker/monitor/metrics.h"
#include "worker/train/stop.h"

#define METRICS "metrics.jsonl"

enum { ADDED_STEP = 7 };

static void check_skimmer(const char *line)
{
    json_t *tree = json_loads(line, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    size_t count = json_object_size(tree);
    struct pt_skimmed members;
    const char *rest = pt_skim(line, &members);
    /* The skimmer leaves escapes in keys as they are. */
    if (count > 0 && count <= PT_MAX_MEMBERS && !strchr(line, '\\')) {
        FUZZ_REQUIRE(rest && !*rest && (size_t)members.count == count);
        for (void *i = json_object_iter(tree); i; i = json_object_iter_next(tree, i)) {
            const struct pt_member *member = pt_skim_find(&members, json_object_iter_key(i));
            const json_t *value = json_object_iter_value(i);
            FUZZ_REQUIRE(member);
            FUZZ_REQUIRE(!json_is_real(value) || pt_skim_number(member) == json_real_value(value));
        }
    }
    json_decref(tree);
}

/* The last step, or -1 if the file is refused. */
static json_int_t report(void)
{
    struct pt_error error;
    json_t *digest;
    if (pt_digest_metrics(METRICS, &digest, &error)) {
        fuzz_check_refusal(&error);
        FUZZ_REQUIRE(error.status == PT_BAD_INPUT);
        return -1;
    }
    FILE *out = fopen("/dev/null", "we");
    FUZZ_REQUIRE(out && !json_dumpf(digest, out, JSON_COMPACT));
    pt_digest_print(out, digest);
    fclose(out);
    json_int_t last = json_integer_value(json_object_get(digest, "last_step"));
    json_decref(digest);
    return last;
}

static void forget(const struct pt_error *note)
{
    (void)note;
}

/* Adds a line as a resumed job does. False if the file is refused. */
static bool append_step(const char *path, int step)
{
    struct pt_error error;
    static struct pt_rank_info rank;
    struct pt_spec spec;
    FUZZ_REQUIRE(!pt_spec_parse("world=1", &spec, &error));
    struct pt_run_info run = {
        .spec = &spec, .ranks = &rank, .backend = "cpu", .peak = 1, .peak_dtype = "fp32"};
    struct pt_metrics_file file = {.path = path, .run = 1, .owns_unnamed = true, .tell = forget};
    bool refused = pt_metrics_file_check(&file, &error);
    if (refused)
        fuzz_check_refusal(&error);
    else
        pt_metrics_write(&file, &(struct pt_step_record){.result.step = step},
                         &(struct pt_review){.run = &run});
    FUZZ_REQUIRE(!file.troubled);
    pt_metrics_file_close(&file);
    unlink(METRICS ".set-aside-1");
    return !refused;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_part first = fuzz_take_until(&(struct fuzz_part){data, size}, "\n");
    char *line = fuzz_string(first.data, first.size);
    double seconds;
    check_skimmer(line);
    if (pt_time_left_parse(line, &seconds))
        FUZZ_REQUIRE(seconds >= 0 && (isfinite(seconds) || !strcmp(line, "UNLIMITED")));
    free(line);

    fuzz_file(METRICS, data, size);
    bool readable = report() >= 0;
    if (append_step(METRICS, ADDED_STEP) && readable)
        FUZZ_REQUIRE(report() == ADDED_STEP);
    return 0;
}
