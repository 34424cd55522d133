#include "worker/data/token_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/disk.h"
#include "common/file.h"
#include "common/installation.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "worker/data/tokens.h"
#include "worker/parallel/agreement.h"

#define TOOL "pentad-tokenize"
#define CACHE ".pentad-tokens"
#define DRAFT "draft-"

enum {
    PLACES = 3,
    BLOCK_BYTES = 1 << 20,
    MOST_TOKENIZER_BYTES = 256 << 20,
    ABANDONED_SECONDS = 3600, /* a living draft is touched all the time */
    PAUSE_US = 50 * 1000,
    REPORT_SECONDS = 1, /* between looks at the tool's log, which sets the pace */
    LINE_SIZE = 1024,
    MOST_PATH_BYTES = 400, /* in a message */
    NOT_RUN = 127,
};

/* The one beside this program, so that both are of one release. */
static int find_tool(char tool[PATH_MAX], struct pt_error *error)
{
    char own[PATH_MAX];
    if (pt_own_path(own, error) || pt_path_format(tool, error, "%s/" TOOL, dirname(own)))
        return -1;
    if (access(tool, R_OK | X_OK))
        return pt_refuse(error, "cannot run %s: %s; install it there", tool, strerror(errno));
    return 0;
}

static int wait_a_moment(const struct pt_tokenizing *how, struct pt_error *error)
{
    usleep(PAUSE_US);
    return how->waiting(how->context, error);
}

/* A command line cannot hold all the files that a source may have. */
static int write_list(const struct pt_source *source, const char *path, struct pt_error *error)
{
    struct pt_file file;
    int status = pt_file_open(path, O_WRONLY | O_CREAT, &file, error);
    for (int64_t i = 0, offset = 0; !status && i < source->count; i++) {
        int64_t size = (int64_t)strlen(source->paths[i]) + 1;
        status = pt_file_write(&file, offset, source->paths[i], size, error);
        offset += size;
    }
    pt_file_close(&file);
    return status;
}

/*
 * The node's other ranks only wait, so the tool may have their CPUs too, which are the launcher's.
 * Without cgroups, slurmstepd has those of other jobs as well.
 */
static bool find_node_cpus(cpu_set_t *cpus)
{
    const char *ranks = getenv("LOCAL_WORLD_SIZE"), *allocated = getenv("SLURM_CPUS_ON_NODE");
    int64_t number;
    return ranks && pt_parse_integer(ranks, 2, INT64_MAX, &number) &&
           !sched_getaffinity(getppid(), sizeof *cpus, cpus) &&
           (!allocated || pt_parse_integer(allocated, CPU_COUNT(cpus), INT64_MAX, &number));
}

/* Not pt_subprocess_run(), which cannot tie the child's life to its parent's. */
static pid_t start(char *const argv[], int log)
{
    cpu_set_t cpus;
    bool widen = find_node_cpus(&cpus);
    pid_t child = pt_fork(SIGTERM);
    if (child != 0)
        return child;
    if (widen)
        sched_setaffinity(0, sizeof cpus, &cpus);
    sigset_t none;
    sigemptyset(&none);
    if (signal(SIGTERM, SIG_DFL) != SIG_ERR && !sigprocmask(SIG_SETMASK, &none, NULL) &&
        dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0)
        execv(argv[0], argv);
    _exit(NOT_RUN);
}

/* The tool's progress, its result or its failure, without its name. */
static const char *last_line(const struct pt_file *log, char text[LINE_SIZE])
{
    struct stat status = {0};
    fstat(log->descriptor, &status);
    ssize_t size =
        pread(log->descriptor, text, LINE_SIZE - 1, pt_max(status.st_size - (LINE_SIZE - 1), 0));
    for (size = pt_max(size, 0); size > 0 && strchr("\r\n", text[size - 1]);)
        size--;
    text[size] = '\0';
    while (size > 0 && !strchr("\r\n", text[size - 1]))
        size--;
    return text + size + (strncmp(text + size, TOOL ": ", sizeof TOOL + 1) ? 0 : sizeof TOOL + 1);
}

static int await(const struct pt_tokenizing *how, pid_t child, const char *draft,
                 const struct pt_file *log, int *ending, struct pt_error *error)
{
    char text[LINE_SIZE], told[LINE_SIZE] = "";
    for (double reported = pt_now();;) {
        pid_t ended = waitpid(child, ending, WNOHANG);
        if (ended != 0)
            return ended > 0 ? 0 : pt_fail(error, "cannot wait for " TOOL ": %s", strerror(errno));
        if (wait_a_moment(how, error)) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return -1;
        }
        if (pt_now() - reported > REPORT_SECONDS) {
            reported = pt_now();
            utimensat(AT_FDCWD, draft, NULL, 0);
            const char *line = last_line(log, text);
            if (strstr(line, "B/s") && strcmp(line, told) != 0) {
                snprintf(told, sizeof told, "%s", line);
                PT_TELL(how->tell, "still tokenizing %s", line);
            }
        }
    }
}

static int report_ending(const struct pt_tokenizing *how, const struct pt_source *source,
                         int ending, const struct pt_file *log, struct pt_error *error)
{
    char text[LINE_SIZE];
    const char *line = last_line(log, text), *result = strstr(line, "tokens.bin: ");
    if (WIFSIGNALED(ending) || !strcmp(line, "interrupted"))
        return pt_fail(error, TOOL " was stopped on %s: %s; the same command starts it again",
                       source->name, WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : line);
    if (WEXITSTATUS(ending))
        return pt_refuse(error, "%s", *line ? line : TOOL " did not start");
    PT_TELL(how->tell, "%s: %s", source->name, result ? strchr(result, ' ') + 1 : line);
    return 0;
}

/*
 * Writes the token files, `list` and `log` into `draft`, whose mtime it keeps fresh. The
 * tool does not outlive the calling thread. PT_BAD_INPUT means that it refused, or could not run.
 */
static int run_tool(const struct pt_tokenizing *how, const struct pt_source *source,
                    const char *draft, struct pt_error *error)
{
    char tool[PATH_MAX], model[PATH_MAX], list[PATH_MAX], output[PATH_MAX], path[PATH_MAX];
    struct pt_file log;
    if (find_tool(tool, error) || pt_path_format(model, error, "--tokenizer=%s", how->model) ||
        pt_path_format(output, error, "--output=%s/tokens", draft) ||
        pt_path_format(list, error, "--list=%s/list", draft) ||
        write_list(source, strchr(list, '=') + 1, error) ||
        pt_path_format(path, error, "%s/log", draft) ||
        pt_file_open(path, O_RDWR | O_CREAT | O_APPEND, &log, error))
        return -1;
    int ending = 0, status;
    pid_t child = start((char *[]){tool, model, output, list, NULL}, log.descriptor);
    if (child < 0)
        status = pt_fail(error, "cannot start %s: %s", tool, strerror(errno));
    else if (!(status = await(how, child, draft, &log, &ending, error)))
        status = report_ending(how, source, ending, &log, error);
    pt_file_close(&log);
    return status;
}

/* Whether the command below needs a list, since the paths would not fit a message. */
static bool needs_list(const struct pt_source *source)
{
    size_t bytes = 0;
    for (int i = 0; i < source->count; i++)
        bytes += strlen(source->paths[i]) + 1;
    return source->count > 1 && bytes > MOST_PATH_BYTES;
}

static void put_path(FILE *out, const char *before, const char *path)
{
    fprintf(out, "%s%s", before, *path == '-' ? "./" : "");
    pt_put_shell_word(out, path, strlen(path));
}

/* Adds to a refusal the command that does the same by hand. `list` may be NULL. Returns -1. */
static int advise_command(const struct pt_tokenizing *how, const struct pt_source *source,
                          const char *list, struct pt_error *error)
{
    char advice[sizeof error->message] = "", output[NAME_MAX + 1];
    const char *slash = strrchr(source->paths[0], '/'),
               *name = slash ? slash + 1 : source->paths[0];
    snprintf(output, sizeof output, "%.*s.bin", (int)pt_min((int64_t)strcspn(name, "."), 40), name);
    FILE *out = error->status == PT_BAD_INPUT ? fmemopen(advice, sizeof advice - 1, "w") : NULL;
    if (!out)
        return -1;
    put_path(out, "; or run `" TOOL " -t ", how->model);
    put_path(out, " -o ", output);
    if (!needs_list(source))
        for (int i = 0; i < source->count; i++)
            put_path(out, " ", source->paths[i]);
    else if (list)
        put_path(out, " --list ", list);
    else
        fputs(" FILE...", out);
    put_path(out, "` yourself, and give ", output);
    fputs(" in place of the text", out);
    fclose(out);
    pt_error_prefix(error, "cannot tokenize %.100s", source->name);
    struct pt_error cause = *error;
    return pt_refuse(error, "%.*s%s", (int)(sizeof advice - 1 - strlen(advice)), cause.message,
                     advice);
}

/* A digest of all that decides a text's tokens: its bytes, the tokenizer, and pentad-tokenize. */
struct text_key {
    char name[33];  /* 128 bits in hexadecimal, whatever the paths and dates */
    uint64_t dates; /* differs after a write to the text, even one that was undone */
};

struct hasher {
    const struct pt_tokenizing *how;
    XXH3_state_t *state;
    char *block;
    uint64_t dates;
};

static void add_number(struct hasher *hasher, int64_t number)
{
    XXH3_128bits_update(hasher->state, &number, sizeof number);
}

static int add_file(struct hasher *hasher, const char *path, int64_t limit, struct pt_error *error)
{
    struct pt_file file;
    struct stat dated = {0};
    if (pt_file_open(path, O_RDONLY, &file, error))
        return -1;
    fstat(file.descriptor, &dated);
    hasher->dates = XXH3_64bits_withSeed(&dated.st_mtim, sizeof dated.st_mtim, hasher->dates);
    add_number(hasher, file.size);
    int status = 0;
    if (file.size > limit)
        status = pt_refuse(error, "%s has over %" PRId64 " bytes; fetch the model's own again",
                           path, limit);
    for (int64_t done = 0; !status && done < file.size; done += BLOCK_BYTES) {
        int64_t length = pt_min(BLOCK_BYTES, file.size - done);
        if (hasher->how->waiting(hasher->how->context, error) ||
            pt_file_read(&file, done, hasher->block, length, error))
            status = -1;
        else
            XXH3_128bits_update(hasher->state, hasher->block, (size_t)length);
    }
    pt_file_close(&file);
    return status;
}

/* Only the ids that the tool reads, so that models of any shape share their tokens. */
static int add_config(struct hasher *hasher, const char *path, struct pt_error *error)
{
    char *text;
    if (pt_file_read_text(path, BLOCK_BYTES << 2, &text, error))
        return -1;
    json_t *config = json_loads(text, 0, NULL);
    json_t *ids = json_pack("[O?O?]", json_object_get(config, "bos_token_id"),
                            json_object_get(config, "eos_token_id"));
    char *part = config ? json_dumps(ids, 0) : NULL;
    XXH3_128bits_update(hasher->state, part ? part : text, strlen(part ? part : text) + 1);
    free(part);
    json_decref(ids);
    json_decref(config);
    free(text);
    return 0;
}

static int add_all(struct hasher *hasher, const struct pt_source *source, const char *model,
                   struct pt_error *error)
{
    /* MODEL_FILES of pentad_tokenize/vocabulary.py. */
    static const struct {
        const char *name;
        bool config;
    } files[] = {
        {"tokenizer.json", false},
        {"tokenizer_config.json", false},
        {"special_tokens_map.json", false},
        {"chat_template.jinja", false},
        {"config.json", true},
        {"generation_config.json", true},
    };
    char path[PATH_MAX];
    if (find_tool(path, error) || add_file(hasher, path, INT64_MAX, error))
        return -1;
    for (int i = 0; i < PT_COUNT(files); i++) {
        add_number(hasher, -1 - i);
        if (pt_path_format(path, error, "%s/%s", model, files[i].name))
            return -1;
        if (pt_path_exists(path) &&
            (files[i].config ? add_config(hasher, path, error)
                             : add_file(hasher, path, MOST_TOKENIZER_BYTES, error)))
            return -1;
    }
    for (int i = 0; i < source->count; i++) {
        add_number(hasher, pt_text_format(source->paths[i]));
        if (add_file(hasher, source->paths[i], INT64_MAX, error))
            return -1;
    }
    return 0;
}

/* Reads all of the text. */
static int take_key(const struct pt_source *source, const struct pt_tokenizing *how,
                    struct text_key *key, struct pt_error *error)
{
    struct hasher hasher = {.how = how, .state = XXH3_createState(), .block = malloc(BLOCK_BYTES)};
    int status = hasher.state && hasher.block && XXH3_128bits_reset(hasher.state) == XXH_OK
                     ? add_all(&hasher, source, how->model, error)
                     : pt_out_of_memory(error);
    if (!status) {
        XXH128_hash_t hash = XXH3_128bits_digest(hasher.state);
        snprintf(key->name, sizeof key->name, "%016" PRIx64 "%016" PRIx64, (uint64_t)hash.high64,
                 (uint64_t)hash.low64);
        key->dates = hasher.dates;
    }
    XXH3_freeState(hasher.state);
    free(hasher.block);
    return status;
}

struct cache {
    const struct pt_source *source;
    const struct pt_tokenizing *how;
    struct text_key key;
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

/* Removes what killed jobs have left. `dead` starts the names of drafts that no job can own. */
static void sweep(const char *place, const char *dead)
{
    DIR *listing = opendir(place);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_MAX], digits[sizeof(struct text_key)];
        struct pt_error ignored;
        struct stat status;
        if (sscanf(entry->d_name, DRAFT "%32[0-9a-f]", digits) == 1 && strlen(digits) == 32 &&
            !pt_path_format(path, &ignored, "%s/%s", place, entry->d_name) &&
            !lstat(path, &status) &&
            (time(NULL) - status.st_mtime > ABANDONED_SECONDS ||
             (dead && !strncmp(entry->d_name, dead, strlen(dead)))))
            pt_disk_remove(path, &ignored);
    }
    if (listing)
        closedir(listing);
}

/* The tool reads the files later than the key was taken. */
static int fill(struct cache *cache, const char *draft, struct pt_error *error)
{
    const struct pt_source *source = cache->source;
    struct text_key before = cache->key, after;
    if (!cache->key_is_own && take_key(source, cache->how, &before, error))
        return -1;
    if (strcmp(before.name, cache->key.name) != 0)
        return pt_refuse(error, "it or the tokenizer is not rank 0's; give every node the same");
    if (run_tool(cache->how, source, draft, error) || take_key(source, cache->how, &after, error))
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
        pt_disk_remove(entry, error);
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
    bool kept = error->status == PT_BAD_INPUT && needs_list(cache->source) &&
                !pt_path_format(written, &too_long, "%s/list", draft) &&
                !pt_path_format(list, &too_long, "%s/%s.list", place, cache->key.name) &&
                !rename(written, list);
    return advise_command(cache->how, cache->source, kept ? list : NULL, error);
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
    struct pt_error ignored;
    pt_disk_remove(draft, &ignored);
    return status;
}

/* The kernel drops the lock when its holder dies. It only saves work, so it need not function. */
static int make_in_turn(struct cache *cache, const char *place, const struct pt_file *lock,
                        struct pt_error *error)
{
    enum pt_lock state;
    for (bool told = !cache->key_is_own; (state = pt_disk_try_lock(lock)) == PT_LOCK_BUSY;
         told = true) {
        if (!told)
            PT_TELL(cache->how->tell, "waiting for another job to tokenize %s",
                    cache->source->name);
        if (wait_a_moment(cache->how, error))
            return -1;
    }
    if (!has_entry(cache, place) && make_entry(cache, place, state == PT_LOCK_TAKEN, error))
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
    return advise_command(cache->how, cache->source, NULL, error);
}

int pt_token_cache_substitute(struct pt_source *source, const struct pt_tokenizing *how,
                              const struct pt_rendezvous *peers, const char *key,
                              struct pt_error *error)
{
    struct cache cache = {.source = source, .how = how, .key_is_own = pt_is_root(peers)};
    char tool[PATH_MAX];
    list_places(&cache);
    if (cache.key_is_own && find_tool(tool, error))
        return advise_command(how, source, NULL, error);
    if (cache.key_is_own &&
        (take_key(source, how, &cache.key, error) || find_or_make(&cache, error)))
        return -1;
    if (pt_broadcast(peers, key, "text", cache.key.name, sizeof cache.key.name, error) ||
        (!cache.key_is_own && find_or_make(&cache, error)))
        return -1;
    return pt_source_set_tokenized(source, cache.tokens, error);
}
