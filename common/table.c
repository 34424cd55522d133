#include "common/table.h"

#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

void pt_table_cell(struct pt_table *table, const char *format, ...)
{
    if (table->row == PT_TABLE_ROWS || table->column == PT_TABLE_COLUMNS)
        return;
    char *cell = table->cells[table->row][table->column++];
    va_list arguments;
    va_start(arguments, format);
    bool cut = vsnprintf(cell, PT_CELL_SIZE, format, arguments) >= PT_CELL_SIZE;
    va_end(arguments);
    if (cut) {
        char *end = cell + PT_CELL_SIZE - sizeof "...";
        while (end > cell && !pt_plain_character(end))
            end--;
        memcpy(end, "...", sizeof "...");
    }
    pt_make_plain(cell);
}

void pt_table_end_row(struct pt_table *table)
{
    table->row = (int)pt_min(table->row + 1, PT_TABLE_ROWS);
    table->column = 0;
}

void pt_table_row(struct pt_table *table, const char *cells)
{
    while (*cells) {
        int length = (int)strcspn(cells, "|");
        pt_table_cell(table, "%.*s", length, cells);
        cells += length + (cells[length] == '|');
    }
    pt_table_end_row(table);
}

static int column_width(const struct pt_table *table, int column)
{
    int64_t width = 0;
    for (int row = 1; row < table->row; row++)
        width = pt_max(width, pt_text_width(table->cells[row][column]));
    return width ? (int)pt_max(width, pt_text_width(table->cells[0][column])) : 0;
}

void pt_table_print(const struct pt_table *table, FILE *out)
{
    const int gap = 2;
    int widths[PT_TABLE_COLUMNS];
    for (int column = 0; column < PT_TABLE_COLUMNS; column++)
        widths[column] = column_width(table, column);

    for (int row = 0; row < table->row; row++) {
        int spaces = 0; /* held back, so that no line ends in any */
        for (int column = 0; column < PT_TABLE_COLUMNS; column++) {
            const char *cell = table->cells[row][column];
            if (!widths[column])
                continue;
            spaces += gap;
            if (*cell) {
                fprintf(out, "%*s%s", spaces, "", cell);
                spaces = 0;
            }
            spaces += widths[column] - pt_text_width(cell);
        }
        fputc('\n', out);
    }
}
