/*
 * What `rocm-smi --showtopo` and `amd-smi topology` print. Each has a table of link types, in which
 * the first calls the GPUs by number and the second by PCI address.
 */
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "topology/node/node.h"
#include "topology/node/sources.h"

#define CAPTURE_AGAIN "use `amd-smi topology >node.txt` or `rocm-smi --showtopo >node.txt`"

struct amd_reader {
    struct pt_draft *draft;
    struct pt_error *error;
    struct pt_smi_text lines;
    struct pt_smi_line header;
    int gpus[PT_SMI_MAX_WORDS]; /* of each column; partitions share one */
    bool xgmi[PT_SMI_MAX_WORDS][PT_SMI_MAX_WORDS];
};

bool pt_is_amd_smi(const char *text)
{
    static const char *const signs[] = {"ROCm System Management Interface",
                                        "between two GPUs",
                                        "ACCESS TABLE",
                                        "WEIGHT TABLE",
                                        "LINK TYPE TABLE",
                                        "(Topology)",
                                        "\"link_type\""};
    for (int i = 0; i < PT_COUNT(signs); i++)
        if (strcasestr(text, signs[i]))
            return true;
    return false;
}

static bool is_title(const struct pt_smi_line *line)
{
    int link = pt_smi_find(line, "Link");
    return link >= 0 && link + 2 < line->count && !strcasecmp(line->words[link + 1], "Type") &&
           (!strncasecmp(line->words[link + 2], "TABLE", strlen("TABLE")) ||
            pt_smi_find(line, "two") == link + 3);
}

static bool names_gpu(const char *word)
{
    return pt_smi_number(word, "GPU") >= 0 || pt_pci_locate(word, &(struct pt_pci_device){0});
}

/* The partitions of a GPU are the functions of its PCI device. */
static int find_device(const struct pt_draft *draft, const char *address)
{
    for (int gpu = 0; *address && gpu < draft->gpu_count; gpu++)
        if (!strncmp(draft->gpus[gpu].pci, address, strlen(address) - 1))
            return gpu;
    return -1;
}

static int add_column(struct amd_reader *reader, int column)
{
    struct pt_draft *draft = reader->draft;
    const char *name = reader->header.words[column];
    struct pt_pci_device device = {0};
    if (pt_smi_find(&reader->header, name) != column ||
        (!pt_pci_locate(name, &device) && pt_smi_number(name, "GPU") < 0))
        return pt_refuse(
            reader->error,
            "the header has '%.40s' in column %d, where another GPU belongs; " CAPTURE_AGAIN, name,
            column + 1);
    int known = reader->gpus[column] = find_device(draft, device.address);
    if (known >= 0) {
        draft->gpus[known].partitions =
            (int)pt_min(pt_max(draft->gpus[known].partitions, 1) + 1, PT_MAX_GPUS);
        return 0;
    }
    struct pt_gpu gpu = {.vendor = PT_AMD};
    memcpy(gpu.pci, device.address, sizeof gpu.pci);
    reader->gpus[column] = pt_draft_add_gpu(draft, &gpu, reader->error);
    return reader->gpus[column] < 0 ? -1 : 0;
}

static int read_header(struct amd_reader *reader)
{
    struct pt_smi_line *header = &reader->header;
    if (pt_smi_next_line(&reader->lines, header))
        reader->draft->line = header->number;
    while (header->count && !names_gpu(header->words[0]))
        pt_smi_drop(header, 1);
    if (!header->count)
        return pt_refuse(reader->error, "the table of link types has no header; " CAPTURE_AGAIN);
    for (int column = 0; column < header->count; column++)
        if (add_column(reader, column))
            return -1;
    return 0;
}

static int read_cell(struct amd_reader *reader, int row, int column, const char *word)
{
    char *const *names = reader->header.words;
    bool xgmi = reader->xgmi[row][column] = !strcasecmp(word, "XGMI");
    bool own = !strcmp(word, "0") || !strcasecmp(word, "SELF");
    int gpu = reader->gpus[row], peer = reader->gpus[column];
    if (gpu == peer ? row == column && !own : !xgmi && strcasecmp(word, "PCIE") != 0)
        return pt_refuse(
            reader->error, "%.40s has '%.20s' under %.40s, where %s belongs; " CAPTURE_AGAIN,
            names[row], word, names[column], row == column ? "0 or SELF" : "XGMI or PCIE");
    if (column < row && xgmi != reader->xgmi[column][row])
        return pt_refuse(reader->error,
                         "%.40s and %.40s disagree on whether xGMI joins them; " CAPTURE_AGAIN,
                         names[column], names[row]);
    if (xgmi && gpu != peer)
        reader->draft->links.peers[gpu] |= pt_bit(peer);
    return 0;
}

static int read_row(struct amd_reader *reader, int row)
{
    const char *name = reader->header.words[row];
    int columns = reader->header.count;
    struct pt_smi_line line;
    bool more = pt_smi_next_line(&reader->lines, &line);
    if (more)
        reader->draft->line = line.number;
    if (!more || !pt_smi_start_at(&line, name))
        return pt_refuse(reader->error, "%s the link types of %.40s; " CAPTURE_AGAIN,
                         more ? "this should be" : "the file ends before", name);
    if (line.count - 1 != columns)
        return pt_refuse(reader->error,
                         "the row of %.40s has %d links, but the header %d GPUs; if the terminal "
                         "cut or wrapped them, " CAPTURE_AGAIN,
                         name, line.count - 1, columns);
    for (int column = 0; column < columns; column++)
        if (read_cell(reader, row, column, line.words[1 + column]))
            return -1;
    return 0;
}

/* Returns whether there is a further table of link types. */
static bool find_title(struct amd_reader *reader)
{
    struct pt_smi_line line;
    while (pt_smi_next_line(&reader->lines, &line) && !is_title(&line))
        continue;
    reader->draft->line = line.count ? line.number : 0;
    return line.count;
}

int pt_amd_smi_read(char *text, struct pt_draft *draft, struct pt_error *error)
{
    struct amd_reader reader = {.draft = draft, .error = error, .lines.rest = text};
    if (!find_title(&reader))
        return pt_refuse(error, "this is from rocm-smi or amd-smi, but lacks their plain table of "
                                "link types; " CAPTURE_AGAIN);
    if (read_header(&reader))
        return -1;
    for (int row = 0; row < reader.header.count; row++)
        if (read_row(&reader, row))
            return -1;
    if (find_title(&reader))
        return pt_refuse(error, "a second table of link types starts here; keep one node's "
                                "capture in a file");
    draft->links.known = pt_first_bits(draft->gpu_count);
    pt_draft_note(draft, "AMD's tables list no NICs or CPUs; `lstopo --whole-io node.xml` does");
    return 0;
}
