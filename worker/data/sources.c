#include "worker/data/sources.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "worker/data/tokens.h"
#include "worker/parallel/agreement.h"

enum { MAX_FILES = 1 << 18 }; /* of one source; every rank keeps their paths */

static int add_file(struct pt_source *source, const char *path, struct pt_error *error)
{
    if (source->count == MAX_FILES)
        return pt_refuse(error, "%s has over %d files; tokenize the data into fewer, larger shards",
                         source->name, MAX_FILES);
    if (source->count == source->capacity) {
        int capacity = 2 * source->capacity + 1;
        char **paths = reallocarray(source->paths, capacity, sizeof *paths);
        if (!paths)
            return pt_out_of_memory(error);
        source->paths = paths;
        source->capacity = capacity;
    }
    if (!(source->paths[source->count] = strdup(path)))
        return pt_out_of_memory(error);
    source->count++;
    return 0;
}

static bool is_token_file(const char *name)
{
    return pt_ends_with(name, ".bin") || pt_ends_with(name, ".idx");
}

static bool is_datatrove(const char *name)
{
    return pt_ends_with(name, ".ds");
}

/* Beside a .bin, it is Megatron's cache of a sample order. */
static bool is_numpy(const char *name)
{
    return pt_ends_with(name, ".npy");
}

static bool is_plain_text(const char *name)
{
    return pt_text_format(name) == PT_TEXT_PLAIN;
}

/* A .json beside other text is that text's metadata. */
static bool is_surely_text(const char *name)
{
    return pt_text_format(name) != PT_NOT_TEXT && pt_text_format(name) != PT_TEXT_JSON;
}

static bool is_text(const char *name)
{
    return pt_text_format(name) != PT_NOT_TEXT;
}

static int add_entries(struct pt_source *source, const char *directory,
                       bool (*wanted)(const char *), struct pt_error *error)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return pt_refuse(error, "cannot list %s: %s; check the path and its permissions", directory,
                         strerror(errno));
    const char *slash = pt_ends_with(directory, "/") ? "" : "/";
    int status = 0;
    for (struct dirent *entry; !status && (errno = 0, entry = readdir(listing));) {
        char path[PATH_MAX], data[PATH_MAX];
        if (entry->d_name[0] != '.' && wanted(entry->d_name) &&
            (pt_path_format(path, error, "%s%s%s", directory, slash, entry->d_name) ||
             pt_tokens_locate(path, data, error) || add_file(source, data, error)))
            status = -1;
    }
    if (!status && errno)
        status = pt_fail(error, "cannot list %s: %s", directory, strerror(errno));
    closedir(listing);
    return status;
}

/* Text counts only where there are no tokens: beside them, it is their origin or a README. */
static int add_directory(struct pt_source *source, const char *directory, bool tokenizer,
                         struct pt_error *error)
{
    bool (*const choices[])(const char *) = {is_token_file, is_datatrove, is_numpy,
                                             tokenizer ? is_surely_text : is_plain_text, is_text};
    int before = source->count;
    for (int i = 0; i < PT_COUNT(choices) && source->count == before; i++)
        if (add_entries(source, directory, choices[i], error))
            return -1;
    if (source->count == before)
        return pt_refuse(error,
                         "%s has no .bin, .txt or .jsonl file directly in it, nor a .parquet; name "
                         "the directory "
                         "that has them, or a quoted pattern such as 'corpus/*/*.bin'",
                         directory);
    return 0;
}

/* For a .bin that may have been published in pieces. */
static int add_pieces(struct pt_source *source, const char *whole, struct pt_error *error)
{
    glob_t pieces;
    pt_pieces_find(whole, &pieces);
    int status = pieces.gl_pathc ? 0 : add_file(source, whole, error);
    for (size_t i = 0; !status && i < pieces.gl_pathc; i++)
        status = add_file(source, pieces.gl_pathv[i], error);
    globfree(&pieces);
    return status;
}

/* A .bin is taken on trust, or every rank would ask the file system about every shard. */
static int add_path(struct pt_source *source, const char *path, bool tokenizer,
                    struct pt_error *error)
{
    char data[PATH_MAX];
    if (pt_tokens_locate(path, data, error))
        return -1;
    if (!is_token_file(data) && pt_path_is_directory(data))
        return add_directory(source, data, tokenizer, error);
    if (strcmp(path, data) != 0 && !pt_path_exists(data))
        return add_pieces(source, data, error);
    return add_file(source, data, error);
}

/* A directory that cannot be read would otherwise drop out of the data unnoticed. */
static int stop_listing(const char *directory, int cause)
{
    (void)directory;
    return cause != ENOENT && cause != ENOTDIR;
}

static int add_matches(struct pt_source *source, const char *pattern, bool tokenizer,
                       struct pt_error *error)
{
    glob_t matches = {0};
    int code = glob(pattern, GLOB_NOSORT | GLOB_TILDE, stop_listing, &matches), status = 0;
    if (code == GLOB_NOSPACE)
        status = pt_out_of_memory(error);
    else if (code == GLOB_ABORTED)
        status = pt_refuse(error, "cannot list a directory of %s; check its permissions", pattern);
    else if (code)
        status = pt_refuse(error, "no file matches %s; check it, and that every node sees them",
                           pattern);
    for (size_t i = 0; !status && i < matches.gl_pathc; i++)
        status = add_path(source, matches.gl_pathv[i], tokenizer, error);
    globfree(&matches);
    return status;
}

/* Whether it names something as it stands, if only as a Megatron prefix. */
static bool is_there(const char *path)
{
    char data[PATH_MAX];
    struct pt_error too_long;
    return !pt_tokens_locate(path, data, &too_long) && pt_path_exists(data);
}

static bool is_weight(double number)
{
    return number >= 1e-30 && number <= 1e30;
}

/* Moves a final @WEIGHT from `word` to the source. A file's own name may have an @ too. */
static int take_weight(char *word, bool last, struct pt_source *source, struct pt_error *error)
{
    char *at = strrchr(word, '@');
    if (!at || is_there(word))
        return 0;
    double weight = 0;
    bool number = pt_parse_real(at + 1, &weight);
    *at = '\0';
    if (!number && at != word && !is_there(word) && at[1 + strspn(at + 1, "0123456789,.%")]) {
        *at = '@';
        return 0;
    }
    if (!number || !is_weight(weight))
        return pt_refuse(error, "the weight in %s@%s must be a number above 0, such as 3 or 0.25",
                         word, at + 1);
    if (!last)
        return pt_refuse(error,
                         "more paths follow %s@%s; repeat the option for each source of a mixture",
                         word, at + 1);
    source->weight = weight;
    return 0;
}

static int add_word(struct pt_source *source, const char *given, bool last, bool tokenizer,
                    struct pt_error *error)
{
    char word[PATH_MAX];
    if (pt_path_format(word, error, "%s", given) || take_weight(word, last, source, error))
        return -1;
    if (!*word && source->count == 0)
        return pt_refuse(error, "the weight %s follows no path; write PATH%s", given, given);
    if (!*word)
        return 0;
    if (!source->name && !(source->name = strdup(word)))
        return pt_out_of_memory(error);
    if (strpbrk(word, "*?[") && !is_there(word))
        return add_matches(source, word, tokenizer, error);
    return add_path(source, word, tokenizer, error);
}

static void sort_distinct(struct pt_source *source)
{
    pt_sort_names((const char **)source->paths, source->count);
    int kept = 1;
    for (int i = 1; i < source->count; i++) {
        if (strcmp(source->paths[i], source->paths[kept - 1]) != 0)
            source->paths[kept++] = source->paths[i];
        else
            free(source->paths[i]);
    }
    source->count = kept;
}

static int find_path(const struct pt_source *source, const char *path)
{
    for (int i = 0; i < source->count; i++)
        if (source->paths[i] && !strcmp(source->paths[i], path))
            return i;
    return -1;
}

/* A directory lists a .bin for the .idx of some pieces too. It counts if it is there, or else they.
 */
static void choose_whole_or_pieces(struct pt_source *source)
{
    char whole[PATH_MAX], latest[PATH_MAX] = "", index[PATH_MAX];
    struct pt_error too_long;
    bool joined = false;
    for (int i = 0; i < source->count; i++) {
        char *path = source->paths[i];
        if (!path || !pt_piece_of(path, whole))
            continue;
        if (strcmp(whole, latest) != 0) {
            memcpy(latest, whole, sizeof latest);
            int listed = find_path(source, whole);
            joined = listed >= 0 && pt_path_exists(whole);
            if (listed >= 0 && !joined) {
                free(source->paths[listed]);
                source->paths[listed] = NULL;
            }
        }
        if (joined && !pt_tokens_beside(path, ".idx", index, &too_long) && !pt_path_exists(index)) {
            free(path);
            source->paths[i] = NULL;
        }
    }
    int kept = 0;
    for (int i = 0; i < source->count; i++)
        if (source->paths[i])
            source->paths[kept++] = source->paths[i];
    source->count = kept;
}

static int list_source(const struct pt_source_words *words, bool tokenizer,
                       struct pt_source *source, struct pt_error *error)
{
    for (int i = 0; i <= words->other_count; i++)
        if (add_word(source, i ? words->others[i - 1] : words->first, i == words->other_count,
                     tokenizer, error))
            return -1;
    sort_distinct(source);
    choose_whole_or_pieces(source);
    char *const *paths = source->paths;
    bool text = source->text = is_text(paths[0]);
    for (int i = 1; i < source->count; i++)
        if (is_text(paths[i]) != text)
            return pt_refuse(error, "%s is text, but %s is not; name files of one kind",
                             paths[text ? 0 : i], paths[text ? i : 0]);
    return 0;
}

/* Megatron's "0.3 a 0.7 b" is a source for each pair of words. Returns 0 for any other words. */
static int count_pairs(const struct pt_source_words *words)
{
    double weight;
    bool weighted =
        words->other_count > 0 && pt_parse_real(words->first, &weight) && !is_there(words->first);
    return weighted ? words->other_count / 2 + 1 : 0;
}

static int list_pair(const struct pt_source_words *words, ptrdiff_t pair, bool tokenizer,
                     struct pt_source *source, struct pt_error *error)
{
    const char *text = pair ? words->others[2 * pair - 1] : words->first;
    double weight;
    if (2 * pair == words->other_count || !pt_parse_real(text, &weight) || !is_weight(weight))
        return pt_refuse(error,
                         "%s is not a weight above 0 with a path after it; write the mixture as in "
                         "0.3 a 0.7 b, and quote any pattern",
                         text);
    if (list_source(&(struct pt_source_words){.first = words->others[2 * pair]}, tokenizer, source,
                    error))
        return -1;
    if (source->weight > 0)
        return pt_refuse(error, "%s %s has two weights; drop one", text, words->others[2 * pair]);
    source->weight = weight;
    return 0;
}

int pt_listing_make(const struct pt_sources *given, bool tokenizer, struct pt_listing *listing,
                    struct pt_error *error)
{
    *listing = (struct pt_listing){.sources = calloc(PT_MAX_SOURCES, sizeof *listing->sources)};
    if (!listing->sources)
        return pt_out_of_memory(error);
    const struct pt_source *first = listing->sources;
    for (int i = 0, pair = 0; i < given->count;) {
        if (listing->count == PT_MAX_SOURCES)
            return pt_refuse(
                error, "a mixture has at most %d sources; give the shards of one as a directory",
                PT_MAX_SOURCES);
        const struct pt_source_words *words = &given->words[i];
        struct pt_source *source = &listing->sources[listing->count++];
        int pairs = count_pairs(words);
        if (pairs ? list_pair(words, pair, tokenizer, source, error)
                  : list_source(words, tokenizer, source, error))
            return -1;
        if (++pair >= pairs) {
            pair = 0;
            i++;
        }
        if ((source->weight > 0) != (first->weight > 0))
            return pt_refuse(error,
                             "%s has a weight and %s has none; give one to each source, or to "
                             "none to mix them by size",
                             (first->weight > 0 ? first : source)->name,
                             (first->weight > 0 ? source : first)->name);
    }
    return 0;
}

void pt_listing_free(struct pt_listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        pt_source_free(&listing->sources[i]);
    free(listing->sources);
    *listing = (struct pt_listing){0};
}

int pt_source_set_tokenized(struct pt_source *source, const char *tokens, struct pt_error *error)
{
    while (source->count > 0)
        free(source->paths[--source->count]);
    source->text = false;
    source->tokenized = true;
    return add_file(source, tokens, error);
}

void pt_source_free(struct pt_source *source)
{
    for (int i = 0; i < source->count; i++)
        free(source->paths[i]);
    free(source->paths);
    free(source->name);
}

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

int pt_agree_on_files(const struct pt_rendezvous *peers, const char *key, const char *name,
                      int64_t files, struct pt_error *error)
{
    int64_t surveyed = files;
    if (pt_broadcast(peers, key, "count", &surveyed, sizeof surveyed, error))
        return -1;
    if (!peers || surveyed == files)
        return 0;
    return pt_refuse(error,
                     "%s has %" PRId64 " files for rank %d, but %" PRId64
                     " for rank 0; give every node the same data, and let nothing write there",
                     name, files, peers->rank, surveyed);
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

int pt_listing_exclude(struct pt_listing *data, const struct pt_listing *held_out,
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
    bool failed = (pt_is_root(peers) && mark(data, held_out, marks, error)) ||
                  pt_broadcast(peers, "overlap", "marks", marks, bytes, error) ||
                  remove_marked(data, marks, pt_is_root(peers) ? tell : NULL, error);
    free(marks);
    return failed ? -1 : 0;
}
