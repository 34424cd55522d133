# Uneven layers and shares of the batch leave the mathematics as it is.

load ../training

setup_file() {
    train_references llama llama-tied mixtral
}

@test "llama pp=2,split=1:4" { like_one_rank 2; }
@test "llama pp=2,vpp=2,split=3:2,mbs=2" { like_one_rank 2; }
@test "llama dp=2,shares=3:1" { like_one_rank 2; }
@test "llama dp=5,shares=3x2:2x3,zero=0" { like_one_rank 5; }
@test "llama-tied pp=3,dp=2,split=1:3:1,shares=2:5,schedule=zero-bubble" { like_one_rank 6; }
@test "llama-tied pp=2,dp=2,split=auto,shares=auto" { like_one_rank 4; }
@test "mixtral dp=4,ep=2,shares=2:2:1:1,mbs=2" { like_one_rank 4; }

# refused_layout PATTERN RANKS LAYOUT MODEL
refused_layout() {
    refused 2 "$1" pentad run -n "$2" --layout "$3" -- \
        pentad-train --data "$TEXT" --model "$MODELS/$4.json" "${THREE_STEPS[@]}"
}

@test "what would deadlock or cannot be divided is refused, with what would work" {
    refused_layout 'one expert group.*use ep=1' 2 dp=2,ep=2,shares=2:1 mixtral
    refused_layout 'zero=3.*deadlock; use zero=1' 2 dp=2,zero=3,shares=2:1 llama
    refused_layout 'has 3 entries.*use dp=3' 2 shares=3:2:1 llama
    refused_layout 'has 6 layers in all, and the model has 5' 2 pp=2,split=2:4 llama
    refused_layout 'shares=20:1.*--batch 21' 2 shares=20:1 llama
    refused_layout 'multiple of 10' 4 ep=2,shares=3:3:2:2 mixtral
}
