#include "common/options.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { MAX_OPTIONS = 64, HELP_WIDTH = 100, LABEL_SIZE = 64 };

static const struct pt_option help_option = {"--help", NULL, "print this", .letter = 'h'};

/* Every command has --help, after its own options. */
static const struct pt_option *option_at(const struct pt_syntax *syntax, int index)
{
    return index < syntax->count ? &syntax->options[index] : &help_option;
}

/* Writes "-n, --ranks N", and returns its length. */
static int format_label(const struct pt_option *option, char label[LABEL_SIZE])
{
    *label = '\0';
    if (option->letter)
        pt_append(label, LABEL_SIZE, "-%c, ", option->letter);
    pt_append(label, LABEL_SIZE, "%s", option->name);
    if (option->value)
        pt_append(label, LABEL_SIZE, option->implied ? " [%s]" : " %s", option->value);
    return (int)strlen(label);
}

/* Goes on with a line that has reached column `margin`, to which further lines are indented. */
static void print_wrapped(const char *text, int margin)
{
    for (int column = margin; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", margin, "") - 1;
        column += printf(" %.*s", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_help(const struct pt_syntax *syntax)
{
    char label[LABEL_SIZE];
    int width = 0;
    for (int i = 0; i <= syntax->count; i++)
        width = (int)pt_max(width, format_label(option_at(syntax, i), label));

    printf("%s\n", syntax->usage);
    for (int i = 0; i <= syntax->count; i++) {
        const struct pt_option *option = option_at(syntax, i);
        if (option->heading)
            printf("\n%s\n", option->heading);
        format_label(option, label);
        if (option->help)
            print_wrapped(option->help, printf("  %-*s ", width, label));
    }
    if (syntax->epilogue)
        printf("\n%s", syntax->epilogue);
}

/* For build-aux/package/completion.bash, a line for each option: "--name [VALUE [CHOICE]...]". */
static void print_completions(const struct pt_syntax *syntax)
{
    for (int i = 0; i <= syntax->count; i++) {
        const struct pt_option *option = option_at(syntax, i);
        if (!option->help)
            continue;
        printf("%s %s", option->name, option->value ? option->value : "");
        for (int64_t choice = option->low; option->choices && choice <= option->high; choice++)
            printf(" %s", option->choices[choice]);
        putchar('\n');
    }
}

const struct pt_option *pt_option_find(const struct pt_syntax *syntax, const char *word,
                                       struct pt_error *error)
{
    char name[LABEL_SIZE];
    const char *names[MAX_OPTIONS + 1];
    const struct pt_option *abbreviated = NULL;
    int candidates = 0;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    for (int i = 0; i <= syntax->count; i++) {
        const struct pt_option *option = option_at(syntax, i);
        bool by_letter = option->letter && word[0] == '-' && word[1] == option->letter &&
                         (option->value || !word[2]);
        if (by_letter || !strcmp(name, option->name))
            return option;
        if (!syntax->strict && !strncmp(name, option->name, strlen(name))) {
            abbreviated = option;
            candidates++;
        }
        names[i] = option->name;
    }
    if (candidates == 1)
        return abbreviated;
    const char *nearest = pt_nearest_name(name, names, syntax->count + 1);
    if (nearest)
        pt_error_set(error, PT_BAD_INPUT, "unknown option %s; did you mean %s?", name, nearest);
    else
        pt_error_set(error, PT_BAD_INPUT, "unknown option %s; --help lists them all", name);
    return NULL;
}

static bool read_value(const struct pt_option *option, const char *text, void *member)
{
    int64_t whole;
    switch (option->type) {
    case PT_OPTION_FLAG:
        *(bool *)member = true;
        return true;
    case PT_OPTION_TEXT:
        *(const char **)member = text;
        return true;
    case PT_OPTION_INT:
        if (!pt_parse_integer(text, option->low, option->high, &whole))
            return false;
        *(int *)member = (int)whole;
        return true;
    case PT_OPTION_INT64:
        return pt_parse_integer(text, option->low, option->high, member);
    case PT_OPTION_REAL:
        return pt_parse_real(text, member) && *(double *)member >= option->least &&
               *(double *)member <= option->most;
    case PT_OPTION_CHOICE:
        for (whole = option->low; whole <= option->high; whole++) {
            if (!strcasecmp(text, option->choices[whole])) {
                *(unsigned *)member = (unsigned)whole;
                return true;
            }
        }
        return false;
    case PT_OPTION_OTHER:
        break;
    }
    return false;
}

static int refuse_value(const struct pt_option *option, const char *text, struct pt_error *error)
{
    char expected[256] = "";
    long long low = option->low, high = option->high;
    if (option->expects)
        pt_append(expected, sizeof expected, "%s", option->expects);
    else if (option->choices)
        for (long long i = low; i <= high; i++)
            pt_append(expected, sizeof expected, "%s%s", option->choices[i],
                      i == high       ? ""
                      : i == high - 1 ? " or "
                                      : ", ");
    else if (option->type == PT_OPTION_REAL)
        pt_append(expected, sizeof expected, "a number from %g to %g", option->least, option->most);
    else if (high == INT64_MAX)
        pt_append(expected, sizeof expected, "a whole number, %lld or more", low);
    else
        pt_append(expected, sizeof expected, "a whole number from %lld to %lld", low, high);
    return pt_refuse(error, "%s takes %s, not \"%s\"", option->name, expected, text);
}

int pt_option_set(const struct pt_syntax *syntax, const struct pt_option *option,
                  const struct pt_option_value *value, void *values, struct pt_error *error)
{
    const char *text = value->text;
    void *member = (char *)values + option->offset;
    if (option->resettable && text && !strcasecmp(text, "default")) {
        memcpy(member, (const char *)syntax->defaults + option->offset, option->size);
        return 0;
    }
    if (!option->value && text)
        return pt_refuse(error, "%s takes no value; leave out =%s", option->name, text);
    if (option->value && (!text || (syntax->strict && !*text)))
        return pt_refuse(error, "%s needs a value, as in %s %s", option->name, option->name,
                         option->value);
    if (option->take)
        return option->take(value, member, error);
    text = text ? text : "";
    return read_value(option, text, member) ? 0 : refuse_value(option, text, error);
}

static bool is_value(const struct pt_syntax *syntax, const struct pt_option *option,
                     const char *word)
{
    if (!word || !option->value)
        return false;
    if (option->implied)
        return word[0] != '-';
    return !syntax->strict || strncmp(word, "--", 2) != 0;
}

/* Moves `*next` past the option that it points to, and past the value. */
static struct pt_option_value next_value(const struct pt_syntax *syntax,
                                         const struct pt_option *option, char ***next)
{
    const char *word = *(*next)++, *equals = strchr(word, '=');
    struct pt_option_value value = {.text = option->implied};
    if (word[1] != '-' && word[2])
        value.text = word + 2; /* -n4 */
    else if (equals)
        value.text = equals + 1;
    else if (is_value(syntax, option, **next))
        value.text = *(*next)++;

    for (value.more = *next; option->several && **next && (**next)[0] != '-'; ++*next)
        value.more_count++;
    return value;
}

static int answer(void (*print)(const struct pt_syntax *), const struct pt_syntax *syntax,
                  struct pt_error *error)
{
    print(syntax);
    *error = (struct pt_error){.status = PT_OK};
    return -1;
}

int pt_parse_options(const struct pt_syntax *syntax, int argc, char **argv, void *values,
                     struct pt_parsed *parsed, struct pt_error *error)
{
    char **next = argv + 1, **end = argv + argc;
    uint64_t given = 0;
    while (next < end && *next && (syntax->strict || ((*next)[0] == '-' && (*next)[1]))) {
        if (!strcmp(*next, "--")) {
            next++;
            break;
        }
        if (!strcmp(*next, "--complete"))
            return answer(print_completions, syntax, error);
        const struct pt_option *option = pt_option_find(syntax, *next, error);
        if (!option)
            return -1;
        if (option == &help_option)
            return answer(print_help, syntax, error);
        struct pt_option_value value = next_value(syntax, option, &next);
        if (pt_option_set(syntax, option, &value, values, error))
            return -1;
        given |= UINT64_C(1) << (option - syntax->options);
    }
    if (next < end && !syntax->takes_operands)
        return pt_refuse(error, "%s takes no argument '%s'; --help lists its options", argv[0],
                         *next);
    if (parsed)
        *parsed = (struct pt_parsed){given, next, (int)(end - next)};
    return 0;
}
