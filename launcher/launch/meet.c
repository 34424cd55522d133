/*
 * Nothing that Slurm gives a step is secret, and its tasks share no channel but srun's environment.
 * So the secret has to be made before srun starts. This process becomes srun, which keeps signals
 * and the exit status as they are, and leaves the server to a child that lives as long as it does.
 */
#include "launcher/launch/meet.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/rendezvous/rendezvous.h"
#include "launcher/options.h"
#include "launcher/process.h"

static const char usage[] =
    "Usage: pentad meet [OPTION]... -- srun [ARG]... pentad run [ARG]...\n"
    "Opens a port where the tasks of one step can meet without the plugin or PMIx.\n\n"
    "  --address ADDRESS  listen there alone, and not on all of this host's addresses\n"
    "  --ports A-B        take the port from these, such as slurm.conf's SrunPortRange\n";

/* From the child. */
struct answer {
    struct pt_error error;
    char invitation[128];
};

static void end_step(void)
{
    kill(getppid(), SIGTERM);
}

static _Noreturn void keep_meeting(const struct pt_rendezvous_options *options, pid_t parent,
                                   int fd)
{
    struct answer answer = {.error.status = PT_OK};
    struct pt_server *server;
    setpgid(0, 0); /* srun outlives one Ctrl-C, so we must too */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(PT_FAILED);
    if (!pt_rendezvous_open(options, &server, &answer.error)) {
        answer.error.status = PT_OK; /* a port that was taken has left its trace */
        snprintf(answer.invitation, sizeof answer.invitation, "%s", getenv(PT_RENDEZVOUS_VARIABLE));
    }
    if (write(fd, &answer, sizeof answer) != sizeof answer)
        _exit(PT_FAILED);
    for (;;)
        pause();
}

static int start_meeting(const struct pt_rendezvous_options *options, struct pt_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return pt_fail(error, "cannot make a pipe: %s; check `ulimit -n`", strerror(errno));
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        keep_meeting(options, parent, ends[1]);
    close(ends[1]);

    struct answer answer; /* shorter than PIPE_BUF, so it comes whole */
    bool answered = child > 0 && read(ends[0], &answer, sizeof answer) == sizeof answer;
    close(ends[0]);
    if (!answered)
        return pt_fail(error, "cannot start a process for the meeting point; check `ulimit -u`");
    if (answer.error.status != PT_OK) {
        *error = answer.error;
        return -1;
    }
    return setenv(PT_RENDEZVOUS_VARIABLE, answer.invitation, 1) ? pt_out_of_memory(error) : 0;
}

int pt_meet_locally(struct pt_error *error)
{
    struct pt_rendezvous_options meeting = {
        .address = PT_LOCAL_RENDEZVOUS_ADDRESS, .end_step = end_step, .kind = PT_INVITATION_LOCAL};
    return start_meeting(&meeting, error);
}

int pt_command_meet(int argc, char **argv, struct pt_error *error)
{
    static const struct option options[] = {
        {"address", required_argument, NULL, 'a'},
        {"ports", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct pt_rendezvous_options meeting = {.end_step = end_step, .kind = PT_INVITATION_BINDING};
    int code;
    while ((code = pt_next_option(argc, argv, "h", options, error)) > 0) {
        if (code == 'h')
            return fputs(usage, stdout) < 0;
        if (code == 'a')
            meeting.address = optarg;
        else if (pt_ports_parse(optarg, &meeting.ports, error))
            return -1;
    }
    if (code < 0)
        return -1;
    if (!argv[optind])
        return pt_refuse(error, "meet needs an srun command; add it after --");
    if (pt_check_command(argv[optind], error) || start_meeting(&meeting, error))
        return -1;
    return pt_exec(argv + optind, error);
}
