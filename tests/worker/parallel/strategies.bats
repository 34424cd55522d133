# Nor do schedules, ZeRO stages and recomputation change the mathematics.

load ../training

setup_file() {
    train_references llama llama-tied gpt2 mixtral qwen2 qwen3-moe
}

@test "llama pp=2,vpp=2" { like_one_rank 2; }
@test "llama pp=2,schedule=interleaved,mbs=4,dp=3,zero=2" { like_one_rank 6; }
@test "llama pp=4,schedule=zero-bubble" { like_one_rank 4; }
@test "llama pp=2,tp=4,schedule=zero-bubble,recompute=selective" { like_one_rank 8; }
@test "llama dp=2,zero=2" { like_one_rank 2; }
@test "llama dp=3,zero=3,mbs=2" { like_one_rank 3; }
@test "llama tp=4,cp=2,zero=3,recompute=full,mbs=6" { like_one_rank 8; }
@test "llama tp=2,zero=3,recompute=selective,mbs=4" { like_one_rank 2; }
@test "llama recompute=full" { like_one_rank 1; }

@test "llama-tied dp=2,zero=3" { like_one_rank 2; }
@test "llama-tied pp=2,vpp=2,cp=2,zero=3,mbs=4" { like_one_rank 4; }
@test "llama-tied pp=3,dp=2,schedule=zero-bubble,zero=0" { like_one_rank 6; }

@test "gpt2 pp=3,tp=2,schedule=zero-bubble,mbs=2" { like_one_rank 6; }
@test "gpt2 tp=2,dp=2,zero=3,recompute=full,mbs=3" { like_one_rank 4; }
@test "gpt2 pp=2,dp=2,zero=2,recompute=selective,mbs=2" { like_one_rank 4; }

@test "mixtral dp=2,ep=2,zero=3,recompute=full,mbs=2" { like_one_rank 2; }
@test "mixtral tp=2,dp=2,ep=2,zero=2,recompute=selective,mbs=3" { like_one_rank 4; }
@test "mixtral pp=2,tp=2,ep=2,schedule=zero-bubble,recompute=selective,mbs=2" { like_one_rank 4; }

@test "qwen2 tp=2,pp=2,schedule=zero-bubble,mbs=3" { like_one_rank 4; }
@test "qwen3-moe tp=6,ep=3,recompute=full,mbs=4" { like_one_rank 6; }
@test "qwen3-moe dp=2,tp=2,pp=2,cp=2,ep=4,zero=3,vpp=2,mbs=2" { like_one_rank 16; }

@test "what the worker cannot combine is refused by name" {
    local worker=(pentad-train --data "$TEXT" --model "$MODELS/llama.json" --seq 24 --steps 1)
    refused 2 'zero-bubble.*zero=2|zero=2.*zero-bubble' \
        pentad run -n 2 --layout pp=2,schedule=zero-bubble,zero=2 -- "${worker[@]}"
    refused 2 'zero-bubble.*recompute=full|recompute=full.*zero-bubble' \
        pentad run -n 2 --layout pp=2,schedule=zero-bubble -- "${worker[@]}" --recompute full
    refused 2 'recompute full conflicts with recompute=none' \
        pentad run -n 1 --layout recompute=none -- "${worker[@]}" --recompute full
    refused 2 'vpp=9 chunks need at least 18 layers' \
        pentad run -n 2 --layout pp=2,vpp=9 -- "${worker[@]}"
}
