#include "launcher/doctor/check.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/subprocess.h"
#include "common/text.h"

struct check_result {
    bool is_fact;
    struct pt_finding finding;
    struct pt_fact fact;
};

/* Fills an array from the arguments of a variadic function. */
#define FORMAT_INTO(array, format)                                                                 \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf((array), sizeof(array), (format), arguments);                                    \
        va_end(arguments);                                                                         \
    } while (0)

struct pt_phrase pt_phrase(const char *format, ...)
{
    struct pt_phrase phrase;
    FORMAT_INTO(phrase.text, format);
    return phrase;
}

/* A finding that is lost must not pass for health, so the check then counts as broken off. */
static void record(const struct pt_check *check, const struct check_result *entry)
{
    if (write(check->results, entry, sizeof *entry) != sizeof *entry)
        _exit(PT_FAILED);
}

static void record_finding(const struct pt_check *check, enum pt_verdict verdict,
                           const char *message, const char *fix)
{
    record(check, &(struct check_result){
                      .finding = pt_finding_of(check->name, verdict, fix, "%s", message)});
}

void pt_check_flag(struct pt_check *check, enum pt_verdict verdict, const char *message,
                   const char *fix)
{
    check->flagged = true;
    record_finding(check, verdict, message, fix);
}

void pt_check_flag_error(struct pt_check *check, enum pt_verdict verdict,
                         const struct pt_error *error, const char *fix)
{
    const char *cause = error->message, *end = strstr(cause, "; ");
    if (end)
        pt_check_flag(check, verdict, PT_SAY("%.*s", (int)(end - cause), cause), end + 2);
    else
        pt_check_flag(check, verdict, cause, fix);
}

void pt_check_pass(struct pt_check *check, const char *format, ...)
{
    struct pt_phrase message;
    FORMAT_INTO(message.text, format);
    if (!check->flagged)
        record_finding(check, PT_SOUND, message.text, "");
}

void pt_check_skip(struct pt_check *check, const char *format, ...)
{
    struct pt_phrase message;
    FORMAT_INTO(message.text, format);
    record_finding(check, PT_UNCHECKED, message.text, "");
}

void pt_check_fact(struct pt_check *check, const char *name, const char *format, ...)
{
    struct check_result entry = {.is_fact = true};
    pt_append(entry.fact.name, sizeof entry.fact.name, "%s", name);
    FORMAT_INTO(entry.fact.value, format);
    record(check, &entry);
}

void pt_check_collect(const struct pt_check *check, struct pt_findings *findings)
{
    struct check_result entry;
    for (off_t at = 0; pread(check->results, &entry, sizeof entry, at) == sizeof entry;
         at += sizeof entry) {
        if (entry.is_fact)
            pt_findings_add_fact(findings, entry.fact.name, "%s", entry.fact.value);
        else
            pt_findings_add(findings, entry.finding);
    }
}

struct pt_phrase pt_check_read(const char *directory, const char *name)
{
    struct pt_phrase content = {""};
    int file = open(PT_SAY("%s/%s", directory, name), O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        ssize_t length = pt_max(0, read(file, content.text, sizeof content.text - 1));
        content.text[length - (length && content.text[length - 1] == '\n')] = '\0';
        close(file);
    }
    return content;
}

glob_t pt_check_list(const char *directory, const char *pattern)
{
    char escaped[2 * PATH_MAX] = "";
    for (const char *c = directory; *c; c++)
        pt_append(escaped, sizeof escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    pt_append(escaped, sizeof escaped, "/%s", pattern);
    glob_t found = {0};
    if (glob(escaped, 0, NULL, &found) == GLOB_NOSPACE)
        _exit(PT_FAILED);
    return found;
}

static int become_program(const void *words)
{
    execv(*(char *const *)words, words);
    perror(*(char *const *)words);
    return PT_FAILED;
}

bool pt_check_run(const char *program, const char *argument, char *output, size_t size)
{
    struct pt_subprocess child = {.function = become_program,
                                  .context = (const char *[]){program, argument, NULL},
                                  .stderr_mode = PT_STDERR_MERGE};
    struct pt_subprocess_result result;
    struct pt_error unused;
    pt_subprocess_call(&child, &result, &unused);
    size_t length = pt_min((int64_t)result.size, (int64_t)size - 1);
    length -= length && result.output[length - 1] == '\n';
    snprintf(output, size, "%.*s", (int)length, length ? result.output : "");
    free(result.output);
    return result.exit_status == 0;
}

bool pt_list_has(const char *list, const char *name)
{
    return list && strstr(PT_SAY(",%s,", list), PT_SAY(",%s,", name));
}
