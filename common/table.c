#include "common/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { GAP = 2 };

static bool reserve_row(struct pt_table *table)
{
    if (table->row < table->allocated)
        return true;
    int rows = 2 * table->row + 16;
    void *cells = reallocarray(table->cells, rows, sizeof *table->cells);
    if (!cells)
        return false;
    table->cells = cells;
    memset(table->cells + table->allocated, 0, (rows - table->allocated) * sizeof *table->cells);
    table->allocated = rows;
    return true;
}

static void add_cell(struct pt_table *table, const char *text, int length)
{
    if (table->column >= PT_TABLE_COLUMNS)
        return;
    char *cell = reserve_row(table) ? strndup(text, length) : NULL;
    if (!cell) {
        table->out_of_memory = true;
        return;
    }
    if (length >= PT_CELL_SIZE && !table->uncut) {
        char *end = cell + PT_CELL_SIZE - sizeof "...";
        while (end > cell && !pt_plain_character(end))
            end--;
        memcpy(end, "...", sizeof "...");
    }
    table->cells[table->row][table->column++] = pt_make_plain(cell);
}

/*
 * An argument may hold a '|' too, so the text cannot be split afterwards. Instead the format is
 * printed up to each of its bars in turn, and a cell is what that adds.
 */
PT_PRINTF(2, 0) static void add_cells(struct pt_table *table, const char *format, va_list arguments)
{
    int start = 0;
    for (size_t at = 0; at <= strlen(format) && !table->out_of_memory; at++) {
        bool to_right = format[at] == '>';
        if (to_right && table->column < PT_TABLE_COLUMNS)
            table->to_right[table->column] = true;
        at += strcspn(format + at, "|");

        va_list copy;
        va_copy(copy, arguments);
        char *part = strndup(format, at), *text = NULL;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* the compiler has checked the whole */
        int end = part ? vasprintf(&text, part, copy) : -1;
#pragma GCC diagnostic pop
        va_end(copy);
        free(part);
        if (end < 0) {
            table->out_of_memory = true;
            return;
        }
        add_cell(table, text + start + to_right, end - start - to_right);
        free(text);
        start = end + 1;
    }
}

void pt_table_cell(struct pt_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_cells(table, format, arguments);
    va_end(arguments);
}

void pt_table_row(struct pt_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_cells(table, format, arguments);
    va_end(arguments);
    pt_table_end_row(table);
}

void pt_table_end_row(struct pt_table *table)
{
    table->row++;
    table->column = 0;
}

static const char *cell_at(const struct pt_table *table, int row, int column)
{
    return row < table->allocated && table->cells[row][column] ? table->cells[row][column] : "";
}

static int column_width(const struct pt_table *table, int column)
{
    int64_t width = 0;
    for (int row = 1; row < table->row; row++)
        width = pt_max(width, pt_text_width(cell_at(table, row, column)));
    return width ? (int)pt_max(width, pt_text_width(cell_at(table, 0, column))) : 0;
}

static void print_row(const struct pt_table *table, int row, const int *widths, FILE *out)
{
    int spaces = table->flush_left ? 0 : GAP; /* held back, so that no line ends in any */
    for (int column = 0; column < PT_TABLE_COLUMNS; column++) {
        if (!widths[column])
            continue;
        const char *cell = cell_at(table, row, column);
        int padding = widths[column] - pt_text_width(cell);
        int before = table->to_right[column] ? padding : 0;
        spaces += before;
        if (*cell) {
            fprintf(out, "%*s%s", spaces, "", cell);
            spaces = 0;
        }
        spaces += padding - before + GAP;
    }
    fputc('\n', out);
}

void pt_table_print(struct pt_table *table, FILE *out)
{
    int widths[PT_TABLE_COLUMNS];
    for (int column = 0; column < PT_TABLE_COLUMNS; column++)
        widths[column] = column_width(table, column);
    for (int row = 0; row < table->row && !table->out_of_memory; row++)
        print_row(table, row, widths, out);
    if (table->out_of_memory)
        fputs("(a table is missing here: out of host memory)\n", out);
    pt_table_free(table);
}

void pt_table_free(struct pt_table *table)
{
    for (int row = 0; row < table->allocated; row++)
        for (int column = 0; column < PT_TABLE_COLUMNS; column++)
            free(table->cells[row][column]);
    free(table->cells);
    *table = (struct pt_table){0};
}
