#include "planner/calibrate/cells.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum { NUMBER_SIZE = 64 };

/* Within these, no product or quotient in the cost model leaves a double's range. */
#define LEAST_REAL 1e-9
#define MOST_REAL 1e12

int pt_blank_length(const char *text)
{
    if (*text == ' ' || *text == '\t' || *text == '\r' || *text == '\n')
        return 1;
    return !strncmp(text, "\u00a0", 2) ? 2 : !strncmp(text, "\u202f", 3) ? 3 : 0;
}

/* Whether `mark` cuts the digits of `text` into thousands, as in 1,234,567. */
static bool groups_thousands(const char *text, char mark)
{
    size_t lead = strspn(text, PT_DIGITS);
    if (lead < 1 || lead > 3 || *text == '0' || text[lead] != mark)
        return false;
    for (text += lead; *text == mark; text += 4)
        if (strspn(text + 1, PT_DIGITS) != 3)
            return false;
    return true;
}

bool pt_cell_number(const struct pt_sheet *sheet, const char *cell, bool whole, double *value)
{
    bool both = strchr(cell, ',') && strchr(cell, '.');
    char thousands = '\0', text[NUMBER_SIZE];
    bool commas = sheet->decimal_commas || (sheet->separator == ';' && !sheet->decimal_points);
    if (groups_thousands(cell, ',') && (both || whole || !commas))
        thousands = ',';
    else if (groups_thousands(cell, '.') &&
             (both || (whole ? commas : sheet->decimal_commas && !sheet->decimal_points)))
        thousands = '.';
    size_t length = 0;
    for (; *cell && length + 1 < sizeof text; cell += pt_max(pt_blank_length(cell), 1))
        if (*cell != thousands && !pt_blank_length(cell))
            text[length++] = (char)(*cell == ',' ? '.' : *cell);
    text[length] = '\0';
    return !*cell && pt_parse_real(text, value) && *value >= 0;
}

static int parse_flag(const char *cell)
{
    static const char *const words[] = {"0", "1", "no", "yes", "false", "true", "0.0", "1.0"};
    for (int i = 0; i < PT_COUNT(words); i++)
        if (!strcasecmp(cell, words[i]))
            return i % 2;
    return -1;
}

static int store(const struct pt_sheet *sheet, const struct pt_column *column, const char *cell,
                 void *field, struct pt_error *error)
{
    double value;
    switch (column->kind) {
    case PT_CELL_TEXT:
        if (snprintf(field, (size_t)column->limit, "%s", cell) >= column->limit)
            return pt_refuse(error, "%s is over %.0f bytes long; shorten it", column->name,
                             column->limit - 1);
        for (char *at = field; *at; at++)
            *at = (char)(iscntrl((unsigned char)*at) ? ' ' : *at);
        return 0;
    case PT_CELL_FLAG:
        if ((*(int *)field = parse_flag(cell)) < 0)
            return pt_refuse(error, "%s is \"%s\"; write 0 or 1", column->name, cell);
        return 0;
    case PT_CELL_COUNT:
        if (!pt_cell_number(sheet, cell, true, &value) || value != floor(value) ||
            value > column->limit)
            return pt_refuse(error, "%s is \"%s\"; write a whole number from 0 to %.0f",
                             column->name, cell, column->limit);
        *(int *)field = (int)value;
        return 0;
    default:
        if (!pt_cell_number(sheet, cell, false, &value))
            return pt_refuse(error, "%s is \"%s\"; write a positive number, without a unit",
                             column->name, cell);
        if (value > MOST_REAL || (value > 0 && value < LEAST_REAL))
            return pt_refuse(error, "%s is \"%s\"; write a number from %g to %g", column->name,
                             cell, LEAST_REAL, MOST_REAL);
        *(double *)field = value * column->limit;
        return 0;
    }
}

bool pt_cell_is_empty(const char *cell)
{
    static const char *const words[] = {"", "-", "n/a", "na", "nan", "#n/a"};
    for (int i = 0; i < PT_COUNT(words); i++)
        if (!strcasecmp(cell, words[i]))
            return true;
    return false;
}

int pt_sheet_fill(const struct pt_sheet *sheet, void *record, struct pt_error *error)
{
    for (int i = 0; i < sheet->width; i++) {
        const struct pt_column *column = sheet->meaning[i];
        if (column && !pt_cell_is_empty(sheet->cells[i]) &&
            store(sheet, column, sheet->cells[i], (char *)record + column->offset, error))
            return -1;
    }
    return 0;
}
