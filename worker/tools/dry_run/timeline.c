/*
 * The first rank of each stage is a process, with a thread for each stream.
 *
 * To bound the file, only some micro-batches show what is inside their passes: the last, which
 * overlaps the gradients' reduction, and as many of the first as there is room for.
 */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "topology/layout/grid.h"
#include "worker/tools/dry_run/playback.h"

#define FILE_START "{\"otherData\": {\"generator\": \"pentad-train --dry-run\""

enum { FORMAT = 1, MAX_RANKS = 16, MAX_SLICES = 200000 };

struct track {
    struct open_range {
        const struct pt_op *op;
        double start;
    } ranges[PT_MAX_RANGE_DEPTH];
    int depth;
    int hiding;   /* the depth from which nothing is shown, or 0 */
    int detailed; /* micro-batches, from the first */
    int64_t room; /* slices */
};

struct timeline {
    struct pt_playback_hook hook;
    const struct pt_recording *recording;
    int micro_batches;
    FILE *file;
    int ranks[MAX_RANKS];
    struct track tracks[MAX_RANKS];
    int64_t dropped; /* slices that found no room after all */
};

static int refuse_path(const char *path, struct pt_error *error)
{
    return pt_refuse(error, "cannot write --timeline %s: %s; name a file in a writable directory",
                     path, strerror(errno));
}

int pt_timeline_check(const char *path, struct pt_error *error)
{
    char directory[PATH_MAX], start[sizeof FILE_START - 1];
    struct stat status;
    if (stat(path, &status)) {
        if (pt_path_format(directory, error, "%s", path))
            return -1;
        return errno != ENOENT || access(dirname(directory), W_OK) ? refuse_path(path, error) : 0;
    }
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return 0;
    FILE *file = fopen(path, "r+e");
    if (!file)
        return refuse_path(path, error);
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    if (size > 0 && (size < sizeof start || memcmp(start, FILE_START, size) != 0))
        return pt_refuse(error, "--timeline %s exists and holds no timeline; name another file",
                         path);
    return 0;
}

static void write_arguments(FILE *file, const struct pt_program *program, const struct pt_op *op)
{
    if (op->kind == PT_OP_COMPUTE)
        fprintf(file, ",\"args\":{\"flops\":%lld,\"bytes\":%lld}", (long long)op->work,
                (long long)op->bytes);
    else if (op->kind > PT_OP_JOIN)
        fprintf(file, ",\"args\":{\"group\":\"%s\",\"bytes\":%lld}",
                program->joins[op->join].members->name, (long long)op->bytes);
}

/* Names are the worker's own literals, which need no escapes. */
static void write_slice(struct timeline *timeline, int which, const struct pt_op *op, double start,
                        double end)
{
    FILE *file = timeline->file;
    int rank = timeline->ranks[which];
    if (timeline->tracks[which].room-- <= 0) {
        timeline->dropped++;
        return;
    }
    /* Whole nanoseconds, so that a slice ends exactly where the next begins. */
    long long first = llround(1e9 * start), length = llround(1e9 * end) - first;
    bool waiting = op->kind == PT_OP_WAIT;
    fprintf(file, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":%lld.%03lld,\"dur\":%lld.%03lld,",
            rank + 1, (rank + 1) * PT_STREAM_COUNT + (waiting ? 0 : (int)op->stream), first / 1000,
            first % 1000, length / 1000, length % 1000);
    if (waiting)
        fprintf(file, "\"name\":\"wait for %s\"", pt_stream_name(op->stream));
    else if (op->kind == PT_OP_BEGIN_RANGE && op->number >= 0)
        fprintf(file, "\"name\":\"%s %d\"", op->name, op->number);
    else
        fprintf(file, "\"name\":\"%s\"", op->name);
    write_arguments(file, &timeline->recording->programs[rank], op);
    fputc('}', file);
}

/* Whether this begins a pass, given the ranges that are open around it. */
static bool begins_pass(const struct pt_op *op, const struct pt_op *around)
{
    return op->kind == PT_OP_BEGIN_RANGE && op->phase && !(around && around->phase);
}

static void see(struct pt_playback_hook *hook, int which, const struct pt_op *op, double start,
                double end)
{
    struct timeline *timeline = (struct timeline *)hook;
    struct track *track = &timeline->tracks[which];
    if (op->kind == PT_OP_BEGIN_RANGE) {
        bool pass = begins_pass(op, track->depth ? track->ranges[track->depth - 1].op : NULL);
        bool last = op->number == timeline->micro_batches - 1;
        track->ranges[track->depth++] = (struct open_range){op, start};
        if (pass && op->number + 1 >= track->detailed && !(last && track->detailed > 0))
            track->hiding = track->depth;
        return;
    }
    if (op->kind == PT_OP_END_RANGE) {
        if (track->hiding == track->depth)
            track->hiding = 0;
        track->depth--;
        op = track->ranges[track->depth].op;
        start = track->ranges[track->depth].start;
    }
    if (!track->hiding && (op->kind != PT_OP_WAIT || end > start))
        write_slice(timeline, which, op, start, end);
}

/* How many micro-batches can show their insides within `room` slices. */
static int count_detailed(const struct pt_program *program, int micro_batches, int64_t room)
{
    int64_t inside = 0, outside = 0;
    for (int64_t i = 0, depth = 0; i < program->length; i++) { /* depth within a pass */
        const struct pt_op *op = program->ops[i];
        *(depth ? &inside : &outside) += op->kind != PT_OP_END_RANGE;
        depth += op->kind == PT_OP_BEGIN_RANGE && op->phase;
        depth -= op->kind == PT_OP_END_RANGE && depth;
    }
    if (inside + outside <= room)
        return micro_batches;
    /* The first and the last have more than their share, which one spare micro-batch covers. */
    return (int)pt_max((room - outside) / (inside / micro_batches + 1) - 1, 0);
}

static void write_names(FILE *file, int rank, int stage, bool first)
{
    fprintf(file,
            "%s\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\","
            "\"args\":{\"name\":\"stage %d, rank %d\"}}",
            first ? "" : ",", rank + 1, stage, rank);
    for (int stream = 0; stream < PT_STREAM_COUNT; stream++)
        fprintf(file,
                ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\","
                "\"args\":{\"name\":\"%s\"}}",
                rank + 1, (rank + 1) * PT_STREAM_COUNT + stream, pt_stream_name(stream));
}

/* Of too many stages, the first, the last, and others evenly between. */
static void choose_ranks(struct timeline *timeline, const struct pt_spec *spec)
{
    int stages = spec->degrees.pp, count = (int)pt_min(stages, MAX_RANKS);
    timeline->hook = (struct pt_playback_hook){timeline->ranks, count, see};
    for (int i = 0; i < count; i++) {
        struct pt_degrees at = {.pp = count > 1 ? i * (stages - 1) / (count - 1) : 0};
        int rank = timeline->ranks[i] = pt_grid_rank(spec, &at);
        struct track *track = &timeline->tracks[i];
        track->room = MAX_SLICES / count;
        track->detailed = count_detailed(&timeline->recording->programs[rank],
                                         timeline->micro_batches, track->room);
        write_names(timeline->file, rank, at.pp, i == 0);
    }
}

int pt_timeline_write(const char *path, struct pt_playback *playback, const struct pt_spec *spec,
                      int micro_batches, struct pt_error *error)
{
    struct timeline timeline = {.recording = playback->recording,
                                .micro_batches = micro_batches,
                                .file = fopen(path, "we")};
    if (!timeline.file)
        return refuse_path(path, error);
    fprintf(timeline.file,
            FILE_START ", \"format\": %d, \"times\": \"modelled\"},\n\"traceEvents\": [", FORMAT);
    choose_ranks(&timeline, spec);
    playback->hook = &timeline.hook;
    int status = pt_playback_run(playback, error);
    playback->hook = NULL;
    fprintf(timeline.file, "\n], \"droppedSlices\": %lld}\n", (long long)timeline.dropped);
    bool unwritten = ferror(timeline.file);
    if ((fclose(timeline.file) || unwritten) && !status)
        return pt_fail(error,
                       "cannot write --timeline %s: %s; free some space, or name another file",
                       path, strerror(errno));
    return status;
}
