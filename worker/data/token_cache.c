#include "worker/data/token_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "worker/data/broadcast.h"
#include "worker/data/text_key.h"
#include "worker/data/tokens.h"

#define CACHE ".pentad-tokens"
#define DRAFT "draft-"

enum {
    PLACES = 3,
    ABANDONED_SECONDS = 3600, /* a living draft is touched each minute */
};

struct cache {
    const struct pt_source *source;
    const struct pt_tokenizing *how;
    struct pt_text_key key;
    bool key_is_own; /* and not rank 0's */
    bool chosen;     /* by the user, so that there is one place, and anyone may own it */
    int places;
    char place[PLACES][PATH_MAX];
    char tokens[PATH_MAX]; /* the result */
};

static void add_place(struct cache *cache, const char *parent, const char *name)
{
    struct pt_error too_long;
    if (parent && *parent &&
        !pt_path_format(cache->place[cache->places], &too_long, "%s%s", parent, name))
        cache->places++;
}

/* Beside the text there is room for data, and every node that reads the text sees it. */
static void list_places(struct cache *cache)
{
    char first[PATH_MAX];
    add_place(cache, getenv("PENTAD_CACHE"), "");
    if ((cache->chosen = cache->places > 0))
        return;
    snprintf(first, sizeof first, "%s", cache->source->paths[0]);
    add_place(cache, dirname(first), "/" CACHE);
    add_place(cache, ".", "/" CACHE);
    add_place(cache, getenv("HOME"), "/" CACHE);
}

/* In a directory that many can write, another user's cache is neither trusted nor filled. */
static bool is_ours(const struct cache *cache, const char *place)
{
    struct stat status;
    return !stat(place, &status) && (cache->chosen || status.st_uid == geteuid());
}

/* A purge of old files may have left only a part of an entry. */
static bool has_entry(struct cache *cache, const char *place)
{
    struct pt_error unusable;
    struct pt_token_array array;
    return is_ours(cache, place) &&
           !pt_path_format(cache->tokens, &unusable, "%s/%s/tokens.bin", place, cache->key.name) &&
           !pt_tokens_describe(cache->tokens, NULL, &array, &unusable);
}

/* Entries and drafts hold only files. */
static void remove_directory(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        unlinkat(descriptor, entry->d_name, 0);
    closedir(listing);
    rmdir(path);
}

/* Removes what killed jobs have left. `dead` starts the names of drafts that no job can own. */
static void sweep(const char *place, const char *dead)
{
    DIR *listing = opendir(place);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX], digits[sizeof(struct pt_text_key)];
        struct pt_error too_long;
        struct stat status;
        if (sscanf(entry->d_name, DRAFT "%32[0-9a-f]", digits) == 1 && strlen(digits) == 32 &&
            !pt_path_format(path, &too_long, "%s/%s", place, entry->d_name) &&
            !lstat(path, &status) &&
            (time(NULL) - status.st_mtime > ABANDONED_SECONDS ||
             (dead && !strncmp(entry->d_name, dead, strlen(dead)))))
            remove_directory(path);
    }
    if (listing)
        closedir(listing);
}

/* The tool reads the files later than the key was taken. */
static int fill(struct cache *cache, const char *draft, struct pt_error *error)
{
    const struct pt_source *source = cache->source;
    struct pt_text_key before = cache->key, after;
    if (!cache->key_is_own && pt_text_key_take(source, cache->how->model, &before, error))
        return -1;
    if (strcmp(before.name, cache->key.name) != 0)
        return pt_refuse(error, "it or the tokenizer is not rank 0's; give every node the same");
    if (pt_tokenize(cache->how, source, draft, error) ||
        pt_text_key_take(source, cache->how->model, &after, error))
        return -1;
    if (strcmp(before.name, after.name) != 0 || before.dates != after.dates)
        return pt_refuse(error, "it or the tokenizer changed meanwhile; let nothing write there");
    return 0;
}

/* Where locks do not reach other nodes, two jobs do the same work, and the first one's is kept. */
static int commit(struct cache *cache, const char *place, const char *draft, struct pt_error *error)
{
    char entry[PATH_MAX];
    if (pt_path_format(entry, error, "%s/%s", place, cache->key.name))
        return -1;
    if (rename(draft, entry) && !has_entry(cache, place)) {
        remove_directory(entry);
        rename(draft, entry);
    }
    if (has_entry(cache, place))
        return 0;
    return pt_refuse(error, "cannot keep the tokens in %s; set PENTAD_CACHE to another directory",
                     entry);
}

/* A long list of files is kept for the command in the message. */
static int advise(const struct cache *cache, const char *place, const char *draft,
                  struct pt_error *error)
{
    char written[PATH_MAX], list[PATH_MAX];
    struct pt_error too_long;
    bool kept = error->status == PT_BAD_INPUT && pt_tokenize_needs_list(cache->source) &&
                !pt_path_format(written, &too_long, "%s/list", draft) &&
                !pt_path_format(list, &too_long, "%s/%s.list", place, cache->key.name) &&
                !rename(written, list);
    return pt_tokenize_advise(cache->how, cache->source, kept ? list : NULL, error);
}

static int make_entry(struct cache *cache, const char *place, bool locked, struct pt_error *error)
{
    char draft[PATH_MAX], name[NAME_MAX + 1], host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, DRAFT "%s-%s@", cache->key.name, host);
    sweep(place, locked ? name : NULL); /* every lock holds at least within its node */
    if (pt_path_format(draft, error, "%s/%sXXXXXX", place, name))
        return -1;
    if (!mkdtemp(draft)) {
        pt_error_set(error, PT_BAD_INPUT,
                     "cannot write in %s: %s; set PENTAD_CACHE to another "
                     "directory",
                     place, strerror(errno));
        return advise(cache, place, draft, error);
    }
    PT_TELL(cache->how->tell, "tokenizing %s with the model's tokenizer, once, into %s/%s",
            cache->source->name, place, cache->key.name);
    int status = fill(cache, draft, error) || commit(cache, place, draft, error)
                     ? advise(cache, place, draft, error)
                     : 0;
    remove_directory(draft);
    return status;
}

/* The kernel drops the lock when its holder dies. It only saves work, so it need not function. */
static int make_in_turn(struct cache *cache, const char *place, const struct pt_file *lock,
                        struct pt_error *error)
{
    struct flock all = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool locked;
    for (bool told = !cache->key_is_own; !(locked = !fcntl(lock->descriptor, F_OFD_SETLK, &all)) &&
                                         (errno == EAGAIN || errno == EACCES);
         told = true) {
        if (!told)
            PT_TELL(cache->how->tell, "waiting for another job to tokenize %s",
                    cache->source->name);
        if (pt_tokenize_wait(cache->how, error))
            return -1;
    }
    if (!has_entry(cache, place) && make_entry(cache, place, locked, error))
        return -1;
    unlink(lock->path); /* whoever comes now finds the entry */
    return 0;
}

static int find_or_make(struct cache *cache, struct pt_error *error)
{
    for (int i = 0; i < cache->places; i++) {
        if (!has_entry(cache, cache->place[i]))
            continue;
        if (cache->key_is_own)
            PT_TELL(cache->how->tell, "the model's tokens of %s are in %s already",
                    cache->source->name, cache->tokens);
        return 0;
    }
    for (int i = 0; i < cache->places; i++) {
        const char *place = cache->place[i];
        char path[PATH_MAX];
        struct pt_file lock;
        mkdir(place, 0700); /* the text may be private */
        if (!is_ours(cache, place) ||
            pt_path_format(path, error, "%s/%s.lock", place, cache->key.name) ||
            pt_file_open(path, O_RDWR | O_CREAT, &lock, error))
            continue;
        int status = make_in_turn(cache, place, &lock, error);
        pt_file_close(&lock);
        return status;
    }
    pt_error_set(error, PT_BAD_INPUT,
                 "cannot write in %s%s; set PENTAD_CACHE to a directory that you can write",
                 cache->place[0], cache->chosen ? "" : ", the working directory or your home");
    return pt_tokenize_advise(cache->how, cache->source, NULL, error);
}

int pt_token_cache_substitute(struct pt_source *source, const struct pt_tokenizing *how,
                              const struct pt_rendezvous *peers, const char *key,
                              struct pt_error *error)
{
    struct cache cache = {.source = source, .how = how, .key_is_own = pt_surveys(peers)};
    char tool[PATH_MAX];
    list_places(&cache);
    if (cache.key_is_own && pt_tokenize_find_tool(tool, error))
        return pt_tokenize_advise(how, source, NULL, error);
    if (cache.key_is_own &&
        (pt_text_key_take(source, how->model, &cache.key, error) || find_or_make(&cache, error)))
        return -1;
    if (pt_broadcast(peers, key, "text", cache.key.name, sizeof cache.key.name, error) ||
        (!cache.key_is_own && find_or_make(&cache, error)))
        return -1;
    return pt_source_set_tokenized(source, cache.tokens, error);
}
