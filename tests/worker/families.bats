# What sets each family apart, split among ranks, against transformers: see tests/fixtures.

load training

@test "mistral under tp=2,cp=2" {
    like_transformers mistral mistral 4 tp=2,cp=2
}

@test "qwen2 under tp=4: two ranks hold each key and value bias" {
    like_transformers qwen2 qwen2 4 tp=4
}

@test "qwen3 under tp=4: every rank adds to the gradients of the heads' norms" {
    like_transformers qwen3 qwen3 4 tp=4
}

@test "qwen3-moe from stacked experts under tp=2,ep=4" {
    like_transformers qwen3-moe-fused qwen3-moe 4 tp=2,ep=4
}

@test "qwen3-moe with gates that do not sum to 1 under tp=2,pp=2,ep=2" {
    like_transformers qwen3-moe-raw qwen3-moe-raw 4 tp=2,pp=2,ep=2
}

@test "olmo2 under tp=4, recomputed: the keys' norm counts a head once though two ranks hold it" {
    like_transformers olmo2 olmo2 4 tp=4,recompute=full
}

@test "granite under tp=2,cp=2,pp=2" {
    like_transformers granite granite 8 tp=2,cp=2,pp=2
}

@test "granite with deferred weight gradients" {
    like_transformers granite granite 4 tp=2,pp=2,schedule=zero-bubble
}

# every_way [EP]: the test's name is the fixture.
every_way() {
    local name=$BATS_TEST_DESCRIPTION ep=${1-1} layout
    for layout in "8 tp=2,cp=2,pp=2,ep=$ep" '2 dp=2,zero=3,recompute=full' \
        '4 tp=2,pp=2,schedule=zero-bubble,recompute=selective'; do
        like_transformers "$name" "$name" "${layout% *}" "${layout#* },stack=pentad"
        rm run.*
    done
}

@test "olmo2" { every_way; }
@test "qwen3-moe-dense" { every_way 4; }
@test "deepseek-v3" { every_way 4; }
@test "deepseek-v3-plain" { every_way 4; }
@test "glm4-moe" { every_way 4; }
@test "gpt-oss" { every_way 4; }
@test "gemma3" { every_way; }
@test "phi3" { every_way; }
@test "olmo3" { every_way; }
@test "smollm3" { every_way; }
