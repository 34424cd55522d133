/* Text in aligned columns. */
#ifndef PENTAD_COMMON_TABLE_H
#define PENTAD_COMMON_TABLE_H

#include <stdbool.h>
#include <stdio.h>

#include "common/error.h"

enum { PT_TABLE_COLUMNS = 12, PT_CELL_SIZE = 64 };

/* All zeros is an empty table. The first row holds the headings. */
struct pt_table {
    bool flush_left; /* or else it is indented by two spaces */
    bool uncut;      /* or else a cell that outgrows PT_CELL_SIZE ends in "..." */
    int row, column; /* the cell that comes next; raise `column` to leave cells empty */

    bool to_right[PT_TABLE_COLUMNS], out_of_memory;
    int allocated; /* rows */
    char *(*cells)[PT_TABLE_COLUMNS];
};

/*
 * Adds cells, made plain, to the current row. In the format, '|' parts them, and a '>' before a
 * cell aligns its column to the right: "%s|>GiB". Neither means anything in an argument.
 */
void pt_table_cell(struct pt_table *table, const char *format, ...) PT_PRINTF(2, 3);

/* Likewise, and ends the row. */
void pt_table_row(struct pt_table *table, const char *format, ...) PT_PRINTF(2, 3);

void pt_table_end_row(struct pt_table *table);

/* Prints the table, and frees it. Leaves out a column that has nothing under its heading. */
void pt_table_print(struct pt_table *table, FILE *out);

/* For a table that is not to be printed after all. Leaves it empty. */
void pt_table_free(struct pt_table *table);

#endif
