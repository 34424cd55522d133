# No layout changes the mathematics: each is compared with one rank, in fp32, over three steps.

load ../training

setup_file() {
    train_references llama llama-tied gpt2 mixtral
}

@test "llama dp=2" { like_one_rank 2; }
@test "llama dp=3,zero=0" { like_one_rank 3; }
@test "llama tp=2,mbs=4" { like_one_rank 2; }
@test "llama tp=4" { like_one_rank 4; }
@test "llama tp=6,mbs=2" { like_one_rank 6; }
@test "llama tp=12" { like_one_rank 12; }
@test "llama pp=2" { like_one_rank 2; }
@test "llama pp=3,mbs=6" { like_one_rank 3; }
@test "llama pp=5" { like_one_rank 5; }
@test "llama cp=2" { like_one_rank 2; }
@test "llama cp=5,mbs=3" { like_one_rank 5; }
@test "llama tp=4,cp=2,dp=2,mbs=2" { like_one_rank 16; }
@test "llama tp=2,pp=2,dp=2,order=pp-dp-cp-tp" { like_one_rank 8; }

# in_four_chunks RECOMPUTE OPTION...: so many tokens that MLPs also lend attention a weight gradient.
in_four_chunks() {
    local options=(--seq 64 --batch 64 --mbs 64 --steps 2 "${@:2}")
    cat "$TEXT" "$TEXT" >text.txt
    TEXT=text.txt train one 1 "" "${options[@]}"
    TEXT=text.txt train run 2 "tp=2,recompute=$1" "${options[@]}"
    same_mathematics run one
}

@test "four tensor chunks, with dropout" { in_four_chunks none --model "$MODELS/gpt2.json" --dropout 0.1; }
@test "four tensor chunks, with post-norms" { in_four_chunks full --model "$FIXTURES/olmo2"; }
@test "four tensor chunks, with latent attention" {
    jq '.first_k_dense_replace = .num_hidden_layers' "$FIXTURES/deepseek-v3/config.json" >dense.json
    in_four_chunks selective --model dense.json
}

@test "llama-tied tp=3" { like_one_rank 3; }
@test "llama-tied tp=6,pp=2" { like_one_rank 12; }
@test "llama-tied pp=4,mbs=12" { like_one_rank 4; }
@test "llama-tied pp=3,dp=3" { like_one_rank 9; }
@test "llama-tied tp=3,cp=3,mbs=3" { like_one_rank 9; }
@test "llama-tied pp=2,cp=2,zero=0" { like_one_rank 4; }

@test "gpt2 tp=2,pp=2" { like_one_rank 4; }
@test "gpt2 tp=3,cp=2,mbs=2" { like_one_rank 6; }
@test "gpt2 cp=3" { like_one_rank 3; }
@test "gpt2 tp=3,pp=3,mbs=2" { like_one_rank 9; }
@test "gpt2 dp=4,tp=2,mbs=3" { like_one_rank 8; }

@test "mixtral dp=2" { like_one_rank 2; }
@test "mixtral dp=2,ep=2" { like_one_rank 2; }
@test "mixtral tp=3,ep=3,mbs=2" { like_one_rank 3; }
@test "mixtral cp=3,ep=3" { like_one_rank 3; }
@test "mixtral tp=2,cp=2,mbs=3" { like_one_rank 4; }
@test "mixtral tp=2,cp=2,dp=3,ep=12" { like_one_rank 12; }
@test "mixtral pp=3,dp=3,ep=3,mbs=2" { like_one_rank 9; }
@test "mixtral tp=2,dp=3,ep=3,zero=0" { like_one_rank 6; }
@test "mixtral dp=2,tp=2,pp=2,cp=2,ep=4" { like_one_rank 16; }
@test "mixtral dp=2,tp=2,pp=2,cp=2,ep=2,mbs=3,order=cp-pp-dp-tp" { like_one_rank 16; }
@test "mixtral dp=2,tp=3,pp=2,cp=2,ep=6,mbs=2" { like_one_rank 24; }

@test "every token goes to the same two experts, in several rounds, and the rest get none" {
    mkdir model
    cp "$FIXTURES/mixtral/config.json" model
    tensors clear "$FIXTURES/mixtral" model/model.safetensors .gate.weight
    local options=(--model model --seq 24 --batch 8 --mbs 2 --steps 1 --aux-loss 0.5)
    train one 1 "" "${options[@]}"
    tensors zeros one.safetensors >idle
    run ! grep -E 'experts\.[01]\.' idle
    (($(wc -l <idle) == 3 * $(jq '(.num_local_experts - 2) * .num_hidden_layers' model/config.json)))

    train spread 8 tp=2,cp=2,dp=2,ep=4 "${options[@]}"
    same_mathematics spread one
    train paired 4 pp=2,dp=2,ep=2 "${options[@]}"
    same_mathematics paired one
    train deferred 4 pp=2,dp=2,ep=2,schedule=zero-bubble,recompute=selective "${options[@]}"
    same_mathematics deferred one
    train replayed 4 dp=4,ep=2,zero=3,recompute=full "${options[@]}"
    same_mathematics replayed one
}

@test "a layout repeats itself bit for bit" {
    for name in first second; do
        train "$name" 4 tp=2,cp=2,ep=4 --model "$MODELS/mixtral.json" "${THREE_STEPS[@]}"
    done
    cmp first.safetensors second.safetensors
    same_metrics first.jsonl second.jsonl 0
}

@test "each of many ranks imports its own part of transposed, fused weights" {
    like_transformers gpt2 gpt2 8 tp=2,pp=2,dp=2
}

@test "each of many ranks imports its own part of sharded weights" {
    like_transformers llama llama 6 tp=2,cp=3
}
