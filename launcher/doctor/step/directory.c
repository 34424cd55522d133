/*
 * Two rounds. In the first all nodes race to make one marker, so each separate directory gets its
 * own winner. In the second they remove it, and time a file that has no name from its first moment.
 */
#include "launcher/doctor/step/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/secret.h"
#include "common/subprocess.h"
#include "launcher/doctor/findings.h"
#include "launcher/doctor/step/compare.h"

#define PREFIX ".pentad-doctor-"
#define WRITING_SECONDS 2.0 /* then it stops, so that slow storage is not taken for hung */

enum {
    BLOCK_BYTES = 8 << 20,
    BLOCK_WORDS = BLOCK_BYTES / sizeof(uint64_t),
    MOST_BLOCKS = 32,
    PAGE_BYTES = 64 << 10, /* O_DIRECT's alignment, on any machine */
    MARKER_POLL_MS = 50,
};

struct directory_probe {
    const char *directory, *node;
    char marker[PATH_MAX];
    uint64_t seed;
};

struct test {
    const struct directory_probe *probe;
    struct pt_file file;
    uint64_t *block;
    int blocks;
    double writing, reading; /* seconds */
};

static void add_fault(const struct directory_probe *probe, const char *what, const char *cause,
                      struct pt_findings *found)
{
    pt_findings_add(found, pt_finding_of("folder", PT_FAULTY,
                                         "check that it is mounted there, that you may write in "
                                         "it, and that it has 256 MiB of room "
                                         "for each node",
                                         "cannot %s %s: %s", what, probe->directory, cause));
}

/* NULL, with errno, on failure. Each attempt opens it anew, which makes NFS ask the server. */
static const char *read_marker(const struct directory_probe *probe,
                               char name[PT_HOST_NAME_SIZE + 1])
{
    for (;; poll(NULL, 0, MARKER_POLL_MS)) {
        int fd = open(probe->marker, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
        if (fd < 0)
            return NULL;
        ssize_t size = read(fd, name, PT_HOST_NAME_SIZE);
        close(fd);
        if (size != 0)
            return size < 0 ? NULL : name;
    }
}

/* The newline keeps a marker from being empty, as it is until its maker has written. */
static void claim(const struct directory_probe *probe, struct pt_findings *found)
{
    char name[PT_HOST_NAME_SIZE + 1] = "";
    int fd = open(probe->marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && (dprintf(fd, "%s\n", probe->node) < 0 || close(fd))) {
        add_fault(probe, "write in", strerror(errno), found);
        unlink(probe->marker);
    } else if (fd < 0 && errno != EEXIST) {
        add_fault(probe, "make a file in", strerror(errno), found);
    } else if (!read_marker(probe, name)) {
        add_fault(probe, "read a new file in", strerror(errno), found);
    } else {
        pt_findings_add_fact(found, PT_DIRECTORY_FACT, "%s", name);
    }
}

static void release(const struct directory_probe *probe, struct pt_findings *found)
{
    if (unlink(probe->marker) && errno != ENOENT)
        add_fault(probe, "remove a file from", strerror(errno), found);
}

/* It differs between nodes and blocks, so storage can neither compress it nor keep one copy. */
static uint64_t word_at(const struct test *test, int block, int word)
{
    return pt_mix64(test->probe->seed + (uint64_t)block * BLOCK_WORDS + (uint64_t)word);
}

static int write_blocks(struct test *test, struct pt_error *error)
{
    for (; test->blocks < MOST_BLOCKS && test->writing < WRITING_SECONDS; test->blocks++) {
        for (int word = 0; word < BLOCK_WORDS; word++)
            test->block[word] = word_at(test, test->blocks, word);
        double began = pt_now();
        if (pt_file_write(&test->file, (int64_t)test->blocks * BLOCK_BYTES, test->block,
                          BLOCK_BYTES, error))
            return -1;
        test->writing += pt_now() - began;
    }
    double began = pt_now();
    int status = pt_file_sync(&test->file, error);
    test->writing += pt_now() - began;
    return status;
}

static int read_blocks(struct test *test, struct pt_error *error)
{
    /* For file systems without O_DIRECT. */
    posix_fadvise(test->file.descriptor, 0, 0, POSIX_FADV_DONTNEED);
    for (int block = 0; block < test->blocks; block++) {
        double began = pt_now();
        if (pt_file_read(&test->file, (int64_t)block * BLOCK_BYTES, test->block, BLOCK_BYTES,
                         error))
            return -1;
        test->reading += pt_now() - began;
        for (int word = 0; word < BLOCK_WORDS; word++)
            if (test->block[word] != word_at(test, block, word))
                return pt_fail(error, "what was read back is not what was written");
    }
    return 0;
}

static void add_rate(const struct test *test, const char *subject, double seconds,
                     struct pt_findings *found)
{
    struct pt_rate rate = {.median = (double)test->blocks * BLOCK_BYTES / seconds};
    snprintf(rate.subject, sizeof rate.subject, "%s", subject);
    pt_findings_add_rate(found, &rate);
}

static void run_test(struct test *test, struct pt_findings *found)
{
    const struct directory_probe *probe = test->probe;
    struct pt_error error;
    fcntl(test->file.descriptor, F_SETFL, O_DIRECT);
    if (write_blocks(test, &error)) {
        add_fault(probe, "fill a file in", error.message, found);
        return;
    }
    bool intact = !read_blocks(test, &error);
    struct pt_finding finding =
        intact
            ? pt_finding_of("folder", PT_SOUND, "", "a file in %s reads back as it was written",
                            probe->directory)
            : pt_finding_of("folder", PT_FAULTY,
                            "keep no checkpoint there until the storage, and these nodes' memory "
                            "and link to it, have been tested",
                            "in %s, %s", probe->directory, error.message);
    pt_findings_add(found, finding);
    if (intact) {
        add_rate(test, "write", test->writing, found);
        add_rate(test, "read", test->reading, found);
    }
}

static void release_and_measure(const struct directory_probe *probe, struct pt_findings *found)
{
    release(probe, found);
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s-XXXXXX", probe->marker);
    /* Its name in messages is the same on all nodes, so that their findings merge. */
    struct test test = {.probe = probe, .file = {"the test file", mkostemp(path, O_CLOEXEC), 0}};
    if (test.file.descriptor < 0) {
        add_fault(probe, "make a file in", strerror(errno), found);
        return;
    }
    if (unlink(path))
        add_fault(probe, "remove a file from", strerror(errno), found);
    test.block = aligned_alloc(PAGE_BYTES, BLOCK_BYTES);
    if (test.block)
        run_test(&test, found);
    found->incomplete |= !test.block;
    free(test.block);
    close(test.file.descriptor);
}

struct visit {
    void (*look)(const struct directory_probe *probe, struct pt_findings *found);
    const struct directory_probe *probe;
};

static int look_and_write(const void *context)
{
    const struct visit *visit = context;
    struct pt_node_report report = {0};
    struct pt_blob blob;
    struct pt_error error;
    visit->look(visit->probe, &report.found);
    if (pt_node_report_encode(&report, PT_LARGEST_RECORD, &blob, &error))
        return (int)error.status;
    fwrite(blob.data, 1, blob.size, stdout);
    free(blob.data);
    return PT_OK;
}

/* In a child, since storage may hang. Puts what it finds into the empty `found`. */
static int look_in_child(const struct pt_doctor_session *session, struct visit visit,
                         struct pt_findings *found, struct pt_error *error)
{
    struct pt_subprocess child = {.function = look_and_write,
                                  .context = &visit,
                                  .stderr_mode = PT_STDERR_TEE,
                                  .timeout = session->timeout};
    struct pt_subprocess_result result;
    struct pt_node_report report = {0};
    int status = pt_subprocess_call(&child, &result, error);
    if (!status && result.exit_status == PT_OK)
        status =
            pt_node_report_decode((struct pt_blob){result.output, result.size}, &report, error);
    else if (!status)
        pt_findings_add(&report.found,
                        pt_finding_of("folder", PT_FAULTY,
                                      "check the mount and its servers, and look for their errors "
                                      "in `dmesg`; if they are only slow, raise --timeout",
                                      "the test of %.400s %s", visit.probe->directory,
                                      result.ending));
    *found = report.found;
    free(result.output);
    return status;
}

static int prepare(struct pt_doctor_session *session, struct directory_probe *probe,
                   struct pt_error *error)
{
    char token[PT_SECRET_SIZE];
    if (pt_secret_make(token, error))
        return -1;
    probe->seed = strtoull(token + PT_SECRET_SIZE / 2, NULL, 16);
    if (pt_session_announce(session, token, sizeof token, error))
        return -1;
    token[sizeof token - 1] = '\0';
    token[strspn(token, "0123456789abcdef")] = '\0';
    return pt_path_format(probe->marker, error, "%s/" PREFIX "%s", probe->directory, token);
}

int pt_survey_directory(struct pt_doctor_session *session, struct pt_error *error)
{
    struct directory_probe probe = {.directory = session->options->directory,
                                    .node = session->node};
    struct pt_findings claimed = {0}, measured = {0};
    struct pt_node_reports claims = {0}, rates = {0};
    struct pt_error also;
    bool leads = pt_session_leads_node(session);
    bool failed =
        prepare(session, &probe, error) ||
        (leads && look_in_child(session, (struct visit){claim, &probe}, &claimed, error)) ||
        pt_session_hand_in(session, leads ? &claimed : NULL, &claims, error);
    /* A node that could not even see the marker has its finding, and would only hang again. */
    bool usable = claimed.fact_count > 0;
    if (failed && usable)
        look_in_child(session, (struct visit){release, &probe}, &measured, &also);
    failed = failed ||
             (usable && look_in_child(session, (struct visit){release_and_measure, &probe},
                                      &measured, error)) ||
             pt_session_hand_in(session, usable ? &measured : NULL, &rates, error);
    if (!failed) {
        pt_compare_sharing(&claims, probe.directory, session->findings);
        pt_compare_directory_rates(&rates, probe.directory, session->findings);
    }
    pt_findings_free(&claimed);
    pt_findings_free(&measured);
    pt_node_reports_free(&claims);
    pt_node_reports_free(&rates);
    return failed ? -1 : 0;
}
