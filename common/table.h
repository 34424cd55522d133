/* Text in aligned columns. */
#ifndef PENTAD_COMMON_TABLE_H
#define PENTAD_COMMON_TABLE_H

#include <stdio.h>

#include "common/error.h"

enum { PT_TABLE_ROWS = 72, PT_TABLE_COLUMNS = 9, PT_CELL_SIZE = 64 };

/* All zeros is an empty table. The first row holds the headings. */
struct pt_table {
    int row, column; /* the cell that comes next */
    char cells[PT_TABLE_ROWS][PT_TABLE_COLUMNS][PT_CELL_SIZE];
};

/* Adds a cell of plain text to the current row. Text that does not fit ends in "...". */
void pt_table_cell(struct pt_table *table, const char *format, ...) PT_PRINTF(2, 3);

void pt_table_end_row(struct pt_table *table);

/* Adds a whole row, from text with '|' between the cells. */
void pt_table_row(struct pt_table *table, const char *cells);

/* Leaves out a column that has nothing under its heading. */
void pt_table_print(const struct pt_table *table, FILE *out);

#endif
