/* The `pentad` command. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "launcher/commands.h"

static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv, struct pt_error *error);
} commands[] = {
    {"topo", "show one node's GPUs, link domains, NICs and cores", pt_command_topo},
    {"plan", "choose or place a layout, and predict its cost; needs no Slurm or GPU",
     pt_command_plan},
    {"run", "place this task under srun or mpirun, or start ranks here", pt_command_run},
    {"meet", "let an srun without the plugin or PMIx use `pentad run`", pt_command_meet},
    {"hostfile", "in a job: order Slurm's tasks, and so MPI's ranks, as the layout does",
     pt_command_hostfile},
    {"supervise", "in a job: run a step again after a failure, on spare nodes",
     pt_command_supervise},
    {"doctor", "check this node, or under srun a whole allocation", pt_command_doctor},
    {"report", "sum up a training run from its metrics, or draw it", pt_command_report},
    {"sandbox", "run a command against a private Slurm cluster", pt_command_sandbox},
};

static void print_usage(FILE *out)
{
    fputs("Usage: pentad COMMAND [OPTION]...\n"
          "Fits the parallel dimensions of a training job to NVLink and the switch fabric.\n\n",
          out);
    for (int i = 0; i < PT_COUNT(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`pentad COMMAND --help` lists its options, and `pentad --version` the release.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage or input.\n",
          out);
}

static int dispatch(int argc, char **argv, struct pt_error *error)
{
    const char *word = argv[0], *names[PT_COUNT(commands)];
    if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")) {
        print_usage(stdout);
        return PT_OK;
    }
    if (!strcmp(word, "--complete")) {
        for (int i = 0; i < PT_COUNT(commands); i++)
            puts(commands[i].name);
        puts("--help\n--version");
        return PT_OK;
    }
    if (!strcmp(word, "--version")) {
        puts(PACKAGE_STRING);
        return PT_OK;
    }
    for (int i = 0; i < PT_COUNT(commands); i++) {
        if (!strcmp(word, commands[i].name))
            return commands[i].run(argc, argv, error);
        names[i] = commands[i].name;
    }
    const char *nearest = pt_nearest_name(word, names, PT_COUNT(names));
    if (nearest)
        return pt_refuse(error, "unknown command '%s'; did you mean '%s'?", word, nearest);
    return pt_refuse(error, "unknown command '%s'; `pentad --help` lists the commands", word);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return PT_BAD_INPUT;
    }
    struct pt_error error = {.status = PT_FAILED};
    int status = dispatch(argc - 1, argv + 1, &error);
    if (status < 0 && error.status == PT_OK)
        status = PT_OK;
    if (status == PT_OK && (fflush(stdout) || ferror(stdout)))
        status = pt_fail(&error, "cannot write to standard output: %s", strerror(errno));
    if (status >= 0)
        return status;
    if (error.message[0])
        fprintf(stderr, "pentad: %s\n", error.message);
    return (int)error.status;
}
