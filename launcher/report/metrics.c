#include "launcher/report/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/json_size.h"
#include "common/text.h"

static const char *skip_space(const char *text)
{
    while (*text == ' ' || *text == '\t' || *text == '\r' || *text == '\n')
        text++;
    return text;
}

/* From the opening quote to just past the closing one. NULL if there is none. */
static const char *skip_string(const char *text)
{
    for (text++; *text != '"'; text++)
        if (!*text || (*text == '\\' && !*++text))
            return NULL;
    return text + 1;
}

static const char *skip_value(const char *text)
{
    if (*text != '"' && *text != '{' && *text != '[') {
        size_t size = strcspn(text, ",}]{[\" \t\r\n");
        return size ? text + size : NULL;
    }
    for (int depth = 0; text && *text; text += strcspn(text, "\"{}[]")) {
        depth += (*text == '{' || *text == '[') - (*text == '}' || *text == ']');
        text = *text == '"' ? skip_string(text) : text + 1;
        if (!text || depth == 0)
            return text;
    }
    return NULL;
}

static const char *skim_member(const char *text, struct pt_member *member)
{
    const char *end = *text == '"' ? skip_string(text) : NULL;
    if (!end)
        return NULL;
    *member = (struct pt_member){.key = text + 1, .key_size = (size_t)(end - text - 2)};
    text = skip_space(end);
    if (*text != ':')
        return NULL;
    member->value = skip_space(text + 1);
    if (!(end = skip_value(member->value)))
        return NULL;
    member->value_size = (size_t)(end - member->value);
    return skip_space(end);
}

const char *pt_skim(const char *text, struct pt_skimmed *object)
{
    object->count = 0;
    text = skip_space(text);
    if (*text != '{')
        return NULL;
    do {
        struct pt_member member;
        if (!(text = skim_member(skip_space(text + 1), &member)))
            return NULL;
        if (object->count < PT_MAX_MEMBERS)
            object->members[object->count++] = member;
    } while (*text == ',');
    return *text == '}' ? skip_space(text + 1) : NULL;
}

const struct pt_member *pt_skim_find(const struct pt_skimmed *object, const char *key)
{
    size_t size = strlen(key);
    for (int i = 0; i < object->count; i++)
        if (object->members[i].key_size == size && !memcmp(object->members[i].key, key, size))
            return &object->members[i];
    return NULL;
}

void pt_skim_object(const struct pt_member *member, struct pt_skimmed *object)
{
    if (!member || !pt_skim(member->value, object))
        object->count = 0;
}

double pt_skim_number(const struct pt_member *member)
{
    if (!member)
        return NAN;
    if (member->value_size == 4 && !memcmp(member->value, "true", 4))
        return 1;
    char *end;
    double number = strtod(member->value, &end);
    return end == member->value + member->value_size && isfinite(number) ? number : NAN;
}

json_t *pt_skim_tree(const struct pt_member *member)
{
    if (!member || *member->value != '{')
        return NULL;
    /* Jansson refuses a whole object for one byte in a name that is not UTF-8. */
    char *text = strndup(member->value, member->value_size);
    if (!text)
        return NULL;
    for (char *space = text; (space = strpbrk(space, "\t\r"));)
        *space = ' ';
    json_t *tree = json_loads(pt_make_plain(text), 0, NULL);
    free(text);
    return tree;
}

enum {
    FORMAT = 1,
    LINE_BYTES = 16 << 20, /* a million ranks' figures */
    PATIENCE = 20,         /* unreadable lines before the first step */
    MOST_JOBS = 1 << 20,
};

static int refuse_file(const struct pt_history *history, struct pt_error *error)
{
    return pt_refuse(error,
                     "%s holds no steps; give a file that pentad-train --metrics has written, "
                     "with one JSON object a line, in UTF-8",
                     history->path);
}

/* The report builds trees of these two, and keeps several of each. A job takes three per node. */
static int check_trees(const struct pt_skimmed *fields, struct pt_error *error)
{
    static const struct {
        const char *key;
        int most_values;
    } trees[] = {{"job", 1 << 19}, {"diagnosis", 1 << 10}};
    for (int i = 0; i < PT_COUNT(trees); i++) {
        const struct pt_member *member = pt_skim_find(fields, trees[i].key);
        if (member && pt_json_check_size(trees[i].key, member->value, member->value_size,
                                         trees[i].most_values, error))
            return -1;
    }
    return 0;
}

/* Returns 1 if the line is a step's, 0 if not, or -1. */
static int parse_line(const char *text, struct pt_step_line *line, struct pt_error *error)
{
    const char *rest = pt_skim(text, &line->fields);
    if (!rest || *rest)
        return 0;
    double format = pt_skim_number(pt_skim_find(&line->fields, "format"));
    if (format > FORMAT)
        return pt_refuse(error, "format %g is newer than %d; use a newer pentad", format, FORMAT);
    double step = pt_skim_number(pt_skim_find(&line->fields, "step"));
    if (!(step >= 0 && step < 0x1p53) || step != floor(step))
        return 0;
    line->step = (int64_t)step;
    return check_trees(&line->fields, error) ? -1 : 1;
}

/* Returns 1 with a line, 0 at the end, or -1. Not getline(), which has no limit. */
static int read_line(struct pt_history *history, struct pt_error *error)
{
    /* A crash can leave null bytes in a line, so this, not strlen(), shows a full buffer. */
    char *last = &history->line[LINE_BYTES];
    *last = '\n';
    if (!fgets(history->line, LINE_BYTES + 1, history->file))
        return 0;
    if (*last || last[-1] == '\n')
        return 1;
    return pt_refuse(error,
                     "%s, line %" PRId64 " has over %d bytes; check that it is the right file",
                     history->path, history->line_number + 1, LINE_BYTES);
}

/* Returns as pt_history_next() does, but with every step. */
static int read_record(struct pt_history *history, struct pt_step_line *line, bool first_pass,
                       struct pt_error *error)
{
    for (int got; (got = read_line(history, error));) {
        if (got < 0)
            return -1;
        history->line_number++;
        const char *text = history->line + (strncmp(history->line, "\xef\xbb\xbf", 3) ? 0 : 3);
        int found = parse_line(text, line, error);
        if (found < 0)
            pt_error_prefix(error, "%s, line %" PRId64, history->path, history->line_number);
        if (found)
            return found;
        /* A running job may be half way through its last line, and may finish it any moment. */
        if (feof(history->file))
            break;
        bool blank = *text && !text[strspn(text, " \t\r\n")];
        if (!first_pass || blank)
            continue;
        if (history->unreadable++ == 0)
            history->first_unreadable = history->line_number;
        if (history->records == 0 && history->unreadable > PATIENCE)
            return refuse_file(history, error);
    }
    if (ferror(history->file))
        return pt_fail(error, "cannot read %s: %s", history->path, strerror(errno));
    return 0;
}

static bool begins_job(const struct pt_step_line *line, int64_t previous_step)
{
    return line->step <= previous_step || pt_skim_find(&line->fields, "job");
}

static int add_job(struct pt_history *history, int64_t step, struct pt_error *error)
{
    int64_t count = history->job_count;
    if (count == MOST_JOBS)
        return pt_refuse(error, "%s holds over %d jobs; check that its steps are in rising order",
                         history->path, MOST_JOBS);
    if ((count & (count - 1)) == 0) {
        struct pt_job_steps *jobs = reallocarray(history->jobs, pt_max(2 * count, 1), sizeof *jobs);
        if (!jobs)
            return pt_out_of_memory(error);
        history->jobs = jobs;
    }
    history->jobs[history->job_count++] = (struct pt_job_steps){.first = step};
    return 0;
}

static int find_jobs(struct pt_history *history, struct pt_error *error)
{
    struct pt_step_line line;
    for (int found; (found = read_record(history, &line, true, error)); history->records++) {
        if (found < 0 || ((history->records == 0 || begins_job(&line, history->last_step)) &&
                          add_job(history, line.step, error)))
            return -1;
        history->jobs[history->job_count - 1].last = history->last_step = line.step;
    }
    history->first_step = INT64_MAX;
    for (int64_t i = history->job_count - 1; i >= 0; i--) {
        history->jobs[i].undone = history->first_step;
        history->first_step = pt_min(history->first_step, history->jobs[i].first);
    }
    return history->records ? 0 : refuse_file(history, error);
}

int pt_history_open(struct pt_history *history, const char *path, struct pt_error *error)
{
    *history = (struct pt_history){.path = path, .job = -1};
    struct pt_file file;
    if (pt_file_open(path, O_RDONLY, &file, error))
        return -1;
    history->line = malloc(LINE_BYTES + 1); /* only the pages that lines reach take up memory */
    if (!history->line || !(history->file = fdopen(file.descriptor, "r"))) {
        pt_file_close(&file);
        return pt_out_of_memory(error);
    }
    free(file.path);
    if (find_jobs(history, error))
        return -1;
    rewind(history->file);
    history->line_number = 0;
    return 0;
}

void pt_history_close(struct pt_history *history)
{
    if (history->file)
        fclose(history->file);
    free(history->line);
    free(history->jobs);
}

/* Lines that were added since the first pass are left out. */
int pt_history_next(struct pt_history *history, struct pt_step_line *line, struct pt_error *error)
{
    while (history->record++ < history->records) {
        int found = read_record(history, line, false, error);
        if (found < 0)
            return -1;
        history->job += history->job < 0 || (found && begins_job(line, history->previous_step));
        const struct pt_job_steps *job =
            &history->jobs[pt_min(history->job, history->job_count - 1)];
        if (!found || history->job == history->job_count || line->step < job->first ||
            line->step > job->last)
            return pt_fail(error, "%s was rewritten while it was read; try again", history->path);
        history->previous_step = line->step;
        if (line->step < job->undone)
            return 1;
    }
    return 0;
}
