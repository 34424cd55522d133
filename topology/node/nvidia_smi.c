/* The matrix that `nvidia-smi topo -m` prints. It has no PCI addresses, but its order is PCI's. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/input.h"
#include "topology/node/sources.h"

/*
 * A terminal swallows a tab that falls on its right margin. So in a matrix of nvidia-smi's that was
 * copied from one, two columns can be glued together, as in "SYSSYS". This holds the names and
 * links that are split off a line. Numbers stay in the text.
 */
struct glue {
    char cells[PT_SMI_MAX_WORDS][16];
};

enum cpu_cell { CPUS_WHOLE, CPUS_UNGLUED, CPUS_IN_DOUBT };

#define DIGITS "0123456789"

enum {
    FEWEST_CPUS = 4, /* that a list must keep when it is cut */
    LONGEST_RANGE = 512,
    LONGEST_LIST = 1024, /* characters, in which a cut is looked for */
};

/* The length of the name or link that `word` starts with; or 0. */
static size_t cell_length(const char *word)
{
    static const char *const plain[] = {"SYS", "SOC", "NODE", "PHB",  "C2C",     "PXB",
                                        "PIX", "X",   "CPU",  "NUMA", "Affinity"};
    static const char *const numbered[] = {"NV", "GPU", "NIC", "mlx4_", "mlx5_", "mlx5_bond_"};
    for (int i = 0; i < PT_COUNT(numbered); i++) {
        size_t length = strlen(numbered[i]);
        if (!strncasecmp(word, numbered[i], length) && isdigit((unsigned char)word[length]))
            return length + strspn(word + length, DIGITS);
    }
    for (int i = 0; i < PT_COUNT(plain); i++)
        if (!strncasecmp(word, plain[i], strlen(plain[i])))
            return strlen(plain[i]);
    return 0;
}

/* Where a second cell starts; or 0. Only an earlier link tells where "NV180-23" comes apart. */
static size_t find_seam(const char *word, const char *last_nvlink)
{
    size_t length = cell_length(word), known = strlen(last_nvlink);
    const char *rest = word + length;
    if (length && (cell_length(rest) || isdigit((unsigned char)*rest) || !strcasecmp(rest, "GPU") ||
                   !strcasecmp(rest, "N/A")))
        return length;
    return known && length > known && *rest && strchr("-,", *rest) &&
                   !strncasecmp(word, last_nvlink, known)
               ? known
               : 0;
}

/* Makes two words of one. */
static void split(struct pt_smi_line *line, int at, char *first, char *second)
{
    memmove(&line->words[at + 1], &line->words[at], (size_t)(line->count++ - at) * sizeof first);
    line->words[at] = first;
    line->words[at + 1] = second;
}

/* Splits the words that are two cells, unless both are numbers. The line then borrows `glue`. */
static void unglue_cells(struct pt_smi_line *line, struct glue *glue)
{
    const char *last_nvlink = "";
    for (int i = 0; i < line->count && line->count < PT_SMI_MAX_WORDS; i++) {
        char *word = line->words[i], *spare = glue->cells[i];
        size_t seam = find_seam(word, last_nvlink), numbers = strspn(word, DIGITS ",-");
        if (seam && seam < sizeof glue->cells[i]) {
            snprintf(spare, seam + 1, "%s", word);
            split(line, i, spare, word + seam);
        } else if (numbers && !strncasecmp(word + numbers, "N/A", 3)) {
            word[numbers] = '\0';
            split(line, i, word, memcpy(spare, "N/A", sizeof "N/A"));
        }
        if (pt_smi_number(line->words[i], "NV") > 0)
            last_nvlink = line->words[i];
    }
}

struct cpu_list_shape {
    bool rising;  /* it is a list as nvidia-smi writes them */
    bool regular; /* and one that a whole NUMA node would have */
    long cpus;
};

/* Such a node has equal ranges, evenly spaced, each at a multiple of its even length. */
static struct cpu_list_shape shape_of(const char *list, size_t length)
{
    char text[LONGEST_LIST], *at = text;
    snprintf(text, sizeof text, "%.*s", (int)length, list);
    struct cpu_list_shape shape = {.regular = true};
    for (long ranges = 0, before = -1, size = 0, stride = 0;; ranges++, at++) {
        long first = isdigit((unsigned char)*at) ? strtol(at, &at, 10) : -1, last = first;
        if (*at == '-')
            last = isdigit((unsigned char)*++at) ? strtol(at, &at, 10) : -1;
        if (first <= before || last < first || last >= PT_MAX_CPUS || (*at && *at != ','))
            return (struct cpu_list_shape){0};
        size = ranges ? size : last - first + 1;
        stride = ranges == 1 ? last - before : stride;
        shape.regular &= last - first + 1 == size && first % size == 0 && size <= LONGEST_RANGE &&
                         (size == 1 || size % 2 == 0) && (!ranges || last - before == stride);
        shape.cpus += last - first + 1;
        before = last;
        if (!*at)
            return (struct cpu_list_shape){true, shape.regular, shape.cpus};
    }
}

/* For the CPUs of a row that lacks a word: cuts off the NUMA affinity, as in "0-23,48-710". */
static enum cpu_cell unglue_cpus(char *cpus)
{
    size_t length = strlen(cpus);
    struct cpu_list_shape whole = shape_of(cpus, length);
    if (whole.regular || length >= LONGEST_LIST || !isdigit((unsigned char)*cpus))
        return CPUS_WHOLE;
    bool could_be_cut = false;
    for (size_t cut = length - 1; cut > 0; cut--) {
        struct cpu_list_shape first = shape_of(cpus, cut);
        if (!first.rising || !shape_of(cpus + cut, length - cut).rising)
            continue;
        if (first.regular && first.cpus >= FEWEST_CPUS) {
            cpus[cut] = '\0';
            return CPUS_UNGLUED;
        }
        could_be_cut = true;
    }
    return could_be_cut ? CPUS_IN_DOUBT : CPUS_WHOLE;
}

enum {
    MAX_GPU_LINKS = 18,   /* the most NVLinks that one GPU has */
    LINKS_IN_DOUBT = 100, /* so many are a count with another cell glued on */
    CUT_LIST_LENGTH = 12,
};

struct nvidia_reader {
    struct pt_draft *draft;
    struct pt_error *error;
    struct pt_smi_text lines;
    struct glue header_glue, row_glue;
    struct pt_smi_line header; /* from GPU0 on */
    int devices;               /* the header's first words name them: GPUs, then NICs */
    int extras;                /* the columns after those, of which the first is the CPUs' */
    int links[PT_MAX_GPUS][PT_MAX_GPUS];
    struct affinity {
        char *cpus; /* NULL if the row ends before them */
        int line, words;
    } affinities[PT_MAX_GPUS];
};

static bool next_line(struct nvidia_reader *reader, struct pt_smi_line *line)
{
    bool more = pt_smi_next_line(&reader->lines, line);
    unglue_cells(line, line == &reader->header ? &reader->header_glue : &reader->row_glue);
    return more;
}

/* The matrices of `nvidia-smi topo -p2p` have no affinity. */
static bool is_header(struct pt_smi_line *line)
{
    bool cut = line->count == PT_SMI_MAX_WORDS;
    if (!pt_smi_start_at(line, "GPU0"))
        return false;
    if (cut && (pt_smi_find(line, "GPU1") == 1 || pt_smi_find(line, "NIC0") == 1))
        return true; /* of more devices than read_header allows */
    int cpu = pt_smi_find(line, "CPU");
    return cpu > 0 && cpu + 1 < line->count && !strcasecmp(line->words[cpu + 1], "Affinity");
}

static int read_header(struct nvidia_reader *reader)
{
    struct pt_draft *draft = reader->draft;
    const struct pt_smi_line *header = &reader->header;
    draft->line = header->number;
    int cpu = pt_smi_find(header, "CPU");
    reader->devices = cpu < 0 ? header->count : cpu;
    reader->extras = 1 + (pt_smi_find(header, "NUMA") >= 0) + (pt_smi_find(header, "GPU") >= 0);
    for (int i = 0; i < reader->devices; i++) {
        int gpu = pt_smi_number(header->words[i], "GPU");
        struct pt_nic nic = {0};
        pt_input_copy(nic.name, sizeof nic.name, header->words[i]);
        if (gpu >= 0 && (gpu != i || draft->nic_count))
            return pt_refuse(reader->error,
                             "the header has %s in column %d, so a column is missing or out of "
                             "place; paste the whole matrix again",
                             nic.name, i + 1);
        if ((gpu < 0 ? pt_draft_add_nic(draft, &nic, reader->error)
                     : pt_draft_add_gpu(draft, &(struct pt_gpu){0}, reader->error)) < 0)
            return -1;
    }
    return 0;
}

/* How near a path over PCIe is; -1 for a word that names none. */
static int nearness_of(const char *word)
{
    static const struct {
        const char *word;
        int nearness;
    } paths[] = {{"SYS", 0}, {"SOC", 0}, {"NODE", 1}, {"PHB", 2},
                 {"C2C", 3}, {"PXB", 3}, {"PIX", 4}};
    for (int i = 0; i < PT_COUNT(paths); i++)
        if (!strcasecmp(word, paths[i].word))
            return paths[i].nearness;
    return -1;
}

static int read_cell(struct nvidia_reader *reader, int row, int column, const char *word)
{
    struct pt_draft *draft = reader->draft;
    int gpus = draft->gpu_count, nearness = nearness_of(word);
    int links = row < gpus && column < gpus ? pt_smi_number(word, "NV") : -1;
    if (row == column ? strcasecmp(word, "X") != 0
                      : nearness < 0 && (links <= 0 || links >= LINKS_IN_DOUBT))
        return pt_refuse(
            reader->error,
            "%.40s has '%.20s' under %.40s, where %s belongs; use `nvidia-smi topo -m >node.txt`",
            reader->header.words[row], word, reader->header.words[column],
            row == column ? "X" : "a link such as NV4, PIX or SYS");
    if (row < gpus && column >= gpus)
        draft->nics[column - gpus].nearness[row] = nearness;
    if (row >= gpus || column >= gpus)
        return 0;
    reader->links[row][column] = (int)pt_max(links, 0);
    if (column < row && (links > 0) != (reader->links[column][row] > 0))
        return pt_refuse(reader->error,
                         "GPU%d and GPU%d disagree on whether NVLink joins them; paste the matrix "
                         "again",
                         column, row);
    return 0;
}

/* A remark beside the row is none of them. */
static int count_affinities(const struct pt_smi_line *line, int first)
{
    int count = first < line->count;
    for (; first + count < line->count; count++) {
        const char *word = line->words[first + count];
        if (word[strspn(word, "0123456789,-")] && strcasecmp(word, "N/A") != 0)
            break;
    }
    return count;
}

static int read_row(struct nvidia_reader *reader, int row, const struct pt_smi_line *line)
{
    int cells = line->count - 1;
    for (int column = 0; column < reader->devices && column < cells; column++)
        if (read_cell(reader, row, column, line->words[1 + column]))
            return -1;
    if (cells < reader->devices)
        return pt_refuse(reader->error,
                         "the row of %.40s ends after %d of its %d links; if the terminal cut or "
                         "wrapped it, use `nvidia-smi topo -m >node.txt`",
                         line->words[0], cells, reader->devices);
    if (row < reader->draft->gpu_count)
        reader->affinities[row] = (struct affinity){
            .cpus = cells > reader->devices ? line->words[1 + reader->devices] : NULL,
            .line = line->number,
            .words = count_affinities(line, 1 + reader->devices)};
    return 0;
}

/* Leaves in `line` the one after the rows. Those of the NICs add nothing, and may all be absent. */
static int read_rows(struct nvidia_reader *reader, struct pt_smi_line *line)
{
    for (int row = 0; row < reader->devices; row++) {
        const char *name = reader->header.words[row];
        bool more = next_line(reader, line);
        if (more)
            reader->draft->line = line->number;
        if (!more || !pt_smi_start_at(line, name)) {
            if (row == reader->draft->gpu_count)
                return 0;
            return pt_refuse(reader->error, "%s the row of %.40s; paste the whole matrix again",
                             more ? "this should be" : "the file ends before", name);
        }
        if (read_row(reader, row, line))
            return -1;
    }
    next_line(reader, line);
    return 0;
}

/*
 * An empty cell leaves no word. A row that is shorter than others lacks its CPUs, as it does when
 * the job may use none of them; if all are short, it is a later column that is empty throughout.
 * Either way, the missing word may instead be glued to the CPUs.
 */
static int read_affinities(struct nvidia_reader *reader)
{
    struct pt_draft *draft = reader->draft;
    int64_t longest = 0;
    for (int gpu = 0; gpu < draft->gpu_count; gpu++)
        longest = pt_max(longest, pt_min(reader->affinities[gpu].words, reader->extras));
    for (int gpu = 0; gpu < draft->gpu_count; gpu++) {
        struct affinity *cell = &reader->affinities[gpu];
        bool is_short = cell->words < reader->extras;
        enum cpu_cell reading = is_short && cell->words ? unglue_cpus(cell->cpus) : CPUS_WHOLE;
        draft->line = cell->line;
        if (!cell->words || !strcasecmp(cell->cpus, "N/A") ||
            (reading != CPUS_UNGLUED &&
             (cell->words < longest || (is_short && !strpbrk(cell->cpus, "-,")))))
            pt_draft_note(draft, "some GPUs have no CPU affinity, so their CPUs are unknown");
        else if (reading == CPUS_IN_DOUBT)
            pt_draft_note(draft, "some GPUs' NUMA affinity is missing or glued to their CPUs, so "
                                 "those are unknown; use `nvidia-smi topo -m >node.txt`");
        else if (!pt_cpuset_parse_list(cell->cpus, &draft->gpus[gpu].cpus))
            return pt_refuse(reader->error,
                             "GPU%d has the CPU affinity '%.40s', which should be like 0-15,64-79 "
                             "and below %d; paste the matrix again",
                             gpu, cell->cpus, PT_MAX_CPUS);
        else if (strlen(cell->cpus) == CUT_LIST_LENGTH && !strchr(cell->cpus, '-'))
            pt_draft_note(draft, "nvidia-smi may have cut the lists of CPUs short; compare them "
                                 "with lscpu's, and complete them");
    }
    return 0;
}

/* The matrix does not show NVSwitches, but they give a GPU more links to its peers than it has. */
static void set_links(const struct nvidia_reader *reader, bool omits_links)
{
    struct pt_draft *draft = reader->draft;
    for (int gpu = 0; gpu < draft->gpu_count; gpu++) {
        int64_t total = 0;
        uint64_t peers = 0;
        for (int peer = 0; peer < draft->gpu_count; peer++) {
            total += reader->links[gpu][peer];
            peers |= reader->links[gpu][peer] ? pt_bit(peer) : 0;
        }
        if (total > MAX_GPU_LINKS && __builtin_popcountll(peers) > 1)
            draft->links.switched |= pt_bit(gpu);
        else
            draft->links.peers[gpu] = peers;
        omits_links &= !peers;
    }
    if (omits_links)
        pt_draft_note(draft, "the legend lacks NV#, so it is cut short or from `nvidia-smi topo "
                             "-mp`, which hides NVLink");
    else
        draft->links.known = pt_first_bits(draft->gpu_count);
}

/* Takes the name out of "NIC0: mlx5_0". */
static void read_nic_name(struct nvidia_reader *reader, struct pt_smi_line *line)
{
    char *label = line->count > 1 ? line->words[line->count - 2] : NULL;
    if (!label || !pt_ends_with(label, ":"))
        return;
    label[strlen(label) - 1] = '\0';
    int nic = pt_smi_find(&reader->header, label) - reader->draft->gpu_count;
    if (pt_smi_number(label, "NIC") >= 0 && nic >= 0 && nic < reader->draft->nic_count)
        pt_input_copy(reader->draft->nics[nic].nic.name, PT_LABEL_SIZE,
                      line->words[line->count - 1]);
}

static int check_nic_names(struct nvidia_reader *reader)
{
    struct pt_draft *draft = reader->draft;
    int unnamed = 0, first = 0;
    for (int nic = draft->nic_count - 1; nic >= 0; nic--) {
        const char *name = draft->nics[nic].nic.name;
        if (pt_draft_find_nic(draft, name) != nic)
            return pt_refuse(reader->error, "two NICs are called %s; paste the whole output again",
                             name);
        if (pt_smi_number(name, "NIC") >= 0) {
            unnamed++;
            first = nic;
        }
    }
    if (unnamed && unnamed < draft->nic_count)
        return pt_refuse(reader->error, "the NIC legend lacks %s; paste all of it",
                         draft->nics[first].nic.name);
    if (unnamed)
        pt_draft_note(draft, "the NIC legend is missing, so the NICs' real names are unknown");
    return 0;
}

/* `nvidia-smi topo -mp` hides NVLink, and differs only in a legend that lacks it too. */
static int read_legends(struct nvidia_reader *reader, struct pt_smi_line *line)
{
    bool explains_pcie = false, explains_nvlink = false;
    for (; line->count; next_line(reader, line)) {
        reader->draft->line = line->number;
        explains_pcie |= pt_smi_find(line, "PIX") >= 0 && pt_smi_find(line, "=") >= 0;
        explains_nvlink |= pt_smi_find(line, "NV#") >= 0;
        if (is_header(line))
            return pt_refuse(reader->error,
                             "a second matrix starts here; keep one node's capture in a file");
        read_nic_name(reader, line);
    }
    set_links(reader, explains_pcie && !explains_nvlink);
    return check_nic_names(reader);
}

int pt_nvidia_smi_read(char *text, struct pt_draft *draft, struct pt_error *error)
{
    struct nvidia_reader reader = {.draft = draft, .error = error, .lines.rest = text};
    int headless = 0;
    while (next_line(&reader, &reader.header) && !is_header(&reader.header))
        if (!headless && pt_smi_find(&reader.header, "GPU0") == 0 &&
            pt_smi_find(&reader.header, "X") == 1)
            headless = reader.header.number;
    if (!reader.header.count) {
        draft->line = headless;
        return !headless
                   ? 1
                   : pt_refuse(error, "no header that runs from GPU0 to CPU Affinity is above "
                                      "this row; use `nvidia-smi topo -m >node.txt`");
    }
    struct pt_smi_line line;
    if (read_header(&reader) || read_rows(&reader, &line) || read_affinities(&reader))
        return -1;
    return read_legends(&reader, &line);
}
