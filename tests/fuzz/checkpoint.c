/*
 * A checkpoint. The parts are the manifest, the config, the index, and bytes that damage the start
 * of the data. No search finds a checksum, so those that the manifest leaves out are filled in, and
 * the data is written where the index has it. A read that succeeds must set every value.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "worker/checkpoint/reader.h"

enum { MOST_REGIONS = 4, MOST_ELEMENTS = 4096, MOST_TENSORS = 64, SIDE = 32 };

static void supply_checksum(json_t *manifest, const char *key, const void *data, size_t size)
{
    if (!json_object_get(manifest, key))
        json_object_set_new(manifest, key,
                            json_sprintf("%016" PRIx64, pt_checksum(data, (int64_t)size, 0)));
}

static void write_manifest(struct fuzz_part given, struct fuzz_part config, struct fuzz_part index)
{
    json_t *manifest = json_loadb((const char *)given.data, given.size, 0, NULL);
    if (!manifest) {
        fuzz_part_file(PT_MANIFEST_FILE, given);
        return;
    }
    supply_checksum(manifest, "config_checksum", config.data, config.size);
    supply_checksum(manifest, "index_checksum", index.data, index.size);
    char *text = json_dumps(manifest, JSON_COMPACT | JSON_SORT_KEYS);
    FUZZ_REQUIRE(text);
    supply_checksum(manifest, "checksum", text, strlen(text));
    free(text);
    FUZZ_REQUIRE(!json_dump_file(manifest, PT_MANIFEST_FILE, 0));
    json_decref(manifest);
}

/* All values are 0. */
static void write_data(const struct pt_checkpoint *checkpoint, struct fuzz_part damage)
{
    static const float payload[PT_STATE_COUNT * MOST_ELEMENTS];
    static unsigned char block[PT_BLOCK_SIZE];
    struct pt_error error;
    struct pt_file file;
    FUZZ_REQUIRE(!pt_file_open(fuzz_file("state-00000.bin", "", 0), O_WRONLY, &file, &error));
    for (int64_t i = 0; i < pt_min(checkpoint->lookup.index.region_count, MOST_REGIONS); i++) {
        struct pt_index_region place = pt_index_regions(&checkpoint->lookup.index)[i];
        struct pt_region region = {&file, place.offset, pt_index_payload(place),
                                   pt_manifest_seed(&checkpoint->manifest, i)};
        if (place.elements <= MOST_ELEMENTS && place.offset <= PT_BLOCK_SIZE)
            FUZZ_REQUIRE(!pt_region_write(&region, payload, block, &error));
    }
    FUZZ_REQUIRE(!pt_file_write(&file, 0, damage.data, (int64_t)damage.size, &error));
    pt_file_close(&file);
}

struct reading {
    struct pt_checkpoint *checkpoint;
    int tensors;
};

/* Reads the far corner of a large tensor, and all of a small one. */
static int read_tensor(void *context, struct pt_canonical tensor, struct pt_error *error)
{
    struct reading *reading = context;
    struct pt_shape shape = tensor.shape;
    struct pt_segment piece = {
        .tensor = tensor, .rows = pt_min(shape.rows, SIDE), .cols = pt_min(shape.cols, SIDE)};
    piece.first_row = shape.rows - piece.rows;
    piece.first_col = shape.cols - piece.cols;
    static const float zeros[SIDE * SIDE];
    size_t size = piece.rows * piece.cols * sizeof *zeros;
    void *values = malloc(size);
    FUZZ_REQUIRE(values);
    reading->checkpoint->reading = reading->tensors % PT_STATE_COUNT;
    if (pt_checkpoint_read(reading->checkpoint, &piece, memset(values, 0xff, size), error)) {
        fuzz_check_refusal(error);
        FUZZ_REQUIRE(reading->checkpoint->damaged && error->status == PT_BAD_INPUT);
    } else {
        FUZZ_REQUIRE(!memcmp(values, (const void *)zeros, size));
    }
    free(values);
    return ++reading->tensors == MOST_TENSORS;
}

/* A run goes on counting from here, and writes the manifest again. */
static void check_manifest(const struct pt_manifest *manifest)
{
    const struct pt_position *at = &manifest->position;
    FUZZ_REQUIRE(pt_max(pt_max(at->step, at->updates), at->samples) <= INT64_C(1) << 62);
    struct pt_error error;
    struct pt_manifest again;
    char *first, *second;
    bool newer;
    FUZZ_REQUIRE(!pt_manifest_format(manifest, &first, &error));
    FUZZ_REQUIRE(!pt_manifest_parse(first, &again, &newer, &error));
    FUZZ_REQUIRE(!pt_manifest_format(&again, &second, &error) && !strcmp(first, second));
    free(first);
    free(second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_part rest = {data, size}, manifest = fuzz_take(&rest);
    struct fuzz_part config = fuzz_take(&rest), index = fuzz_take(&rest);
    fuzz_part_file(PT_CONFIG_FILE, config);
    fuzz_part_file(PT_INDEX_FILE, index);
    write_manifest(manifest, config, index);

    struct pt_error error;
    struct pt_checkpoint checkpoint;
    if (pt_checkpoint_open(&checkpoint, ".", &error)) {
        fuzz_check_refusal(&error);
    } else {
        check_manifest(&checkpoint.manifest);
        write_data(&checkpoint, rest);
        pt_canonical_each(&checkpoint.model, read_tensor, &(struct reading){&checkpoint, 0},
                          &error);
        pt_checkpoint_each(&checkpoint, read_tensor, &(struct reading){&checkpoint, 0}, &error);
    }
    pt_checkpoint_close(&checkpoint);
    return 0;
}
