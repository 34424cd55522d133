# What the cuda backend's streams and events let run at the same time, from the simulator's trace.
# Each claim is also put to a mutant that breaks it and still trains.
# shellcheck disable=SC2016,SC2034 # the variables are jq's, or trace.bash's

load ../training
load trace

# The first step connects to the peers, so the claim is about the next two. Each is one stretch: the
# batch's upload, all passes, the optimizer, and the download of the loss, which alone is awaited.
# After the last, the ranks' timings of it are fetched.
@test "the host waits once in a dense step, when all of it is queued" {
    local claim='
        part("optimizer") as $updates | .[$updates[0].id:]
        | (map(select(.type == "host" and .id < $updates[-1].id)) | length) as $waits
        | stretches[1:]
        | (.[2:] | length <= 1 and all(.[][]; .ranges == [])) as $only_timings | .[:2]
        | $waits == 2 and $only_timings and length == 2 and all(
            .[0].operation == "upload" and any(within("forward .*")) and any(within("backward .*"))
            and (.[-2] | within("optimizer")) and .[-1].operation == "download")'
    mutant=pageable
    holds "$claim" 1 dp=1 --batch 2 --steps 3
    holds "$claim" 4 dp=2,tp=2,zero=3,recompute=full --batch 2 --steps 3
    holds "$claim" 4 cp=2,pp=2,schedule=zero-bubble --batch 2 --steps 3
}

@test "each layer's gradients are reduced under the whole backward pass of the next" {
    local claim='
        last_step | part("backward 1") as $pass
        | all(range(4);
            (if . == 3 then "head" else "layer \(. + 1)" end) as $above
            | . as $layer | ($pass | part("layer \($layer)") | running("matmul")) as $work
            | $pass | part($above) | calling("Reduce") | each(hidden_by($work)))'
    for zero in 0 1 2; do
        holds "$claim" 2 "dp=2,zero=$zero" --batch 4
    done
    holds "$claim" 4 dp=4,shard=2 --batch 8
}

@test "ZeRO-1 gathers all later layers' weights under each layer of the next forward pass" {
    holds '
        last_step as $step
        | (part("optimizer") | calling("AllGather") | map(select(.id < $step[0].id))) as $gathers
        | all(range(4);
            . as $layer
            | ($step | part("forward 0") | part("layer \($layer)") | running(".*")) as $work
            | $gathers | map(select(hidden_by($work))) | length >= 4 - $layer)' \
        2 dp=2,zero=1 --batch 2
}

@test "ZeRO-3 gathers the next layer's weights under each layer, forward and backward" {
    holds '
        last_step
        | all(part("forward 0", "backward 0") | part("layer \(range(4))");
            running("matmul") as $work | calling("AllGather") | each(hidden_by($work)))' \
        2 dp=2,zero=3 --batch 2
}

# The forward pass shows which stream is the tensor group's. Backward, nothing precedes the first
# gather, which has two chunks. A reduce-scatter sums the input gradient, so the matmul beside it is a weight gradient.
@test "tensor-parallel collectives run under the weight-gradient matmuls" {
    local claim='
        last_step | (part("forward 0") | calling("AllGather")[0].stream) as $tensor
        | part($pass) | part("layer .*") | map(select(.type == "nccl" and .stream == $tensor))
        | length >= 8 and (.[$first:] | each(.under | running("matmul") | length > 0))'
    holds "[\"backward 0\", 1] as [\$pass, \$first] | $claim" 2 tp=2 --batch 1
    holds "if \$rank < 2 then null else [\"backward weights 0\", 2] as [\$pass, \$first] | $claim end" \
        4 tp=2,pp=2,schedule=zero-bubble --batch 1
}

# Of two chunks, one is in transit while the other has its matmuls.
@test "in forward, chunks of tensor-parallel collectives run under matmuls, which leave them SMs" {
    local claim='
        last_step | part("forward 0") | part("layer .*") | . as $layers | calling("AllGather|Reduce")
        | length == 4 * 8 and ($layers | running("matmul") | each(.name | endswith("some SMs")))
        and (map(select(.under | running("matmul") | length > 0)) | length >= 16)'
    holds "$claim" 2 tp=2 --batch 1
}

# A ring of three passes keys and values on twice. Backward it also passes their gradients on three
# times, and nothing is left to compute during the last.
@test "ring exchanges run under attention, forward and backward" {
    local ring='def ring($pass; $attention; $exchanges; $hidden):
        last_step
        | all(part("\($pass) 0") | part("layer \(range(4))") | calling("Send");
            length == $exchanges
            and (.[:$hidden] | each(.under | running($attention) | length > 0)));'
    holds "$ring ring(\"forward\"; \"attention\"; 2; 2)" 3 cp=3 --batch 1
    holds "$ring ring(\"backward\"; \"attention_backward\"; 5; 4)" 3 cp=3 --batch 1
}

# From the backward pass of micro-batch 3 to the last forward pass, every stage has work in hand.
# In 1F1B each result is needed the moment it is made, and only the last stage is spared the wait.
@test "once the pipeline is full, each transfer runs under a whole layer" {
    local claim='
        last_step | . as $step
        | part("backward (input )?3")[0].id as $full | part("forward .*")[-1].id as $draining
        | calling("Send|Recv") | map(select($full < .id and .id < $draining))
        | length >= 4 and each(
            (.under | running("matmul")[0].ranges) as [$pass, $layer]
            | hidden_by($step | part($pass // "") | part($layer // "") | running(".*")))'
    holds "$claim" 2 pp=2,vpp=2 --batch 8
    holds "$claim" 4 pp=4,schedule=zero-bubble --batch 10
    holds "if \$rank == 1 then $claim else null end" 2 pp=2,schedule=1f1b --batch 8
}
