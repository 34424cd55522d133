/*
 * `pentad meet`: the rendezvous that the plugin would open in srun, for sites without it.
 *
 * Nothing that Slurm gives a step is secret, and its tasks share no channel but srun's environment.
 * So the secret has to be made before srun starts. This process becomes srun, which keeps signals
 * and the exit status as they are, and leaves the server to a child that lives as long as it does.
 */
#include "launcher/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/options.h"
#include "common/rendezvous/server.h"
#include "common/subprocess.h"
#include "launcher/commands.h"
#include "launcher/process.h"

/* From the child. */
struct server_answer {
    struct pt_error error;
    char invitation[128];
};

static void end_step(void)
{
    kill(getppid(), SIGTERM);
}

static _Noreturn void serve_rendezvous(const struct pt_rendezvous_options *options, int fd)
{
    struct server_answer answer = {.error.status = PT_OK};
    struct pt_server *server;
    setpgid(0, 0); /* srun outlives one Ctrl-C, so we must too */
    if (!pt_rendezvous_open(options, &server, &answer.error)) {
        answer.error.status = PT_OK; /* a port that was taken has left its trace */
        snprintf(answer.invitation, sizeof answer.invitation, "%s", getenv(PT_RENDEZVOUS_VARIABLE));
    }
    if (write(fd, &answer, sizeof answer) != sizeof answer)
        _exit(PT_FAILED);
    for (;;)
        pause();
}

static int start_rendezvous(const struct pt_rendezvous_options *options, struct pt_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return pt_fail(error, "cannot make a pipe: %s; check `ulimit -n`", strerror(errno));
    pid_t child = pt_fork(SIGKILL);
    if (child == 0)
        serve_rendezvous(options, ends[1]);
    close(ends[1]);

    struct server_answer answer; /* shorter than PIPE_BUF, so it comes whole */
    bool answered = child > 0 && read(ends[0], &answer, sizeof answer) == sizeof answer;
    close(ends[0]);
    if (!answered)
        return pt_fail(error, "cannot start a process for the rendezvous; check `ulimit -u`");
    if (answer.error.status != PT_OK) {
        *error = answer.error;
        return -1;
    }
    return setenv(PT_RENDEZVOUS_VARIABLE, answer.invitation, 1) ? pt_out_of_memory(error) : 0;
}

int pt_rendezvous_open_local(struct pt_error *error)
{
    struct pt_rendezvous_options rendezvous = {
        .address = PT_LOCAL_RENDEZVOUS_ADDRESS, .end_step = end_step, .kind = PT_INVITATION_LOCAL};
    return start_rendezvous(&rendezvous, error);
}

static int take_ports(const struct pt_option_value *value, void *ports, struct pt_error *error)
{
    return pt_ports_parse(value->text, ports, error);
}

#define AT(member) PT_OPTION_AT(struct pt_rendezvous_options, member)

int pt_command_meet(int argc, char **argv, struct pt_error *error)
{
    static const struct pt_option options[] = {
        {"--address", "ADDRESS", "listen there alone, and not on all of this host's addresses",
         AT(address)},
        {"--ports", "A-B", "take the port from these, such as slurm.conf's SrunPortRange",
         AT(ports), .take = take_ports},
    };
    static const struct pt_syntax syntax = {
        "Usage: pentad meet [OPTION]... -- srun [ARG]... pentad run [ARG]...\n"
        "Opens a port where the tasks of one step can meet without the plugin or PMIx.\n",
        NULL, options, PT_COUNT(options), .takes_operands = true};
    struct pt_rendezvous_options rendezvous = {.end_step = end_step, .kind = PT_INVITATION_BINDING};
    struct pt_parsed parsed;
    if (pt_parse_options(&syntax, argc, argv, &rendezvous, &parsed, error))
        return -1;
    if (!parsed.operand_count)
        return pt_refuse(error, "meet needs an srun command; add it after --");
    if (pt_check_command(parsed.operands[0], error) || start_rendezvous(&rendezvous, error))
        return -1;
    return pt_exec(parsed.operands, error);
}
