#include "launcher/topo/topo.h"

#include <getopt.h>
#include <stdio.h>

#include "launcher/options.h"
#include "launcher/topo/node.h"

static int print_usage(void)
{
    char presets[256];
    printf("Usage: pentad topo [--node WHAT] [--json]\n"
           "Shows one node's GPUs, their link domains, and the NICs and CPUs nearest to each.\n"
           "\n"
           "  --node WHAT  a preset, or a capture: hwloc XML, NCCL topology XML or the output of\n"
           "               `nvidia-smi topo -m` (default: this machine)\n"
           "  --json       write JSON\n"
           "\n"
           "Presets: %s\n",
           pt_node_presets(presets, sizeof presets));
    return 0;
}

int pt_command_topo(int argc, char **argv, struct pt_error *error)
{
    static const struct option options[] = {
        {"node", required_argument, NULL, 'N'},
        {"json", no_argument, NULL, 'J'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *what = NULL;
    bool json = false;
    for (int option; (option = pt_next_option(argc, argv, "h", options, error));) {
        if (option < 0)
            return -1;
        if (option == 'h')
            return print_usage();
        if (option == 'N')
            what = optarg;
        json |= option == 'J';
    }
    if (optind < argc)
        return pt_refuse(error, "topo takes no argument '%s'; write --node %s", argv[optind],
                         argv[optind]);

    struct pt_node node;
    if (pt_node_read(what, &node, error))
        return -1;
    int status = (json ? pt_report_node_json : pt_report_node_text)(stdout, &node, error);
    pt_node_free(&node);
    return status;
}
