#include "worker/data/tokenize.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/installation.h"
#include "common/text.h"

#define TOOL "pentad-tokenize"

enum {
    PAUSE_US = 50 * 1000,
    REPORT_SECONDS = 61, /* the tool logs its progress once a minute */
    LINE_SIZE = 1024,
    MOST_PATH_BYTES = 400, /* in a message */
    NOT_RUN = 127,
};

int pt_tokenize_find_tool(char tool[PATH_MAX], struct pt_error *error)
{
    char own[PATH_MAX];
    if (pt_own_path(own, error) || pt_path_format(tool, error, "%s/" TOOL, dirname(own)))
        return -1;
    if (access(tool, R_OK | X_OK))
        return pt_refuse(error, "cannot run %s: %s; install it there", tool, strerror(errno));
    return 0;
}

int pt_tokenize_wait(const struct pt_tokenizing *how, struct pt_error *error)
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

/* Not posix_spawn(), which cannot tie the child's life to its parent's. */
static pid_t start(char *const argv[], int log)
{
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    sigset_t none;
    sigemptyset(&none);
    if (!prctl(PR_SET_PDEATHSIG, SIGTERM) && getppid() == parent &&
        signal(SIGTERM, SIG_DFL) != SIG_ERR && !sigprocmask(SIG_SETMASK, &none, NULL) &&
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
    char text[LINE_SIZE];
    for (double reported = pt_now();;) {
        pid_t ended = waitpid(child, ending, WNOHANG);
        if (ended != 0)
            return ended > 0 ? 0 : pt_fail(error, "cannot wait for " TOOL ": %s", strerror(errno));
        if (pt_tokenize_wait(how, error)) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return -1;
        }
        if (pt_now() - reported > REPORT_SECONDS) {
            reported = pt_now();
            utimensat(AT_FDCWD, draft, NULL, 0);
            PT_TELL(how->tell, "still tokenizing %s", last_line(log, text));
        }
    }
}

static int judge(const struct pt_tokenizing *how, const struct pt_source *source, int ending,
                 const struct pt_file *log, struct pt_error *error)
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

int pt_tokenize(const struct pt_tokenizing *how, const struct pt_source *source, const char *draft,
                struct pt_error *error)
{
    char tool[PATH_MAX], model[PATH_MAX], list[PATH_MAX], output[PATH_MAX], path[PATH_MAX];
    struct pt_file log;
    if (pt_tokenize_find_tool(tool, error) ||
        pt_path_format(model, error, "--tokenizer=%s", how->model) ||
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
        status = judge(how, source, ending, &log, error);
    pt_file_close(&log);
    return status;
}

bool pt_tokenize_needs_list(const struct pt_source *source)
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

int pt_tokenize_advise(const struct pt_tokenizing *how, const struct pt_source *source,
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
    if (!pt_tokenize_needs_list(source))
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
