/* The values in a sheet's cells. Private to the reader of sheets. */
#ifndef PENTAD_PLANNER_CALIBRATE_CELLS_H
#define PENTAD_PLANNER_CALIBRATE_CELLS_H

#include "planner/calibrate/sheet.h"

#define PT_DIGITS "0123456789"

/* The length of the blank at `text`, a no-break space included; 0 if there is none. */
int pt_blank_length(const char *text);

/* Also if it says "n/a" or the like. */
bool pt_cell_is_empty(const char *cell);

/* "2,048" is 2048 if it must be `whole`; otherwise only where commas are not decimal marks. */
bool pt_cell_number(const struct pt_sheet *sheet, const char *cell, bool whole, double *value);

#endif
