#!/usr/bin/env bats
# Fabric files and the HTML report, under Slurm.
# shellcheck disable=SC2154 # bats sets output

load helpers

FABRICS=$PENTAD_SRCDIR/tests/topology/fabric

# leaves_are LINE...: each is a node and its leaf, as the report ./placed.json has them.
leaves_are() {
    output=$(jq -r '.hosts[] | .host + " " + .switches[-1]' placed.json)
    printed "$@"
}

@test "Slurm gets the tree of a topology.yaml, and the report can be a page" {
    in_sandbox --nodes 2:pretend --fabric "$FABRICS/topology.yaml" <<'END'
srun -N2 --parallel-layout=dp=2 --parallel-layout-report=map.HTML printenv SLURM_TOPOLOGY_ADDR
END
    printed top.leaf0.n1 top.leaf1.n2
    [[ $(head -1 map.HTML) == '<!DOCTYPE html>' ]]
    grep -F '"switches": ["top", "leaf1"]' map.HTML
}

@test "the plugin gets a named topology of blocks" {
    in_sandbox --nodes 3:pretend --fabric "$FABRICS/topology.yaml:racks" \
        <<<'srun -N3 --parallel-layout=dp=3 --parallel-layout-report=placed.json true'
    leaves_are 'n1 c' 'n2 a' 'n3 b'
}

@test "the plugin gets a tree whose names a topology.conf would cut short" {
    echo "- {topology: t, tree: {switches: [{switch: 'leaf#1', nodes: 'n[1-2]'}]}}" >numbered
    in_sandbox --nodes 2:pretend --fabric numbered \
        <<<'srun -N2 --parallel-layout=dp=2 --parallel-layout-report=placed.json true'
    leaves_are 'n1 leaf#1' 'n2 leaf#1'
}

@test "the plugin gets ibnetdiscover's output" {
    in_sandbox --nodes 3:pretend --fabric "$FABRICS/rails.ibnetdiscover" \
        <<<'srun -N3 --parallel-layout=dp=3 --parallel-layout-report=placed.json true'
    leaves_are 'n1 rail0-a,rail1-a' 'n2 rail0-b,rail1-b' 'n3 rail0-a,rail1-a'
}
