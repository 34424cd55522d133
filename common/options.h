/* Command lines. One table of options gives the parser, --help and the shell's completions. */
#ifndef PENTAD_COMMON_OPTIONS_H
#define PENTAD_COMMON_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

enum pt_option_type {
    PT_OPTION_FLAG,   /* bool */
    PT_OPTION_TEXT,   /* const char *, which points into argv */
    PT_OPTION_INT,    /* from `low` to `high` */
    PT_OPTION_INT64,  /* likewise */
    PT_OPTION_REAL,   /* double, from `least` to `most` */
    PT_OPTION_CHOICE, /* an enum: the index of a name in choices[low..high], in any letter case */
    PT_OPTION_OTHER,  /* needs `take` */
};

/* In a row: the member of `structure` that gets the value. Its type decides how that is read. */
#define PT_OPTION_AT(structure, member)                                                            \
    .offset = offsetof(structure, member), .size = sizeof(__typeof__(((structure *)0)->member)),   \
    .type = _Generic(((structure *)0)->member, bool: PT_OPTION_FLAG, const char *: PT_OPTION_TEXT, \
                     int: PT_OPTION_INT, int64_t: PT_OPTION_INT64, double: PT_OPTION_REAL,         \
                     unsigned: PT_OPTION_CHOICE, default: PT_OPTION_OTHER)

struct pt_option_value {
    const char *text;
    char *const *more; /* with `several`: the words after it, up to the next option */
    int more_count;
};

struct pt_option {
    const char *name;  /* "--ranks" */
    const char *value; /* "N"; NULL for a flag */
    const char *help;  /* NULL hides the option */
    size_t offset, size;
    enum pt_option_type type;

    /* The rest may be left out. */
    int64_t low, high;
    double least, most;
    const char *const *choices;
    const char *expects; /* completes "--name takes ..."; made from the range, if left out */
    /* Reads the value into the member, whatever its type. */
    int (*take)(const struct pt_option_value *value, void *member, struct pt_error *error);
    const char *implied; /* makes the value optional: this one stands in for it */
    const char *heading; /* in --help, it starts a group of options */
    char letter;         /* 'n' for -n */
    bool several;
    bool resettable; /* the value "default" copies the member from the syntax's `defaults` */
    int tag;         /* for the command's own use */
};

struct pt_syntax {
    const char *usage, *epilogue;    /* around the options in --help; the epilogue may be NULL */
    const struct pt_option *options; /* at most 64 */
    int count;
    bool takes_operands; /* they start after "--", or at the first word that is no option */
    bool strict; /* no name is abbreviated, and no value is empty or a word that starts with "--" */
    const void *defaults;
};

struct pt_parsed {
    uint64_t given; /* bit i is for options[i] */
    char **operands;
    int operand_count;
};

/*
 * Reads argv[1...] into `values`, as getopt_long() would. `parsed` may be NULL.
 *
 * It answers -h, --help and --complete on stdout. The command then has nothing left to do, so that
 * returns -1 too, but with the status PT_OK and an empty message.
 */
int pt_parse_options(const struct pt_syntax *syntax, int argc, char **argv, void *values,
                     struct pt_parsed *parsed, struct pt_error *error);

/* The option that "--name" or "--name=value" names, or NULL after an error. */
const struct pt_option *pt_option_find(const struct pt_syntax *syntax, const char *word,
                                       struct pt_error *error);

/* As if the command line had the option with this value, whose text is NULL if there is none. */
int pt_option_set(const struct pt_syntax *syntax, const struct pt_option *option,
                  const struct pt_option_value *value, void *values, struct pt_error *error);

#endif
