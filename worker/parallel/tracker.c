#include "worker/parallel/tracker.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/clock.h"

enum {
    /* CUDA blocks a host that is about this many launches ahead, and a wait takes several. */
    SPANS = 1024,
    UNREAD_SPANS = 32, /* with more than these, it is worth asking whether the oldest is over */
    REMEMBERED = 256,  /* operations of a stream; a wait for an older one is taken for the oldest */
};

/* A wait on the device, between timing events 2 * i and 2 * i + 1. */
struct timed_wait {
    struct pt_rank_progress progress;
    enum pt_time_category category;
};

struct stream_log {
    struct {
        uint64_t id;
        struct pt_collective collective;
    } issued[REMEMBERED]; /* by count */
    int64_t count;
    uint64_t awaited;
};

struct pt_tracker {
    const struct pt_device_api *api;
    struct pt_device *device;

    /* For these five, which the main thread alone writes. Never held in a call to the device. */
    pthread_mutex_t lock;
    struct pt_rank_progress progress; /* the host's */
    uint32_t moves;
    int64_t read, begun, ended; /* counts of spans */
    struct timed_wait *spans;   /* [SPANS], by count; NULL where the host's clock serves */

    struct stream_log streams[PT_STREAM_COUNT];
    bool bridged; /* so the host takes part in transfers, on any stream, while the device idles */
    bool bubble;
    double activity_began, wait_began;
    double in_activity[PT_ACTIVITY_COUNT], waited[PT_TIME_COUNT];
};

int pt_tracker_open(struct pt_tracker **tracker, const struct pt_engine *engine, int world,
                    struct pt_error *error)
{
    struct pt_tracker *fresh = *tracker = calloc(1, sizeof *fresh);
    if (!fresh)
        return pt_out_of_memory(error);
    fresh->api = engine->backend->device;
    fresh->device = engine->device;
    fresh->bridged = engine->backends.count > 1;
    fresh->activity_began = pt_now();
    pthread_mutex_init(&fresh->lock, NULL);
    for (int lane = 0; lane < PT_LANE_COUNT; lane++)
        fresh->progress.lanes[lane] = -1;
    if (world == 1 || !fresh->api->open_timing_events)
        return 0;
    fresh->spans = calloc(SPANS, sizeof *fresh->spans);
    return fresh->spans ? fresh->api->open_timing_events(fresh->device, 2 * SPANS, error)
                        : pt_out_of_memory(error);
}

void pt_tracker_close(struct pt_tracker *tracker)
{
    if (!tracker)
        return;
    pthread_mutex_destroy(&tracker->lock);
    free(tracker->spans);
    free(tracker);
}

/* Every change that the other thread can see lies between these two, and counts as progress. */
static struct pt_rank_progress *edit(struct pt_tracker *tracker)
{
    pthread_mutex_lock(&tracker->lock);
    tracker->moves++;
    return &tracker->progress;
}

static void publish(struct pt_tracker *tracker)
{
    pthread_mutex_unlock(&tracker->lock);
}

void pt_tracker_name_lane(struct pt_tracker *tracker, enum pt_lane lane, int rank)
{
    if (!tracker)
        return;
    edit(tracker)->lanes[lane] = rank;
    publish(tracker);
}

void pt_tracker_enter(struct pt_tracker *tracker, enum pt_activity activity)
{
    if (!tracker)
        return;
    double now = pt_now();
    tracker->in_activity[tracker->progress.activity] += now - tracker->activity_began;
    tracker->activity_began = now;
    edit(tracker)->activity = activity;
    publish(tracker);
}

void pt_tracker_begin_step(struct pt_tracker *tracker, int64_t step)
{
    if (!tracker)
        return;
    edit(tracker)->step = step;
    publish(tracker);
}

void pt_tracker_begin_pass(struct pt_tracker *tracker, bool bubble)
{
    if (!tracker)
        return;
    tracker->bubble = bubble;
    edit(tracker);
    publish(tracker);
}

static enum pt_time_category category_of(const struct pt_tracker *tracker)
{
    const struct pt_rank_progress *progress = &tracker->progress;
    if (progress->activity != PT_ACTIVITY_COMPUTING)
        return PT_TIME_OTHER; /* it is part of that activity's time already */
    switch ((int)progress->collective.lane) {
    case PT_LANE_WORLD: /* later stages finish first, and wait here or for the tied embedding */
        return progress->lanes[PT_LANE_NEXT_STAGE] < 0 ? PT_TIME_SYNC : PT_TIME_BUBBLE;
    case PT_LANE_REPLICAS + PT_REPLICA_TIED:
    case PT_LANE_COPIES + PT_REPLICA_TIED:
        return PT_TIME_BUBBLE;
    case PT_LANE_NEXT_STAGE:
        return tracker->bubble ? PT_TIME_BUBBLE : PT_TIME_WAITING + PT_PP;
    case PT_LANE_TENSOR:
        return PT_TIME_WAITING + PT_TP;
    case PT_LANE_CONTEXT:
        return PT_TIME_WAITING + PT_CP;
    case PT_LANE_EXPERT:
    case PT_LANE_SEQUENCE:
        return PT_TIME_WAITING + PT_EP;
    default:
        return PT_TIME_WAITING + PT_DP;
    }
}

static int first_event(int64_t span)
{
    return 2 * (int)(span % SPANS);
}

/* Mostly while the device is busy with later work, which leaves few for the end of the step. */
static void read_spans(struct pt_tracker *tracker, int64_t leave)
{
    while (tracker->ended - tracker->read > leave) {
        int event = first_event(tracker->read);
        if (!tracker->api->query_timing_event(tracker->device, event + 1))
            return;
        tracker->waited[tracker->spans[tracker->read % SPANS].category] +=
            tracker->api->elapsed_seconds(tracker->device, event, event + 1);
        edit(tracker);
        tracker->read++;
        publish(tracker);
    }
}

/* `timed` is whether the compute stream may be held up. If all spans are taken, it is not timed. */
static void begin_wait(struct pt_tracker *tracker, struct pt_collective collective, bool timed)
{
    if (!tracker->spans)
        tracker->wait_began = pt_now();
    else if (timed)
        read_spans(tracker, UNREAD_SPANS);
    timed = timed && tracker->spans && tracker->begun - tracker->read < SPANS;
    if (timed)
        tracker->api->record_timing_event(tracker->device, first_event(tracker->begun));

    struct pt_rank_progress *progress = edit(tracker);
    progress->waiting = true;
    progress->collective = collective;
    for (int i = 0; i < 2; i++)
        if (collective.turns[i] && collective.turns[i] > progress->started[collective.lane + i])
            progress->started[collective.lane + i] = collective.turns[i];
    if (timed)
        tracker->spans[tracker->begun++ % SPANS] =
            (struct timed_wait){*progress, category_of(tracker)};
    publish(tracker);
}

void pt_tracker_waited(struct pt_tracker *tracker)
{
    if (!tracker || !tracker->progress.waiting)
        return;
    if (!tracker->spans)
        tracker->waited[category_of(tracker)] += pt_now() - tracker->wait_began;
    else if (tracker->ended < tracker->begun)
        tracker->api->record_timing_event(tracker->device, first_event(tracker->ended) + 1);
    edit(tracker)->waiting = false;
    tracker->ended = tracker->begun;
    publish(tracker);
}

/* Whatever the stream, the call may block the host until the peers make theirs. */
void pt_tracker_starting(struct pt_tracker *tracker, struct pt_collective collective,
                         enum pt_stream stream)
{
    if (!tracker)
        return;
    for (int i = 0; i < 2; i++)
        if (collective.turns[i])
            collective.turns[i] += tracker->progress.started[collective.lane + i];
    begin_wait(tracker, collective, stream == PT_STREAM_COMPUTE || tracker->bridged);
}

void pt_tracker_started(struct pt_tracker *tracker, struct pt_event event)
{
    if (tracker && event.id) {
        struct stream_log *stream = &tracker->streams[event.stream];
        stream->issued[stream->count % REMEMBERED].id = event.id;
        stream->issued[stream->count++ % REMEMBERED].collective = tracker->progress.collective;
    }
    pt_tracker_waited(tracker);
}

void pt_tracker_waiting(struct pt_tracker *tracker, struct pt_event event)
{
    struct stream_log *stream = tracker ? &tracker->streams[event.stream] : NULL;
    if (!stream || !stream->count || event.stream == PT_STREAM_COMPUTE ||
        (event.id <= stream->awaited && !tracker->bridged))
        return;
    stream->awaited = event.id;
    int64_t at = stream->count - 1, oldest = pt_max(stream->count - REMEMBERED, 0);
    while (at > oldest && stream->issued[at % REMEMBERED].id > event.id)
        at--;
    begin_wait(tracker, stream->issued[at % REMEMBERED].collective, true);
}

void pt_tracker_collect(struct pt_tracker *tracker, struct pt_timings *timings)
{
    double *in_activity = tracker->in_activity, *seconds = tracker->waited;
    read_spans(tracker, 0);
    pt_tracker_enter(tracker, tracker->progress.activity);
    double computing = in_activity[PT_ACTIVITY_COMPUTING];
    for (int i = PT_TIME_WAITING; i <= PT_TIME_SYNC; i++)
        computing -= seconds[i];
    seconds[PT_TIME_COMPUTE] = fmax(computing, 0); /* two clocks may disagree a little */
    seconds[PT_TIME_DATA] = in_activity[PT_ACTIVITY_DATA];
    seconds[PT_TIME_CHECKPOINT] =
        in_activity[PT_ACTIVITY_WRITING] + in_activity[PT_ACTIVITY_SNAPSHOT];
    seconds[PT_TIME_EVALUATION] = in_activity[PT_ACTIVITY_EVALUATING];
    seconds[PT_TIME_OTHER] = in_activity[PT_ACTIVITY_REPORTING];

    for (int i = 0; i < PT_TIME_COUNT; i++)
        timings->seconds[i] = (float)seconds[i];
    timings->writer_seconds = (float)in_activity[PT_ACTIVITY_WRITING];
    memset(tracker->in_activity, 0, sizeof tracker->in_activity);
    memset(tracker->waited, 0, sizeof tracker->waited);
}

/* The main thread may move on meanwhile and spoil the answer, but then nothing has stalled. */
uint32_t pt_tracker_locate(struct pt_tracker *tracker, struct pt_rank_progress *progress)
{
    pthread_mutex_lock(&tracker->lock);
    *progress = tracker->progress;
    uint32_t moves = tracker->moves;
    int64_t span = tracker->read, beyond = tracker->ended, begun = tracker->begun;
    pthread_mutex_unlock(&tracker->lock);

    while (span < beyond) {
        int64_t middle = span + (beyond - span) / 2;
        if (tracker->api->query_timing_event(tracker->device, first_event(middle) + 1))
            span = middle + 1;
        else
            beyond = middle;
    }
    if (span < begun) { /* the device has not got past it, so the host's place is no guide */
        bool waiting = tracker->api->query_timing_event(tracker->device, first_event(span));
        pthread_mutex_lock(&tracker->lock);
        *progress = tracker->spans[span % SPANS].progress;
        pthread_mutex_unlock(&tracker->lock);
        progress->waiting = waiting;
    }
    return moves + (uint32_t)span;
}
