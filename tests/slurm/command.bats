#!/usr/bin/env bats
# The pentad command's own usage.

load helpers

@test "--help lists the commands, and each has help of its own" {
    run --separate-stderr -0 pentad --help
    for command in topo plan run sandbox; do
        [[ $(pentad --help) == *"  $command "* ]]
        [[ $(pentad "$command" --help) == "Usage: pentad $command"* ]]
    done
}

@test "without a command, the usage goes to stderr" {
    run --separate-stderr -2 pentad
    [[ -z $output ]]
}

@test "a misspelt command or option gets the right one suggested" {
    run --separate-stderr pentad sandbx
    refused "did you mean 'sandbox'"
    run --separate-stderr pentad run --layuot tp=2 -- true
    refused "did you mean --layout"
    run --separate-stderr pentad sandbox --nodes
    refused "--nodes needs a value"
}

@test "output that cannot be written is a failure" {
    run -1 sh -c 'pentad --help >/dev/full'
}

@test "run refuses what is missing" {
    run --separate-stderr pentad run -- true
    refused "needs a layout"
    run --separate-stderr pentad run --layout dp=1
    refused "needs a command"
    run --separate-stderr pentad run --layout dp=1 -- no-such-program
    refused "no program 'no-such-program'"
    run --separate-stderr pentad run --layout tp=2 -- true
    refused "add -n"
}

@test "run on its own is one rank" {
    run --separate-stderr pentad run --layout dp=1 -- printenv RANK WORLD_SIZE MASTER_ADDR
    succeeded_quietly
    [[ $output == $'0\n1\n127.0.0.1' ]]
}

@test "run with the layout off changes nothing" {
    run -1 pentad run --layout off -- printenv RANK
    [[ -z $output ]]
}

@test "the sandbox refuses bad input before it starts anything" {
    run --separate-stderr pentad sandbox
    refused "needs a command"
    run --separate-stderr pentad sandbox -- no-such-program
    refused "no program 'no-such-program'"
    run --separate-stderr pentad sandbox --nodes 4 -- true
    refused "WHO:WHAT"
    run --separate-stderr pentad sandbox --nodes 2:dgx-h1000 -- true
    refused "dgx-h100"
    run --separate-stderr pentad sandbox --nodes 1000:dgx-h100 -- true
    refused "at most 256 nodes"
    run --separate-stderr pentad sandbox --nodes '../up:dgx-h100' -- true
    refused "../up"
    run --separate-stderr pentad sandbox --fabric missing.conf -- true
    refused "missing.conf"
    echo 'SwitchName=leaf Nodes=a1' >short.conf
    run --separate-stderr pentad sandbox --nodes 'a[1-2]:dgx-h100' --fabric short.conf -- true
    refused "a2 on no switch"
}
