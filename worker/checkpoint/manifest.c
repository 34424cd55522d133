#include "worker/checkpoint/manifest.h"

#include <inttypes.h>
#include <jansson.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "worker/checkpoint/blocks.h"

enum { HASH_DIGITS = 16 };

/* More than any run reaches, and it leaves room for all that another can add. */
#define MAX_POSITION (INT64_C(1) << 62)

#define AT(member) offsetof(struct pt_manifest, member), sizeof((struct pt_manifest *)0)->member

static const struct field {
    const char *key;
    /* A hash is hex, since JSON's numbers may be doubles. An option is a flag that may be missing.
     */
    enum { COUNT, HASH, FLAG, OPTION, TEXT } kind;
    size_t offset, size;
} fields[] = {
    {"id", HASH, AT(id)},
    {"step", COUNT, AT(position.step)},
    {"updates", COUNT, AT(position.updates)},
    {"samples", COUNT, AT(position.samples)},
    {"seq", COUNT, AT(seq)},
    {"batch", COUNT, AT(batch)},
    {"seed", COUNT, AT(seed)},
    {"shuffle", FLAG, AT(shuffle)},
    {"data_identity", HASH, AT(data_identity)},
    {"data_tokens", COUNT, AT(data_tokens)},
    {"document_mask", OPTION, AT(document_mask)},
    {"resumed_from", TEXT, AT(resumed_from)},
    {"skipped_batches", COUNT, AT(skipped_batches)},
    {"model_path", TEXT, AT(model_path)},
    {"layout", TEXT, AT(layout)},
    {"regions", COUNT, AT(regions)},
    {"pieces", COUNT, AT(pieces)},
    {"index_checksum", HASH, AT(index_checksum)},
    {"config_checksum", HASH, AT(config_checksum)},
};

static json_t *hash_json(uint64_t hash)
{
    char text[HASH_DIGITS + 1];
    snprintf(text, sizeof text, "%016" PRIx64, hash);
    return json_string(text);
}

static bool read_hash(const json_t *json, uint64_t *hash)
{
    const char *text = json_string_value(json);
    if (!text || strlen(text) != HASH_DIGITS || strspn(text, "0123456789abcdef") != HASH_DIGITS)
        return false;
    *hash = strtoull(text, NULL, 16);
    return true;
}

/* A path need not be UTF-8, and JSON must be; so "%" and all but printable ASCII become "%XX". */
static json_t *text_json(const char *text)
{
    char escaped[3 * PATH_MAX];
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        length += snprintf(escaped + length, sizeof escaped - length,
                           *c < ' ' || *c > '~' || *c == '%' ? "%%%02X" : "%c", *c);
    return json_stringn(escaped, length);
}

static bool read_text(const json_t *json, char *text, size_t size)
{
    const char *escaped = json_string_value(json);
    size_t length = 0;
    for (; escaped && *escaped && length < size - 1; length++) {
        text[length] = *escaped++;
        if (text[length] == '%' && strspn(escaped, "0123456789ABCDEF") >= 2) {
            text[length] = (char)strtol((char[]){escaped[0], escaped[1], '\0'}, NULL, 16);
            escaped += 2;
        }
    }
    text[length] = '\0';
    return escaped && !*escaped;
}

static json_t *field_json(const struct field *field, const void *value)
{
    switch (field->kind) {
    case COUNT:
        return json_integer(*(const int64_t *)value);
    case HASH:
        return hash_json(*(const uint64_t *)value);
    case FLAG:
    case OPTION:
        return json_boolean(*(const bool *)value);
    default:
        return text_json(value);
    }
}

static bool read_field(const struct field *field, const json_t *json, void *value)
{
    switch (field->kind) {
    case COUNT:
        *(int64_t *)value = json_integer_value(json);
        return json_is_integer(json) && json_integer_value(json) >= 0;
    case HASH:
        return read_hash(json, value);
    case FLAG:
    case OPTION:
        *(bool *)value = json_is_true(json);
        return json_is_boolean(json) || (!json && field->kind == OPTION);
    default:
        return read_text(json, value, field->size);
    }
}

static int checksum_of(const json_t *object, uint64_t *checksum, struct pt_error *error)
{
    char *text = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return pt_out_of_memory(error);
    *checksum = pt_checksum(text, (int64_t)strlen(text), 0);
    free(text);
    return 0;
}

int pt_manifest_format(const struct pt_manifest *manifest, char **text, struct pt_error *error)
{
    json_t *object = json_pack("{s:i}", "format", PT_CHECKPOINT_FORMAT);
    bool failed = !object;
    for (const struct field *field = fields; field < fields + PT_COUNT(fields) && !failed; field++)
        failed = json_object_set_new(object, field->key,
                                     field_json(field, (const char *)manifest + field->offset));
    uint64_t checksum = 0;
    failed = failed || checksum_of(object, &checksum, error) ||
             json_object_set_new(object, "checksum", hash_json(checksum));
    *text = failed ? NULL : json_dumps(object, JSON_INDENT(2));
    json_decref(object);
    return *text ? 0 : pt_out_of_memory(error);
}

static int read_object(json_t *object, struct pt_manifest *manifest, bool *newer,
                       struct pt_error *error)
{
    json_int_t format = json_integer_value(json_object_get(object, "format"));
    *newer = format > PT_CHECKPOINT_FORMAT;
    if (*newer)
        return pt_refuse(error,
                         "it is in format %lld, and this pentad reads up to %d; use the newer "
                         "pentad that wrote it",
                         (long long)format, PT_CHECKPOINT_FORMAT);
    uint64_t stated = 0, found = 0;
    bool has_checksum = read_hash(json_object_get(object, "checksum"), &stated);
    json_object_del(object, "checksum");
    if (checksum_of(object, &found, error))
        return -1;
    if (!has_checksum || stated != found)
        return pt_refuse(error, PT_MANIFEST_FILE " fails its checksum");
    for (const struct field *field = fields; field < fields + PT_COUNT(fields); field++)
        if (!read_field(field, json_object_get(object, field->key),
                        (char *)manifest + field->offset))
            return pt_refuse(error, PT_MANIFEST_FILE " has no valid \"%s\"", field->key);
    const struct pt_position *at = &manifest->position;
    if (pt_max(pt_max(at->step, at->updates), at->samples) > MAX_POSITION)
        return pt_refuse(error, PT_MANIFEST_FILE " counts over 2^62 steps or samples");
    return 0;
}

int pt_manifest_parse(const char *text, struct pt_manifest *manifest, bool *newer,
                      struct pt_error *error)
{
    json_error_t problem;
    json_t *object = json_loads(text, 0, &problem);
    *newer = false;
    if (!object)
        return pt_refuse(error, PT_MANIFEST_FILE " is not JSON at line %d", problem.line);
    int status = read_object(object, manifest, newer, error);
    json_decref(object);
    return status;
}

uint64_t pt_manifest_seed(const struct pt_manifest *manifest, int64_t region)
{
    return pt_mix64(manifest->id + (uint64_t)region);
}
