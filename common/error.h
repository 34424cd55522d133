/*
 * Errors. A function that can fail takes a `struct pt_error *` last, and returns 0, or -1 after
 * filling it in. Only a program's main() prints one or exits.
 */
#ifndef PENTAD_COMMON_ERROR_H
#define PENTAD_COMMON_ERROR_H

#ifdef __cplusplus
extern "C" {
#endif

#define PT_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* The values are the exit statuses of our programs. */
enum pt_status {
    PT_OK = 0,
    PT_FAILED = 1,     /* something broke; a retry may help */
    PT_BAD_INPUT = 2,  /* wrong usage or input; a retry cannot help */
    PT_RESUMABLE = 75, /* stopped on request, with everything saved */
};

struct pt_error {
    enum pt_status status;
    char message[1024]; /* "cause, with the values; fix", with no program name or newline */
};

/* The message is made plain (see text.h), so a file name cannot drive the terminal. */
void pt_error_set(struct pt_error *error, enum pt_status status, const char *format, ...)
    PT_PRINTF(3, 4);

/* Puts "context: " before the message that is already there. */
void pt_error_prefix(struct pt_error *error, const char *format, ...) PT_PRINTF(2, 3);

/* These yield -1, for `return pt_refuse(error, ...)`. As macros, they let analysers see that. */
#define pt_fail(error, ...) (pt_error_set((error), PT_FAILED, __VA_ARGS__), -1)
#define pt_refuse(error, ...) (pt_error_set((error), PT_BAD_INPUT, __VA_ARGS__), -1)
#define pt_fail_in(error, ...) (pt_error_prefix((error), __VA_ARGS__), -1)
#define pt_out_of_memory(error) pt_fail((error), "out of host memory; ask for more with --mem")

/* Words something that is no failure as safely as an error, for `void tell(const pt_error *)`. */
#define PT_TELL(tell, ...)                                                                         \
    do {                                                                                           \
        struct pt_error pt_note;                                                                   \
        pt_error_set(&pt_note, PT_OK, __VA_ARGS__);                                                \
        (tell)(&pt_note);                                                                          \
    } while (0)

#ifdef __cplusplus
}
#endif

#endif
