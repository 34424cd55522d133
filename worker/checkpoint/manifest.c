#include "worker/checkpoint/manifest.h"

#include <inttypes.h>
#include <jansson.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/json_size.h"
#include "worker/checkpoint/index.h"

/* The limits are ample, since a later format must be read far enough to be told from damage. */
enum { HASH_DIGITS = 16, MOST_BYTES = 4 << 20, MOST_VALUES = 1 << 18 };

/* More than any run reaches, and it leaves room for all that another can add. */
#define MAX_POSITION (INT64_C(1) << 62)

#define AT(member) offsetof(struct pt_manifest, member), sizeof((struct pt_manifest *)0)->member

static const struct field {
    const char *key;
    enum { COUNT, HASH, TEXT } kind; /* a hash is hex, since JSON's numbers may be doubles */
    int since;                       /* the first format that has it */
    size_t offset, size;
} fields[] = {
    {"id", HASH, 1, AT(id)},
    {"run", HASH, 2, AT(lineage.run)},
    {"branch", HASH, 2, AT(lineage.branch)},
    {"parent", HASH, 2, AT(lineage.parent)},
    {"weights", HASH, 2, AT(lineage.weights)},
    {"weights_stamp", HASH, 2, AT(lineage.stamp)},
    {"step", COUNT, 1, AT(position.step)},
    {"steps", COUNT, 2, AT(steps)},
    {"updates", COUNT, 1, AT(position.updates)},
    {"samples", COUNT, 1, AT(position.samples)},
    {"first_sample", COUNT, 2, AT(position.first)},
    {"tokens", COUNT, 1, AT(position.tokens)},
    {"seq", COUNT, 1, AT(seq)},
    {"settings", TEXT, 2, AT(settings)},
    {"dtype", TEXT, 2, AT(dtype)},
    {"lora_rank", COUNT, 2, AT(lora_rank)},
    {"lora_alpha", TEXT, 2, AT(lora_alpha)},
    {"lora_targets", COUNT, 2, AT(lora_targets)},
    {"data_identity", HASH, 1, AT(data_identity)},
    {"data_sizes", HASH, 2, AT(data_sizes)},
    {"data_contents", HASH, 2, AT(data_contents)},
    {"data_tokens", COUNT, 1, AT(data_tokens)},
    {"held_out_tokens", COUNT, 2, AT(held_out_tokens)},
    {"byte_sources", COUNT, 2, AT(byte_sources)},
    {"resumed_from", TEXT, 1, AT(resumed_from)},
    {"skipped_batches", COUNT, 1, AT(skipped_batches)},
    {"export", HASH, 2, AT(export)},
    {"model_path", TEXT, 1, AT(model_path)},
    {"layout", TEXT, 1, AT(layout)},
    {"regions", COUNT, 1, AT(regions)},
    {"pieces", COUNT, 1, AT(pieces)},
    {"index_checksum", HASH, 1, AT(index_checksum)},
    {"config_checksum", HASH, 1, AT(config_checksum)},
    {"companions_checksum", HASH, 2, AT(companions_checksum)},
};

static json_t *hash_json(uint64_t hash)
{
    return json_sprintf("%016" PRIx64, hash);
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
    return field->kind == COUNT  ? json_integer(*(const int64_t *)value)
           : field->kind == HASH ? hash_json(*(const uint64_t *)value)
                                 : text_json(value);
}

static bool read_field(const struct field *field, const json_t *json, void *value)
{
    if (field->kind != COUNT)
        return field->kind == HASH ? read_hash(json, value) : read_text(json, value, field->size);
    *(int64_t *)value = json_integer_value(json);
    return json_is_integer(json) && json_integer_value(json) >= 0;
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

/* Format 1 has a few settings as fields, and no lineage: a run takes its name from this one. */
static int migrate(json_t *object, struct pt_manifest *manifest, struct pt_error *error)
{
    json_int_t batch = 0, seed = 0;
    int shuffle = 0, document_mask = 0;
    if (json_unpack(object, "{s:I, s:I, s:b, s?b}", "batch", &batch, "seed", &seed, "shuffle",
                    &shuffle, "document_mask", &document_mask))
        return pt_refuse(error, PT_MANIFEST_FILE " has no valid settings");
    snprintf(manifest->settings, sizeof manifest->settings,
             "--seq=%lld --batch=%lld --seed=%lld --no-shuffle%s --document-mask%s",
             (long long)manifest->seq, batch, seed, shuffle ? "=default" : "",
             document_mask ? "" : "=default");
    uint64_t name = pt_mix64(manifest->id) | 1;
    manifest->lineage = (struct pt_lineage){.run = name, .branch = name, .parent = manifest->id};
    return 0;
}

/* A manifest that does not count them is of a run without padding. */
static int supply_tokens(json_t *object, struct pt_error *error)
{
    double tokens = json_number_value(json_object_get(object, "samples")) *
                    json_number_value(json_object_get(object, "seq"));
    json_int_t count = tokens > 0 && tokens < (double)MAX_POSITION ? (json_int_t)tokens : 0;
    return json_object_update_missing_new(object, json_pack("{sI}", "tokens", count))
               ? pt_out_of_memory(error)
               : 0;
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
    if (supply_tokens(object, error))
        return -1;
    *manifest = (struct pt_manifest){.format = (int)pt_max(format, 1)};
    for (const struct field *field = fields; field < fields + PT_COUNT(fields); field++)
        if (field->since <= manifest->format &&
            !read_field(field, json_object_get(object, field->key),
                        (char *)manifest + field->offset))
            return pt_refuse(error, PT_MANIFEST_FILE " has no valid \"%s\"", field->key);
    const struct pt_position *at = &manifest->position;
    if (pt_max(pt_max(at->step, at->updates), pt_max(at->samples, at->first)) > MAX_POSITION ||
        at->tokens > MAX_POSITION)
        return pt_refuse(error, PT_MANIFEST_FILE " counts over 2^62 steps or samples");
    return manifest->format == 1 ? migrate(object, manifest, error) : 0;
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

int pt_manifest_read(const char *checkpoint, struct pt_manifest *manifest, bool *newer,
                     struct pt_error *error)
{
    char path[PATH_MAX], *text = NULL;
    *newer = false;
    bool failed = pt_path_format(path, error, "%s/" PT_MANIFEST_FILE, checkpoint) ||
                  pt_json_read_text(path, MOST_BYTES, MOST_VALUES, &text, error) ||
                  pt_manifest_parse(text, manifest, newer, error);
    free(text);
    return failed ? -1 : 0;
}

bool pt_manifest_leads_to(const struct pt_manifest *earlier, const struct pt_manifest *later)
{
    return later->format == 1 || earlier->lineage.branch == later->lineage.branch ||
           earlier->id == later->lineage.parent;
}

uint64_t pt_lineage_owner(const struct pt_lineage *lineage, const char *directory)
{
    char path[PATH_MAX];
    if (!directory || !realpath(directory, path))
        *path = '\0';
    return pt_checksum(path, (int64_t)strlen(path), lineage->branch) | 1;
}

uint64_t pt_manifest_seed(const struct pt_manifest *manifest, int64_t region)
{
    return pt_mix64(manifest->id + (uint64_t)region);
}
