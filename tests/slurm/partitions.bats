#!/usr/bin/env bats
# Partitions with a Topology= of their own. Slurm has those from 25.05. With an older one, scontrol is
# made to answer as 26.05's did.
# shellcheck disable=SC2016,SC2154 # shells in the sandbox expand these; bats sets output

load helpers

# wrap PROGRAM SCRIPT: runs that first, with the program's arguments.
wrap() {
    printf '#!/bin/bash\n%s\nexec %q "$@"\n' "$2" \
        "$(PATH=$PATH:$(dirname "$(command -v srun)")/../sbin:/usr/sbin command -v "$1")" >"bin/$1"
    chmod +x "bin/$1"
}

# The default pairs n1 with n3, as the sandbox's own fabric does.
with_topologies() {
    mkdir bin
    cat >topology.yaml <<'END'
- topology: usual
  cluster_default: true
  tree:
    switches:
      - {switch: spine, children: "leaf[0-1]"}
      - {switch: leaf0, nodes: "n[1,3]"}
      - {switch: leaf1, nodes: "n[2,4]"}
- topology: own
  tree:
    switches:
      - {switch: top, children: "a,b,spare"}
      - {switch: a, nodes: "n[1,4]"}
      - {switch: b, nodes: "n[2-3]"}
      - {switch: spare}
- topology: none
  flat: true
END
    printf 'SwitchName=%s\n' 'top Level=1 LinkSpeed=0 Nodes=n[1-4] Switches=a,b,spare' \
        'a Level=0 LinkSpeed=0 Nodes=n[1,4]' 'b Level=0 LinkSpeed=0 Nodes=n[2-3]' \
        'spare Level=0 LinkSpeed=0 Nodes=' >shown-own
    touch shown-none chosen calls
    local answers='case $* in
        update*) echo "${*: -1}" >chosen; exit ;;
        *"show partition") printf "PartitionName=%s State=UP\n" second "sandbox $(<chosen)"; exit ;;
        *"show topology"*) exec cat "shown-${*: -1}" ;;
    esac'
    if slurm_since 25.05; then answers=; fi
    wrap slurmctld "cp '$PWD/topology.yaml' \"\${SLURM_CONF%/*}\""
    wrap scontrol "cd '$PWD'; echo \"\$*\" >>calls; [[ ! -e broken ]] || exit 1; $answers"
    PATH=$PWD/bin:$PATH
}

# placed_after SCRIPT [ITEM]: `output` has the nodes in rank order, each with its leaf.
placed_after() {
    in_sandbox <<END
$1
srun -N4 --parallel-layout=tp=2${2:+,$2} --parallel-layout-report=placed.json true
jq -r '.hosts | sort_by(.group_rank) | map(.host + ":" + (.switches[-1] // "")) | join(" ")' placed.json
END
}

in_slurms_order() {
    jq -e '.hosts | all(.group_rank == .slurm_group_rank and .switches == [])' placed.json
}

USE='scontrol update PartitionName=sandbox Topology'

@test "the partition's topology is used, and slurmctld is asked by one task" {
    with_topologies
    placed_after "$USE=own"
    [[ $status == 0 && $output == 'n1:a n4:a n2:b n3:b' ]]
    [[ $(grep -c show calls) == 2 ]]
    if slurm_since 26.05; then jq -e '.hosts | all(.group_rank == .slurm_group_rank)' placed.json; fi
}

@test "a partition that names none has the default" {
    with_topologies
    placed_after ''
    [[ $status == 0 && $output == 'n1:leaf0 n3:leaf0 n2:leaf1 n4:leaf1' ]]
}

@test "fabric= follows the partition too, unless it names a topology" {
    with_topologies
    placed_after "$USE=own; site fabric=\$PWD/topology.yaml"
    [[ $status == 0 && $output == 'n1:a n4:a n2:b n3:b' ]]
    placed_after "$USE=own; site fabric=\$PWD/topology.yaml:usual"
    [[ $status == 0 && $output == 'n1:leaf0 n3:leaf0 n'[24]:leaf1* ]]
}

@test "where the job's topology tells nothing or cannot be learnt, Slurm's order stays" {
    with_topologies
    placed_after "$USE=none"
    in_slurms_order
    [[ $(messages | grep -c "stay in Slurm's order, because the partition's topology, none, is flat") == 1 ]]
    placed_after "$USE=own; touch broken"
    in_slurms_order
    [[ $(messages) == *'because `scontrol show partition` ended with status 1;'* ]]
    [[ $(messages) != *'fabric is unknown'* ]]
}

@test "so it does where a heterogeneous job's partitions differ in their topologies" {
    with_topologies
    in_sandbox <<END
$USE=own; scontrol create PartitionName=second Nodes=ALL
srun -N2 --parallel-layout=dp=4 --parallel-layout-report=placed.json : -p second -N2 true
END
    in_slurms_order
    [[ $status == 0 && $(messages) == *"the job's partitions "*' have different topologies;'* ]]
}

@test "with one topology, slurmctld is not asked" {
    with_topologies
    sed -i '/topology: own/,$d' topology.yaml
    placed_after ''
    [[ $status == 0 && $output == 'n1:leaf0 n3:leaf0 n2:leaf1 n4:leaf1' && ! -s calls ]]
}
