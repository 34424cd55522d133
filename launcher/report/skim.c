#include "launcher/report/skim.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

const char *pt_skim(const char *text, struct pt_members *object)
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

const struct pt_member *pt_skim_find(const struct pt_members *object, const char *key)
{
    size_t size = strlen(key);
    for (int i = 0; i < object->count; i++)
        if (object->members[i].key_size == size && !memcmp(object->members[i].key, key, size))
            return &object->members[i];
    return NULL;
}

void pt_skim_object(const struct pt_member *member, struct pt_members *object)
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
