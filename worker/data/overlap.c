#include "worker/data/overlap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "worker/data/broadcast.h"

struct inode {
    uint64_t device, number;
};

static int compare_inodes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct inode));
}

/* False for a file that is not there, which opening it will explain. */
static bool find_inode(const char *path, struct inode *inode)
{
    struct stat status;
    if (stat(path, &status))
        return false;
    *inode = (struct inode){status.st_dev, status.st_ino};
    return true;
}

static int64_t count_files(const struct pt_listing *listing)
{
    int64_t files = 0;
    for (int i = 0; i < listing->count; i++)
        files += listing->sources[i].count;
    return files;
}

/* `marks` has a bit for each file of `data`, in order. */
static int mark(const struct pt_listing *data, const struct pt_listing *held_out, uint8_t *marks,
                struct pt_error *error)
{
    struct inode *held = calloc(count_files(held_out) + 1, sizeof *held), inode;
    if (!held)
        return pt_out_of_memory(error);
    size_t count = 0, file = 0;
    for (int i = 0; i < held_out->count; i++)
        for (int j = 0; j < held_out->sources[i].count; j++)
            count += find_inode(held_out->sources[i].paths[j], &held[count]);
    qsort(held, count, sizeof *held, compare_inodes);
    for (int i = 0; i < data->count; i++)
        for (int j = 0; j < data->sources[i].count; j++, file++)
            if (find_inode(data->sources[i].paths[j], &inode) &&
                bsearch(&inode, held, count, sizeof *held, compare_inodes))
                marks[file / 8] |= 1 << file % 8;
    free(held);
    return 0;
}

static bool is_marked(const uint8_t *marks, int64_t file)
{
    return marks[file / 8] >> file % 8 & 1;
}

/* The source's first file has bit number `first`. `tell` may be NULL. */
static void thin_out(struct pt_source *source, const uint8_t *marks, int64_t first,
                     void (*tell)(const struct pt_error *note))
{
    int kept = 0, count = source->count;
    char *example = NULL;
    for (int i = 0; i < count; i++) {
        if (!is_marked(marks, first + i))
            source->paths[kept++] = source->paths[i];
        else if (example)
            free(source->paths[i]);
        else
            example = source->paths[i];
    }
    source->count = kept;
    if (tell && count - kept == 1)
        PT_TELL(tell, "%s is in --eval-data, so it is left out of training", example);
    else if (tell && example)
        PT_TELL(tell, "%s and %d more are in --eval-data, so they are left out of training",
                example, count - kept - 1);
    free(example);
}

static int remove_marked(struct pt_listing *data, const uint8_t *marks,
                         void (*tell)(const struct pt_error *note), struct pt_error *error)
{
    int64_t files = count_files(data), first = 0;
    while (first < files && is_marked(marks, first))
        first++;
    if (first == files)
        return pt_refuse(error,
                         "all of --data %s is in --eval-data too, which leaves nothing to train "
                         "on; hold out only a part of the data, in files of its own",
                         data->sources[0].name);
    int kept = 0;
    first = 0;
    for (int i = 0; i < data->count; i++) {
        struct pt_source source = data->sources[i];
        thin_out(&source, marks, first, tell);
        first += data->sources[i].count;
        if (source.count > 0)
            data->sources[kept++] = source;
        else
            pt_source_free(&source);
    }
    data->count = kept;
    return 0;
}

int pt_overlap_remove(struct pt_listing *data, const struct pt_listing *held_out,
                      const struct pt_rendezvous *peers, void (*tell)(const struct pt_error *note),
                      struct pt_error *error)
{
    if (held_out->count == 0)
        return 0;
    int64_t files = count_files(data), bytes = pt_ceil_div(files, 8);
    if (pt_agree_on_files(peers, "overlap", "--data", files, error))
        return -1;
    uint8_t *marks = calloc(bytes + 1, 1);
    if (!marks)
        return pt_out_of_memory(error);
    bool failed = (pt_surveys(peers) && mark(data, held_out, marks, error)) ||
                  pt_broadcast(peers, "overlap", "marks", marks, bytes, error) ||
                  remove_marked(data, marks, pt_surveys(peers) ? tell : NULL, error);
    free(marks);
    return failed ? -1 : 0;
}
