/*
 * A table with a row of headings, as typed or as a spreadsheet saves it: commas, semicolons or
 * tabs; quotes; decimal commas; any line ending; blank rows; titles above the headings; and comment
 * lines that start with #.
 */
#ifndef PENTAD_PLANNER_CALIBRATE_SHEET_H
#define PENTAD_PLANNER_CALIBRATE_SHEET_H

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

enum pt_cell_kind {
    PT_CELL_TEXT,  /* char[limit] */
    PT_CELL_COUNT, /* an int in [0, limit] */
    PT_CELL_FLAG,  /* an int: 0 or 1, also as yes and no, or true and false */
    PT_CELL_REAL,  /* a double, not negative, and multiplied by `limit`: the unit */
};

/* Where a column's cells go in a record. Tables start with a required one, and end with a null
 * name. */
struct pt_column {
    const char *name;
    enum pt_cell_kind kind;
    unsigned offset;
    double limit;
    bool required;
};

enum { PT_SHEET_COLUMNS = 256, PT_SHEET_FORMAT = 1 };

/* The row being read. */
struct pt_sheet {
    const struct pt_column *columns;
    const struct pt_column *meaning[PT_SHEET_COLUMNS]; /* of each cell; NULL for one we pass over */
    char *cells[PT_SHEET_COLUMNS];
    int width, format_cell;
    char separator;
    bool decimal_commas, decimal_points; /* which marks the table's numbers are seen to use */
};

/* Stores the row's cells in `record`. An empty cell, or "n/a", leaves its field as it is. */
int pt_sheet_fill(const struct pt_sheet *sheet, void *record, struct pt_error *error);

struct pt_sheet_reader {
    const struct pt_column *columns;
    int (*visit)(void *context, const struct pt_sheet *sheet, struct pt_error *error);
    void *context;
    int most_rows; /* a longer table is refused before any row is visited */
};

/*
 * Visits each row of the file, and puts its name and line before any error. Other columns are
 * passed over, unless they look misspelt. A column called "format" gives the file's version.
 */
int pt_sheet_read(const char *path, const struct pt_sheet_reader *reader, struct pt_error *error);

/* Likewise for a text that is already here. */
int pt_sheet_parse(const char *name, const char *text, const struct pt_sheet_reader *reader,
                   struct pt_error *error);

#endif
