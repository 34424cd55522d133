#include "launcher/doctor/slurm/conf.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"

#define SPACES " \t\r\n"

enum { MAX_FILES = 256, MAX_BYTES = 16 << 20 };

struct conf_file {
    const char *path;
    FILE *stream; /* the caller closes it; NULL if there is nothing to read */
    struct stat status;
    const struct conf_file *parent; /* the file that includes it, or NULL */
};

static int inspect(const struct conf_file *file, struct pt_error *error)
{
    if (S_ISFIFO(file->status.st_mode))
        return pt_refuse(error, "%s is a pipe, on which Slurm would wait; remove it", file->path);
    if (file->status.st_size > MAX_BYTES)
        return pt_refuse(error, "%s has more than %d MiB; check that it is the right file",
                         file->path, MAX_BYTES >> 20);
    for (const struct conf_file *above = file->parent; above; above = above->parent)
        if (above->status.st_dev == file->status.st_dev &&
            above->status.st_ino == file->status.st_ino)
            return pt_refuse(error, "%s is included in a loop; change the `include` line in %s",
                             above->path, file->parent->path);
    return 0;
}

static int cannot_open(const char *path, struct pt_error *error)
{
    return pt_refuse(error, "cannot open %s: %s; let every user read it, since srun must", path,
                     strerror(errno));
}

/* Takes a missing file, a directory or a device for an empty file. Refuses a loop and a pipe. */
static int open_conf(const char *path, const struct conf_file *parent, struct conf_file *file,
                     struct pt_error *error)
{
    *file = (struct conf_file){.path = path, .parent = parent};
    if (stat(path, &file->status))
        return errno == ENOENT ? 0 : cannot_open(path, error);
    if (inspect(file, error))
        return -1;
    if (S_ISREG(file->status.st_mode) && !(file->stream = fopen(path, "re")))
        return cannot_open(path, error);
    return 0;
}

struct slurm_conf_reader {
    const char *path; /* of slurm.conf, beside which all relative names are */
    struct pt_slurm_conf *conf;
    int files;
};

static int read_file(struct slurm_conf_reader *reader, const char *path,
                     const struct conf_file *parent, struct pt_error *error);

/* %c stands for the cluster's name, in lower case. */
static int include(struct slurm_conf_reader *reader, const char *name,
                   const struct conf_file *parent, struct pt_error *error)
{
    char expanded[PATH_MAX] = "", path[PATH_MAX];
    for (const char *mark; (mark = strstr(name, "%c")); name = mark + 2)
        pt_append(expanded, PATH_MAX, "%.*s%s", (int)(mark - name), name, reader->conf->cluster);
    pt_append(expanded, PATH_MAX, "%s", name);
    if (pt_path_beside(path, reader->path, expanded, error))
        return -1;
    return read_file(reader, path, parent, error);
}

/* Slurm allows spaces around the '=', and quotes around the value. */
static void read_setting(const char *text, struct pt_slurm_conf *conf)
{
    const struct {
        const char *key;
        char *value;
    } settings[] = {
        {"ClusterName", conf->cluster},          {"PlugStackConfig", conf->plugstack},
        {"PluginDir", conf->plugin_directories}, {"SlurmUser", conf->slurm_user},
        {"SlurmdUser", conf->slurmd_user},
    };
    size_t key_length = strcspn(text, "=" SPACES);
    const char *sign = text + key_length + strspn(text + key_length, SPACES);
    if (*sign != '=')
        return;
    const char *value = sign + 1 + strspn(sign + 1, SPACES);
    bool quoted = *value == '"';
    int length = (int)strcspn(value + quoted, quoted ? "\"" : SPACES);
    for (int i = 0; i < PT_COUNT(settings); i++)
        if (strlen(settings[i].key) == key_length &&
            !strncasecmp(text, settings[i].key, key_length))
            snprintf(settings[i].value, PATH_MAX, "%.*s", length, value + quoted);
    for (char *c = conf->cluster; *c; c++)
        *c = (char)tolower((unsigned char)*c);
}

static int read_line(struct slurm_conf_reader *reader, char *text, const struct conf_file *file,
                     struct pt_error *error)
{
    static const char keyword[] = "include";
    const size_t length = sizeof keyword - 1;
    text[strcspn(text, "#")] = '\0';
    text += strspn(text, SPACES);
    if (strncasecmp(text, keyword, length) != 0 || !strspn(text + length, SPACES)) {
        read_setting(text, reader->conf);
        return 0;
    }
    text += length + strspn(text + length, SPACES);
    text[strcspn(text, SPACES)] = '\0';
    return include(reader, text, file, error);
}

static int read_file(struct slurm_conf_reader *reader, const char *path,
                     const struct conf_file *parent, struct pt_error *error)
{
    if (++reader->files > MAX_FILES)
        return pt_refuse(error, "%s includes more than %d files; check that it is the right file",
                         reader->path, MAX_FILES);
    struct conf_file file;
    int status = open_conf(path, parent, &file, error);
    if (!file.stream)
        return status;
    char *text = NULL;
    size_t size = 0;
    while (!status && getline(&text, &size, file.stream) > 0)
        status = read_line(reader, text, &file, error);
    free(text);
    fclose(file.stream);
    return status;
}

int pt_slurm_conf_read(const char *path, struct pt_slurm_conf *conf, struct pt_error *error)
{
    *conf = (struct pt_slurm_conf){0};
    struct slurm_conf_reader reader = {.path = path, .conf = conf};
    if (read_file(&reader, path, NULL, error))
        return -1;
    return *conf->plugstack ? 0 : pt_path_beside(conf->plugstack, path, "plugstack.conf", error);
}

/* plugstack.conf, by the rules of Slurm's src/common/spank.c. */

enum { LINE_SIZE = 4096 }; /* Slurm takes the rest of a longer line for a new one */

static int read_stack_file(const char *path, const struct conf_file *parent,
                           struct pt_plugstack *stack, struct pt_error *error);

/* Returns the words, then NULL, then their text, all in one allocation. */
static char **split(const char *text, int *count)
{
    size_t length = strcspn(text, "#"), most = length / 2 + 2;
    char **words = calloc(1, most * sizeof *words + length + 1);
    if (!words)
        return NULL;
    char *rest = memcpy(words + most, text, length);
    for (*count = 0; (words[*count] = strtok_r(*count ? NULL : rest, " \t\n", &rest));)
        ++*count;
    return words;
}

static int include_pattern(const char *pattern, const struct conf_file *file,
                           struct pt_plugstack *stack, struct pt_error *error)
{
    char whole[PATH_MAX];
    if (pt_path_beside(whole, file->path, pattern, error))
        return -1;
    glob_t found = {0};
    int status = glob(whole, 0, NULL, &found) == GLOB_NOSPACE ? pt_out_of_memory(error) : 0;
    for (size_t i = 0; !status && i < found.gl_pathc; i++)
        status = read_stack_file(found.gl_pathv[i], file, stack, error);
    globfree(&found);
    return status;
}

static void interpret(int count, struct pt_plugstack_line *line)
{
    char **words = line->words;
    line->required = !strcmp(words[0], "required");
    if (count > 1 && (line->required || !strcmp(words[0], "optional"))) {
        line->plugin = words[1];
        line->arguments = words + 2;
        line->argument_count = count - 2;
    } else {
        line->mistake = "Slurm ignores this line, and every srun says so; write `optional`, "
                        "`required` or `include`, and then a path";
    }
    if (strchr(words[count - 1], '\r'))
        line->mistake = "Slurm takes the carriage return at the end of this line for part of a "
                        "word; convert the file with `dos2unix`";
}

static int read_stack_line(const char *text, int number, const struct conf_file *file,
                           struct pt_plugstack *stack, struct pt_error *error)
{
    int count, status = 0;
    char **words = split(text, &count);
    if (!words)
        return pt_out_of_memory(error);
    if (count > 1 && !strcmp(words[0], "include") && !strchr(words[1], '\r')) {
        status = include_pattern(words[1], file, stack, error);
    } else if (count && stack->line_count == PT_PLUGSTACK_MAX_LINES) {
        status = pt_refuse(error, "%s:%d: more than %d plugins; check that it is the right file",
                           file->path, number, PT_PLUGSTACK_MAX_LINES);
    } else if (count) {
        struct pt_plugstack_line *line = &stack->lines[stack->line_count++];
        *line = (struct pt_plugstack_line){.file = file->path, .number = number, .words = words};
        interpret(count, line);
        return 0;
    }
    free((void *)words);
    return status;
}

static int read_stack_file(const char *path, const struct conf_file *parent,
                           struct pt_plugstack *stack, struct pt_error *error)
{
    if (stack->file_count == PT_PLUGSTACK_MAX_FILES)
        return pt_refuse(error, "more than %d files are included, at %s; narrow the pattern",
                         PT_PLUGSTACK_MAX_FILES, path);
    char *kept = strdup(path);
    if (!kept)
        return pt_out_of_memory(error);
    stack->files[stack->file_count++] = kept;

    struct conf_file file;
    int status = open_conf(kept, parent, &file, error);
    if (!file.stream)
        return status;
    char text[LINE_SIZE];
    for (int number = 1; !status && fgets(text, sizeof text, file.stream); number++)
        status = read_stack_line(text, number, &file, stack, error);
    fclose(file.stream);
    return status;
}

int pt_plugstack_read(const char *path, struct pt_plugstack *stack, struct pt_error *error)
{
    stack->file_count = stack->line_count = 0;
    return read_stack_file(path, NULL, stack, error);
}

const struct pt_plugstack_line *pt_plugstack_find(const struct pt_plugstack *stack,
                                                  const char *name,
                                                  const struct pt_plugstack_line *after)
{
    const struct pt_plugstack_line *line = after ? after + 1 : stack->lines;
    for (; line < stack->lines + stack->line_count; line++)
        if (line->plugin && !strcmp(basename(line->plugin), name))
            return line;
    return NULL;
}

void pt_plugstack_free(struct pt_plugstack *stack)
{
    while (stack->line_count)
        free((void *)stack->lines[--stack->line_count].words);
    while (stack->file_count)
        free(stack->files[--stack->file_count]);
}
