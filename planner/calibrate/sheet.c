#include "planner/calibrate/sheet.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "planner/calibrate/cells.h"

enum { MOST_BYTES = 16 << 20, MOST_TITLES = 8 };

struct cursor {
    char *at;
    int line; /* of `at`, from 1 */
};

static char *trim(char *text)
{
    while (pt_blank_length(text))
        text += pt_blank_length(text);
    char *end = text;
    for (char *at = text; *at; at += pt_max(pt_blank_length(at), 1))
        if (!pt_blank_length(at))
            end = at + 1;
    *end = '\0';
    return text;
}

/* Cuts the next cell out in place. `*end` is what followed it. NULL if a quote is left open. */
static char *cut_cell(struct cursor *cursor, char separator, char *end)
{
    char *from = cursor->at + strspn(cursor->at, " "), *cell = from, *to = from;
    bool quoted = *from == '"';
    for (from += quoted; *from && (quoted || !(*from == separator || strchr("\r\n", *from)));
         from++) {
        if (quoted && *from == '"' && from[1] != '"') {
            quoted = false;
            continue;
        }
        from += quoted && *from == '"';
        cursor->line += *from == '\n';
        *to++ = *from;
    }
    *end = *from;
    cursor->at = from + (*from != '\0') + (from[0] == '\r' && from[1] == '\n');
    *to = '\0';
    return quoted ? NULL : trim(cell);
}

/* Returns how many cells there are, without the empty ones at the end; or -1. */
static int cut_row(struct cursor *cursor, struct pt_sheet *sheet, int *all, struct pt_error *error)
{
    int used = 0;
    char end = sheet->separator;
    for (*all = 0; end == sheet->separator; ++*all) {
        char *cell = cut_cell(cursor, sheet->separator, &end);
        if (!cell)
            return pt_refuse(error, "a quote is never closed; close it, or remove it");
        if (*all < PT_SHEET_COLUMNS)
            sheet->cells[*all] = cell;
        else if (*cell)
            return pt_refuse(error, "there are over %d columns; remove some", PT_SHEET_COLUMNS);
        used = *cell ? *all + 1 : used;
    }
    cursor->line++;
    return used;
}

/* Passes over comments, and rows with nothing but separators. False at the end of the text. */
static bool find_row(struct cursor *cursor)
{
    for (;; cursor->line++) {
        char *at = cursor->at + strspn(cursor->at, " \t,;\"");
        bool comment = cursor->at[*cursor->at == '"'] == '#';
        if (*at && !strchr("\r\n", *at) && !comment && strncasecmp(cursor->at, "sep=", 4) != 0)
            return true;
        at += strcspn(at, "\r\n");
        if (!*at)
            return false;
        cursor->at = at + 1 + (at[0] == '\r' && at[1] == '\n');
    }
}

/* Also "Micro Batch" for micro_batch. */
static void tidy_heading(char *heading)
{
    for (; *heading; heading++)
        *heading = (char)(strchr(" -", *heading) ? '_' : tolower((unsigned char)*heading));
}

static bool has_column(const struct pt_sheet *sheet, const struct pt_column *column)
{
    for (int i = 0; i < sheet->width; i++)
        if (sheet->meaning[i] == column)
            return true;
    return false;
}

static int check_missing(const struct pt_sheet *sheet, const struct pt_column *column,
                         struct pt_error *error)
{
    /* Short names are all near each other. */
    for (int i = 0; i < sheet->width && strlen(column->name) > 4; i++)
        if (!sheet->meaning[i] && i != sheet->format_cell &&
            pt_nearest_name(sheet->cells[i], &column->name, 1))
            return pt_refuse(error, "there is no column \"%s\"; did you mean \"%s\"?",
                             sheet->cells[i], column->name);
    if (column->required)
        return pt_refuse(error,
                         "the column \"%s\" is missing; the first row must name the columns, as "
                         "in docs/cost-model.md",
                         column->name);
    return 0;
}

static int read_headings(struct cursor *cursor, struct pt_sheet *sheet, struct pt_error *error)
{
    char first = cursor->at[strcspn(cursor->at, ",;\t\r\n")];
    sheet->separator = (char)(first == ';' || first == '\t' ? first : ',');
    int all;
    if ((sheet->width = cut_row(cursor, sheet, &all, error)) < 0)
        return -1;
    for (int i = 0; i < sheet->width; i++) {
        tidy_heading(sheet->cells[i]);
        if (!strcmp(sheet->cells[i], "format"))
            sheet->format_cell = i;
        for (const struct pt_column *column = sheet->columns; column->name; column++) {
            if (strcmp(sheet->cells[i], column->name) != 0)
                continue;
            if (has_column(sheet, column))
                return pt_refuse(error, "two columns are called \"%s\"; remove one", column->name);
            sheet->meaning[i] = column;
        }
    }
    for (const struct pt_column *column = sheet->columns; column->name; column++)
        if (!has_column(sheet, column) && check_missing(sheet, column, error))
            return -1;
    return 0;
}

static int read_row(struct cursor *cursor, struct pt_sheet *sheet, struct pt_error *error)
{
    int all, used = cut_row(cursor, sheet, &all, error);
    if (used < 0)
        return -1;
    if (used > sheet->width || all < sheet->width)
        return pt_refuse(error,
                         "there %s %d cell%s under %d headings; give each column a cell, and put "
                         "quotes round any that holds a '%c'",
                         all == 1 ? "is" : "are", all, all == 1 ? "" : "s", sheet->width,
                         sheet->separator == '\t' ? ' ' : sheet->separator);
    const char *format = sheet->format_cell < 0 ? "" : sheet->cells[sheet->format_cell];
    double version;
    if (!pt_cell_is_empty(format) &&
        (!pt_cell_number(sheet, format, true, &version) || version != PT_SHEET_FORMAT))
        return pt_refuse(error, "this is format %s, and we read format %d; use a newer pentad",
                         format, PT_SHEET_FORMAT);
    return 0;
}

/* Whether some cell is a number such as 12,5, which no thousands separator could explain. */
static bool shows_decimal_mark(const char *text, char separator, char mark)
{
    const char edge[] = {'"', (char)(separator == mark ? '"' : separator), '\0'};
    for (const char *at = strpbrk(text, edge); at; at = strpbrk(at + 1, edge)) {
        size_t whole = strspn(at + 1, PT_DIGITS);
        size_t part = whole && at[1 + whole] == mark ? strspn(at + 2 + whole, PT_DIGITS) : 0;
        if (!part || (part == 3 && whole <= 3 && at[1] != '0'))
            continue;
        char next = at[2 + whole + part];
        if (next == *at || (*at != '"' && strchr("\r\n", next)))
            return true;
    }
    return false;
}

/* Passes over titles: whatever stands above the first row that names the first column. */
static void find_headings(struct cursor *cursor, const char *name)
{
    struct cursor ahead = *cursor;
    for (int rows = 0; rows < MOST_TITLES && find_row(&ahead); rows++) {
        char *end = ahead.at + strcspn(ahead.at, "\r\n");
        for (char *at = ahead.at; at < end; at += strcspn(at, ",;\t\r\n") + 1) {
            at += strspn(at, " \"");
            if (!strncasecmp(at, name, strlen(name)) && strchr(",;\t\" ", at[strlen(name)])) {
                *cursor = ahead;
                return;
            }
        }
        ahead.at = end;
    }
}

/* As cut_row() finds them, but without changing the text. */
static int count_rows(struct cursor cursor, char separator)
{
    const char ends[] = {separator, '\r', '\n', '\0'};
    int rows = 0;
    for (; find_row(&cursor); rows++) {
        do {
            cursor.at += *cursor.at == separator;
            cursor.at += strspn(cursor.at, " ");
            /* A doubled quote reads as one quoted stretch that follows another. */
            while (*cursor.at == '"') {
                cursor.at = strchrnul(cursor.at + 1, '"');
                cursor.at += *cursor.at != '\0';
            }
            cursor.at += strcspn(cursor.at, ends);
        } while (*cursor.at == separator);
    }
    return rows;
}

static int read_rows(struct cursor *cursor, const struct pt_sheet_reader *reader, int *line,
                     struct pt_error *error)
{
    struct pt_sheet sheet = {.columns = reader->columns, .format_cell = -1};
    if (!find_row(cursor))
        return pt_refuse(error, "the table is empty; its first row must name the columns");
    find_headings(cursor, reader->columns->name);
    *line = cursor->line;
    if (read_headings(cursor, &sheet, error))
        return -1;
    if (count_rows(*cursor, sheet.separator) > reader->most_rows)
        return pt_refuse(error, "there are over %d rows under the headings; remove some",
                         reader->most_rows);
    sheet.decimal_commas = shows_decimal_mark(cursor->at, sheet.separator, ',');
    sheet.decimal_points = shows_decimal_mark(cursor->at, sheet.separator, '.');
    if (!find_row(cursor))
        return pt_refuse(error, "there is nothing under the headings; add a row");
    do {
        *line = cursor->line;
        if (read_row(cursor, &sheet, error) || reader->visit(reader->context, &sheet, error))
            return -1;
    } while (find_row(cursor));
    return 0;
}

int pt_sheet_parse(const char *name, const char *text, const struct pt_sheet_reader *reader,
                   struct pt_error *error)
{
    char *copy = strdup(text);
    if (!copy)
        return pt_out_of_memory(error);
    int line = 1, status = read_rows(&(struct cursor){copy, 1}, reader, &line, error);
    if (status)
        pt_error_prefix(error, "%s, line %d", name, line);
    free(copy);
    return status;
}

int pt_sheet_read(const char *path, const struct pt_sheet_reader *reader, struct pt_error *error)
{
    char *text;
    if (pt_file_read_text(path, MOST_BYTES, &text, error))
        return -1;
    int status = pt_sheet_parse(path, text, reader, error);
    free(text);
    return status;
}
