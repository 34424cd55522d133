/* An event file is a series of TFRecords, each an Event of TensorBoard's event.proto. */
#include "worker/monitor/tensorboard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "common/text.h"

#define PREFIX "events.out.tfevents."

enum { MESSAGE_BYTES = 4096, TAG_BYTES = 64, MOST_PENDING = 64 << 20 };

/* Protocol Buffers' wire types, and the keys of the fields that we write. */
enum { VARINT = 0, FIXED_64 = 1, BYTES = 2, FIXED_32 = 5 };
enum {
    EVENT_WALL_TIME = 1 << 3 | FIXED_64,
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | BYTES,
    EVENT_SUMMARY = 5 << 3 | BYTES,
    EVENT_SESSION_LOG = 7 << 3 | BYTES,
    SUMMARY_VALUE = 1 << 3 | BYTES,
    VALUE_TAG = 1 << 3 | BYTES,
    VALUE_SIMPLE = 2 << 3 | FIXED_32,
    SESSION_STATUS = 1 << 3 | VARINT,
};
enum { STATUS_START = 1 };

/* A step's figures fill a quarter of one. */
struct message {
    size_t size;
    unsigned char bytes[MESSAGE_BYTES];
};

static void put(struct message *message, const void *data, size_t size)
{
    if (size > MESSAGE_BYTES - message->size)
        return;
    memcpy(message->bytes + message->size, data, size);
    message->size += size;
}

static void put_varint(struct message *message, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put(message, &(unsigned char){(unsigned char)(value | 0x80)}, 1);
    put(message, &(unsigned char){(unsigned char)value}, 1);
}

static void put_field(struct message *message, int key, const void *data, size_t size)
{
    put_varint(message, key);
    if ((key & 7) == BYTES)
        put_varint(message, size);
    put(message, data, size);
}

/* CRC-32C, masked as TFRecord has it. */
static void put_checksum(struct message *message, const void *data, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const unsigned char *)data)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    }
    crc = ~crc;
    crc = (crc >> 15 | crc << 17) + 0xa282ead8U;
    put(message, &crc, sizeof crc);
}

/* Adds the record of an event whose content is the field `key`. */
static void put_event(struct message *records, int64_t step, int key, const void *data, size_t size)
{
    struct message event = {0};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    put_field(&event, EVENT_WALL_TIME, &seconds, sizeof seconds);
    put_varint(&event, EVENT_STEP);
    put_varint(&event, step);
    put_field(&event, key, data, size);

    uint64_t length = event.size;
    put(records, &length, sizeof length);
    put_checksum(records, &length, sizeof length);
    put(records, event.bytes, event.size);
    put_checksum(records, event.bytes, event.size);
}

static void put_scalars(struct message *summary, const char *outer, json_t *figures)
{
    for (void *i = json_object_iter(figures); i; i = json_object_iter_next(figures, i)) {
        json_t *figure = json_object_iter_value(i);
        char tag[TAG_BYTES];
        snprintf(tag, sizeof tag, "%s%s%s", outer, *outer ? "/" : "", json_object_iter_key(i));
        put_scalars(summary, tag, figure);
        if (!json_is_number(figure) && !json_is_true(figure))
            continue;
        float number = json_is_true(figure) ? 1 : (float)json_number_value(figure);
        struct message value = {0};
        put_field(&value, VALUE_TAG, tag, strlen(tag));
        put_field(&value, VALUE_SIMPLE, &number, sizeof number);
        put_field(summary, SUMMARY_VALUE, value.bytes, value.size);
    }
}

struct event_files {
    int64_t latest; /* the time in the name of this run's last; 0 if it has none */
    bool of_others;
};

static struct event_files list_events(const char *directory, const char *run)
{
    struct event_files files = {0};
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, pt_disk_is_entry, NULL);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (!strncmp(name, PREFIX, strlen(PREFIX)) && pt_ends_with(name, run))
            files.latest = pt_max(files.latest, strtoll(name + strlen(PREFIX), NULL, 10));
        else if (strstr(name, "tfevents"))
            files.of_others = true;
    }
    pt_disk_free_entries(entries, count);
    return files;
}

/* Readers take files in the order of their names, so the time must rise even if clocks differ. */
static int create_in(const char *directory, const char *run, struct pt_file *file,
                     struct pt_error *error)
{
    char path[PATH_MAX], host[HOST_NAME_MAX + 1] = "";
    int64_t latest = pt_min(list_events(directory, run).latest, INT64_MAX - 1);
    gethostname(host, sizeof host - 1);
    if (pt_disk_make_directories(directory, "--tensorboard", error) ||
        pt_path_format(path, error, "%s/" PREFIX "%010" PRId64 ".%s.%s", directory,
                       pt_max(time(NULL), latest + 1), host, run))
        return -1;
    return pt_file_open(path, O_WRONLY | O_CREAT | O_EXCL, file, error);
}

static int create(struct pt_tensorboard *board, struct pt_error *error)
{
    char run[PT_TOKEN_DIGITS + 1], below[PATH_MAX];
    snprintf(run, sizeof run, "%016" PRIx64, board->run);
    if (pt_path_format(below, error, "%s/run-%s", board->directory, run))
        return -1;
    struct event_files found = list_events(board->directory, run);
    if (found.latest || (!found.of_others && !pt_path_exists(below))) {
        if (create_in(board->directory, run, &board->file, error))
            return -1;
        /* Of two runs that start at once, at least one sees the other now. */
        if (found.latest || !list_events(board->directory, run).of_others)
            return 0;
        unlink(board->file.path);
        pt_file_close(&board->file);
    }
    if (create_in(below, run, &board->file, error))
        return -1;
    PT_TELL(board->tell, "%s has been used for another run, so this one's events go to %s",
            board->directory, below);
    return 0;
}

/* After a failure the same bytes go to the same place again, so a reader may have seen a part. */
static int append(struct pt_file *file, const void *records, size_t size, struct pt_error *error)
{
    if (pt_file_write(file, file->size, records, (int64_t)size, error))
        return -1;
    file->size += (int64_t)size;
    return 0;
}

/* The start of a session makes TensorBoard drop what it has from that step on. */
static int begin_file(struct pt_tensorboard *board, struct pt_error *error)
{
    static const char version[] = "brain.Event:2";
    static const unsigned char start[] = {SESSION_STATUS, STATUS_START};
    struct message records = {0};
    put_event(&records, 0, EVENT_FILE_VERSION, version, strlen(version));
    put_event(&records, board->pending_step, EVENT_SESSION_LOG, start, sizeof start);
    if (create(board, error))
        return -1;
    if (!append(&board->file, records.bytes, records.size, error))
        return 0;
    unlink(board->file.path);
    pt_file_close(&board->file);
    return -1;
}

static int flush(struct pt_tensorboard *board, struct pt_error *error)
{
    struct stat status;
    if (board->file.path && (fstat(board->file.descriptor, &status) || status.st_nlink == 0))
        pt_file_close(&board->file);
    if ((!board->file.path && begin_file(board, error)) ||
        append(&board->file, board->pending, board->pending_size, error))
        return -1;
    board->pending_size = 0;
    return 0;
}

int pt_tensorboard_check(const struct pt_tensorboard *board, struct pt_error *error)
{
    if (!board->directory)
        return 0;
    if (pt_disk_make_directories(board->directory, "--tensorboard", error))
        return -1;
    if (access(board->directory, R_OK | W_OK | X_OK))
        return pt_refuse(error, "cannot write in --tensorboard %s: %s; name another directory",
                         board->directory, strerror(errno));
    return 0;
}

void pt_tensorboard_write(struct pt_tensorboard *board, int64_t step, json_t *figures)
{
    if (!board->directory) {
        json_decref(figures);
        return;
    }
    struct message summary = {0}, record = {0};
    put_scalars(&summary, "", figures);
    json_decref(figures);
    put_event(&record, step, EVENT_SUMMARY, summary.bytes, summary.size);

    size_t total = board->pending_size + record.size;
    unsigned char *pending = total <= MOST_PENDING ? realloc(board->pending, total) : NULL;
    if (board->pending_size == 0)
        board->pending_step = step;
    if (pending) {
        memcpy(pending + board->pending_size, record.bytes, record.size);
        board->pending = pending;
        board->pending_size = total;
    }
    struct pt_error error;
    bool troubled = flush(board, &error);
    if (troubled && !board->troubled)
        PT_TELL(board->tell, "TensorBoard's events wait in memory while training goes on: %s",
                error.message);
    board->troubled = troubled;
}

void pt_tensorboard_close(struct pt_tensorboard *board)
{
    struct pt_error error;
    if (board->pending_size > 0 && flush(board, &error))
        PT_TELL(board->tell, "TensorBoard's last events were not written: %s", error.message);
    pt_file_close(&board->file);
    free(board->pending);
    *board = (struct pt_tensorboard){0};
}
