#include "worker/monitor/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/disk.h"
#include "common/json.h"
#include "common/text.h"

/* Every line has these ends. */
#define LINE_START "{\"format\": "
#define LINE_END ", \"run\": \"%016" PRIx64 "\"}\n"

enum { FORMAT = 1, MOST_DIGITS = 9 };
enum { LINE_BYTES = 16 << 20, MOST_PENDING = 64 << 20, RIVALS = 64, LAST_WAIT_SECONDS = 10 };

static bool is_own_stream(const struct stat *status)
{
    struct stat stream;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (!fstat(descriptor, &stream) && stream.st_dev == status->st_dev &&
            stream.st_ino == status->st_ino)
            return true;
    return false;
}

/* The length of the file up to its last newline: a killed job may have left half a line. */
static int find_whole_lines(const struct pt_file *file, int64_t *length, struct pt_error *error)
{
    for (*length = file->size; *length > 0;) {
        char block[BUFSIZ];
        int64_t size = pt_min(*length, sizeof block);
        if (file->size - *length >= LINE_BYTES)
            return pt_refuse(error,
                             "--metrics %s ends in a line of over %d bytes; name another file",
                             file->path, LINE_BYTES);
        *length -= size;
        if (pt_file_read(file, *length, block, size, error))
            return -1;
        const char *newline = memrchr(block, '\n', (size_t)size);
        if (newline) {
            *length += newline + 1 - block;
            break;
        }
    }
    return 0;
}

static int check_content(const char *path, struct pt_error *error)
{
    struct pt_file file;
    char start[sizeof LINE_START - 1];
    int64_t length;
    if (pt_file_open(path, O_RDONLY, &file, error))
        return -1;
    int64_t size = pt_min(file.size, sizeof start);
    int status = pt_file_read(&file, 0, start, size, error);
    if (!status && memcmp(start, LINE_START, (size_t)size) != 0)
        status =
            pt_refuse(error, "--metrics %s exists and holds no metrics; name another file", path);
    if (!status)
        status = find_whole_lines(&file, &length, error);
    pt_file_close(&file);
    return status;
}

int pt_metrics_file_check(struct pt_metrics_file *file, struct pt_error *error)
{
    struct stat status;
    if (!file->path)
        return 0;
    file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file->descriptor < 0 || fstat(file->descriptor, &status))
        return pt_refuse(error,
                         "cannot write --metrics %s: %s; name a file in a writable directory",
                         file->path, strerror(errno));
    /* Terminals and pipes have nothing to lose, and nor has wherever our own output is sent. */
    file->plain = S_ISREG(status.st_mode) && !is_own_stream(&status);
    file->open = !file->plain;
    if (!is_own_stream(&status))
        fcntl(file->descriptor, F_SETFL, O_APPEND | O_NONBLOCK);
    if (!file->plain)
        return 0;
    close(file->descriptor);
    return check_content(file->path, error);
}

/* Whether it is empty or ends in a line of this run; and its `length` without a half line. */
static bool is_ours(const struct pt_metrics_file *file, const struct pt_file *found,
                    int64_t *length)
{
    char ours[64], end[64];
    struct pt_error unreadable;
    int64_t size = snprintf(ours, sizeof ours, LINE_END, file->run);
    if (find_whole_lines(found, length, &unreadable) || *length < size ||
        pt_file_read(found, *length - size, end, size, &unreadable))
        return found->size == 0;
    bool named = !memcmp(end, ours, (size_t)(strchr(ours, ':') - ours));
    return named ? !memcmp(end, ours, (size_t)size) : file->owns_unnamed;
}

/* The lock shows that a job still writes there, even one that has written nothing yet. */
static int try_to_take(struct pt_metrics_file *file, const char *path, const char *former,
                       struct pt_error *error)
{
    struct pt_file found;
    struct stat status;
    int64_t length = 0;
    if (pt_file_open(path, O_RDWR | O_CREAT | O_APPEND, &found, error))
        return -1;
    bool busy = pt_disk_try_lock(&found) == PT_LOCK_BUSY;
    if (!fstat(found.descriptor, &status))
        found.size = status.st_size;
    file->open = !busy && is_ours(file, &found, &length) && !ftruncate(found.descriptor, length);
    if (!file->open) {
        pt_file_close(&found);
        return 0;
    }
    if (*former)
        pt_disk_copy_permissions(former, path);
    file->descriptor = found.descriptor;
    free(found.path);
    return 0;
}

/* A job whose file is set aside goes on writing to it under the new name. */
static int take(struct pt_metrics_file *file, struct pt_error *error)
{
    char path[PATH_MAX], aside[PATH_MAX] = "";
    if (pt_disk_resolve(file->path, path, error))
        return -1;
    for (int rival = 0; rival < RIVALS; rival++) {
        if (try_to_take(file, path, aside, error))
            return -1;
        if (file->open)
            return 0;
        if (!pt_disk_set_aside(path, aside, error))
            PT_TELL(file->tell, "%s held the metrics of another run, which are now in %s",
                    file->path, aside);
    }
    return -1;
}

/* A reader that has gone must not pass for a closed stdout, which stops the run. */
static ssize_t write_quietly(int descriptor, const char *data, size_t size)
{
    sigset_t pipe_only, before;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
    ssize_t written = write(descriptor, data, size);
    int cause = errno;
    sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return written;
}

static void drop_pending(struct pt_metrics_file *file, size_t size)
{
    file->torn = file->pending[size - 1] != '\n';
    file->pending_size -= size;
    memmove(file->pending, file->pending + size, file->pending_size);
}

static void forget_if_deleted(struct pt_metrics_file *file)
{
    struct stat status;
    if (!file->open || !file->plain || (!fstat(file->descriptor, &status) && status.st_nlink > 0))
        return;
    close(file->descriptor);
    file->open = false;
    if (file->torn)
        drop_pending(file, (size_t)((char *)rawmemchr(file->pending, '\n') + 1 - file->pending));
}

static int flush(struct pt_metrics_file *file, double patience, struct pt_error *error)
{
    double deadline = pt_now() + patience;
    forget_if_deleted(file);
    if (!file->open && take(file, error))
        return -1;
    while (file->pending_size > 0) {
        struct pollfd ready = {.fd = file->descriptor, .events = POLLOUT};
        if (poll(&ready, 1, (int)(1000 * fmax(deadline - pt_now(), 0))) == 0)
            return pt_fail(error, "the reader of %s does not keep up", file->path);
        ssize_t written = write_quietly(file->descriptor, file->pending, file->pending_size);
        if (written > 0)
            drop_pending(file, (size_t)written);
        else if (errno != EINTR && errno != EAGAIN)
            return pt_fail(error, "cannot write %s: %s", file->path, strerror(errno));
    }
    return 0;
}

/* Does not wait for a pipe. What cannot be written now is tried again with the next line. */
static void append_line(struct pt_metrics_file *file, const char *line, size_t size)
{
    struct pt_error error;
    size_t total = file->pending_size + size;
    char *pending = total <= MOST_PENDING ? realloc(file->pending, total) : NULL;
    if (pending) {
        memcpy(pending + file->pending_size, line, size);
        file->pending = pending;
        file->pending_size = total;
    }
    file->started = true;
    bool troubled = flush(file, 0, &error);
    if (troubled && !file->troubled)
        PT_TELL(file->tell, "the metrics wait in memory while training goes on: %s", error.message);
    file->troubled = troubled;
}

void pt_metrics_file_close(struct pt_metrics_file *file)
{
    struct pt_error error;
    if (file->pending_size > 0 && flush(file, LAST_WAIT_SECONDS, &error))
        PT_TELL(file->tell, "the last metrics were not written: %s", error.message);
    if (file->open && close(file->descriptor))
        PT_TELL(file->tell, "the last metrics may not be in %s: %s", file->path, strerror(errno));
    free(file->pending);
    *file = (struct pt_metrics_file){0};
}

/* A measurement needs fewer digits than the loss, and a long run has many lines. */
static json_t *rounded(double value, int digits)
{
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, value);
    return pt_json_number(strtod(text, NULL));
}

/* As a shell would need it. */
static json_t *command_json(char *const *words)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fputs("pentad-train", out);
    for (; *words; words++) {
        fputc(' ', out);
        pt_put_shell_word(out, *words, strlen(*words));
    }
    json_t *command = fclose(out) ? NULL : pt_json_text(text);
    free(text);
    return command;
}

/* Each source by its first path, since a shell may have made thousands of a pattern. */
static json_t *sources_json(const struct pt_sources *sources)
{
    json_t *list = json_array();
    for (const struct pt_source_words *words = sources->words;
         words < sources->words + sources->count; words++) {
        char text[PATH_MAX + 32] = "";
        pt_append(text, sizeof text, "%s", words->first);
        if (words->other_count)
            pt_append(text, sizeof text, " and %d more", words->other_count);
        list = pt_json_append(list, pt_json_text(text));
    }
    return list;
}

static json_t *inputs_json(const struct pt_options *options)
{
    if (!options)
        return json_object();
    return json_pack("{so so so* so}", "model",
                     pt_json_text(options->model_name ? options->model_name : options->model),
                     "data", sources_json(&options->sources), "eval_data",
                     options->eval_data ? sources_json(&options->eval_sources) : NULL, "command",
                     command_json(options->words));
}

/* A peer is seldom far away, so the search goes outwards. */
static json_t *peerless_json(const struct pt_rank_info *ranks, int world)
{
    json_t *list = json_array();
    for (int rank = 0; rank < world; rank++) {
        bool found = false;
        for (int far = 1; far < world && !found; far++)
            found = (rank >= far && ranks[rank - far].work == ranks[rank].work) ||
                    (rank + far < world && ranks[rank + far].work == ranks[rank].work);
        if (!found)
            list = pt_json_append(list, json_integer(rank));
    }
    return list;
}

static json_t *job_json(const struct pt_run_info *run, const struct pt_options *options)
{
    char layout[PT_SPEC_TEXT_SIZE];
    int world = run->spec->world;
    json_t *nodes = json_array();
    for (int first = 0, end = 0; first < world; first = end) {
        const char *node = run->ranks[first].node;
        while (end < world && !strcmp(run->ranks[end].node, node))
            end++;
        nodes = pt_json_append(
            nodes, json_pack("{so si}", "name", pt_json_text(node), "ranks", end - first));
    }
    json_t *job = json_pack(
        "{si ss so so so sI sI so ss ss so so}", "world", world, "layout",
        pt_spec_format(run->spec, layout), "backend", pt_json_text(run->backend), "attention",
        pt_json_text(pt_attention_path_name(run->attention)), "device",
        pt_json_text(run->device.name), "tokens_per_step", (json_int_t)run->tokens_per_step,
        "flops_per_token", (json_int_t)run->flops_per_token, "peak_flops", rounded(run->peak, 6),
        "peak_dtype", run->peak_dtype, "peak_source", run->peak_is_measured ? "measured" : "table",
        "nodes", nodes, "without_peers", peerless_json(run->ranks, world));
    return pt_json_merge(job, inputs_json(options));
}

static json_t *percents(const float *parts, const float *wholes, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = pt_json_append(
            list, json_integer(wholes[i] > 0 ? lroundf(100 * parts[i] / wholes[i]) : 0));
    return list;
}

static json_t *ranks_json(const struct pt_heatmap *map, int world)
{
    return json_pack("{si so so so}", "steps", map->steps, "compute",
                     percents(map->compute, map->total, world), "data",
                     percents(map->data, map->total, world), "versus_peers",
                     percents(map->compute, map->usual, world));
}

static json_t *diagnosis_json(const struct pt_diagnosis *diagnosis)
{
    json_t *rank = diagnosis->rank < 0 ? NULL : json_integer(diagnosis->rank);
    const char *dimension =
        diagnosis->dimension < 0 ? NULL : pt_dimension_name(diagnosis->dimension);
    return json_pack("{ss so* ss* so so*}", "cause", pt_cause_name(diagnosis->cause), "rank", rank,
                     "dimension", dimension, "lost", rounded(diagnosis->lost, 3), "text",
                     diagnosis->is_news ? pt_json_text(diagnosis->text.message) : NULL);
}

static json_t *step_json(const struct pt_step_record *record)
{
    const struct pt_step_result *result = &record->result;
    json_t *sent = json_object();
    for (enum pt_dimension i = 0; i < PT_DIMENSION_COUNT; i++)
        sent = pt_json_set(sent, pt_dimension_name(i), json_integer(result->sent[i]));
    return json_pack(
        "{so so* so* so so so sI sI sI so* so}", "loss", pt_json_number(result->loss),
        "balance_loss", record->has_experts ? pt_json_number(result->balance_loss) : NULL,
        "eval_loss", record->evaluated ? pt_json_number(record->eval_loss) : NULL, "grad_norm",
        pt_json_number(result->gradient_norm), "lr", pt_json_number(result->lr),
        "tokens_per_second", rounded(record->tokens_per_second, 6), "tokens",
        (json_int_t)result->tokens, "trained_tokens", (json_int_t)result->trained_tokens,
        "tokens_seen", (json_int_t)record->tokens_seen, "skipped",
        result->skipped ? json_true() : NULL, "bytes_sent", sent);
}

static json_t *timings_json(const struct pt_timings *timings, const struct pt_run_info *run,
                            double tokens_per_second)
{
    const struct pt_expert_load *load = &timings->load;
    json_t *time = json_object(), *experts = NULL;
    for (enum pt_time_category i = 0; i < PT_TIME_COUNT; i++)
        time = pt_json_set(time, pt_time_category_name(i), rounded(timings->seconds[i], 4));
    if (load->rounds > 0)
        experts = json_pack("{so so so}", "expert", rounded(load->expert, 4), "rank",
                            rounded(load->rank, 4), "rounds", rounded(load->rounds, 4));
    double mfu = tokens_per_second * (double)run->flops_per_token / run->peak;
    return json_pack("{so so so s{so so so} so*}", "seconds", rounded(pt_timings_total(timings), 5),
                     "time", time, "mfu", rounded(mfu, 4), "memory_gib", "planned",
                     rounded(run->planned_gib, 4), "host", rounded(timings->host_gib, 4), "free",
                     rounded(timings->free_gib, 4), "expert_load", experts);
}

json_t *pt_metrics_figures(const struct pt_step_record *record, const struct pt_review *review)
{
    if (record->eval_only)
        return json_pack("{so}", "eval_loss", pt_json_number(record->eval_loss));
    return pt_json_merge(step_json(record),
                         timings_json(&review->timings, review->run, record->tokens_per_second));
}

void pt_metrics_write(struct pt_metrics_file *file, const struct pt_step_record *record,
                      const struct pt_review *review)
{
    if (!file->path)
        return;
    const struct pt_run_info *run = review->run;
    json_t *line = json_pack("{si sI}", "format", FORMAT, "step", (json_int_t)record->result.step);
    line = pt_json_merge(line, pt_metrics_figures(record, review));
    if (record->evaluated_first)
        line = pt_json_set(line, "initial_eval_loss", pt_json_number(record->initial_eval_loss));
    if (!file->started)
        line = pt_json_set(line, "job", job_json(run, file->options));
    if (review->heatmap)
        line = pt_json_set(line, "ranks", ranks_json(review->heatmap, run->spec->world));
    if (review->diagnosis.cause)
        line = pt_json_set(line, "diagnosis", diagnosis_json(&review->diagnosis));
    line = pt_json_set(line, "run", json_sprintf("%016" PRIx64, file->run));

    struct pt_error no_memory;
    char *text = pt_json_format(line, JSON_REAL_PRECISION(MOST_DIGITS), &no_memory);
    if (text)
        append_line(file, text, strlen(text));
    free(text);
}
