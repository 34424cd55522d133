/*
 * Fabric files in every format, and Slurm's topology addresses. Form feeds cut the input into the
 * file, the name of a topology in it, and the files "a" and "b", which it may include. An input
 * that starts with '@' is instead an address, its pattern and a host, each on a line.
 */
#include "topology/fabric/fabric.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/placing.h"

enum { MOST_HOSTS = 6, MOST_REWRITTEN = 1000 };

static struct pt_host plain_host(void)
{
    return (struct pt_host){.name = "n", .node = fuzz_plain_node(), .tasks = 2, .gpus = 3};
}

static void read_address(char *text)
{
    struct pt_host hosts[] = {plain_host(), plain_host()};
    const char *address = strsep(&text, "\n"), *pattern = strsep(&text, "\n");
    pt_path_from_slurm(address, pattern, text ? strsep(&text, "\n") : "", &hosts[0].path);
    fuzz_check_exchange(&hosts[0]);
    fuzz_place_some(0, hosts, PT_COUNT(hosts));
}

/* The sandbox gives Slurm this copy, which must put every host where the original does. */
static void check_rewritten(const struct pt_fabric *fabric)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    FUZZ_REQUIRE(out);
    pt_fabric_write_tree(fabric, out);
    FUZZ_REQUIRE(!fclose(out));

    struct pt_error error;
    struct pt_fabric *copy;
    FUZZ_REQUIRE(!pt_fabric_read(fuzz_file("copy", text, size), &copy, &error));
    const char *host;
    for (int i = 0; (host = pt_fabric_host(fabric, i)); i++) {
        struct pt_path before, after;
        pt_fabric_locate(fabric, host, &before);
        pt_fabric_locate(copy, host, &after);
        FUZZ_REQUIRE(pt_path_equal(&before, &after));
    }
    pt_fabric_free(copy);
    free(text);
}

static void use(const struct pt_fabric *fabric, size_t choice)
{
    struct pt_host hosts[MOST_HOSTS];
    int count = 0;
    for (; count < MOST_HOSTS && pt_fabric_host(fabric, count); count++) {
        hosts[count] = plain_host();
        pt_fabric_locate(fabric, pt_fabric_host(fabric, count), &hosts[count].path);
        FUZZ_REQUIRE(hosts[count].path.depth > 0);
    }
    FUZZ_REQUIRE(count > 0);
    fuzz_check_exchange(&hosts[0]);
    fuzz_place_some(choice, hosts, count);
    if (pt_fabric_is_plain_tree(fabric) && !pt_fabric_host(fabric, MOST_REWRITTEN))
        check_rewritten(fabric);
}

/* Takes the next piece off the input, and returns its size. */
static size_t cut(const uint8_t **data, const uint8_t *end, const uint8_t **piece)
{
    const uint8_t *mark = memchr(*data, '\f', end - *data);
    *piece = *data;
    *data = mark ? mark + 1 : end;
    return (mark ? mark : end) - *piece;
}

static void read_files(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size, *piece;
    size_t length = cut(&data, end, &piece);
    fuzz_file("fabric", piece, length);
    char source[64];
    length = cut(&data, end, &piece);
    snprintf(source, sizeof source, "fabric%s%.*s", length ? ":" : "", (int)length,
             length ? (const char *)piece : "");
    length = cut(&data, end, &piece);
    fuzz_file("a", piece, length);
    fuzz_file("b", data, end - data);
    fuzz_file("copy", "", 0);

    struct pt_error error;
    struct pt_fabric *fabric;
    if (pt_fabric_read(source, &fabric, &error))
        fuzz_check_refusal(&error);
    else
        use(fabric, size);
    pt_fabric_free(fabric);
}

/* No path may lead out of our directory. ibnetdiscover's output has slashes, but includes nothing.
 */
static bool stays_in_directory(const uint8_t *data, size_t size)
{
    static const char start[] = "vendid=";
    return !memchr(data, '/', size) ||
           (size >= sizeof start && !memcmp(data, start, strlen(start)) &&
            !memchr(data, '\f', size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size && *data == '@') {
        char *text = fuzz_string(data + 1, size - 1);
        read_address(text);
        free(text);
    } else if (stays_in_directory(data, size) && !fuzz_lists_many(data, size)) {
        read_files(data, size);
    }
    return 0;
}
