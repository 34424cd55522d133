# Whole models with a document mask or a sliding window, against transformers: see tests/fixtures.

load ../training

# by_document MODEL RANKS LAYOUT OPTION...
by_document() {
    TEXT=$FIXTURES/documents like_transformers "$1" "$1-documents" "${@:2}" --document-mask
}

@test "a window in some layers" {
    like_transformers qwen2-window qwen2-window 1 "" --mbs 2
}

@test "a window in some layers, under tp=2,cp=2,pp=2" {
    like_transformers qwen2-window qwen2-window 8 tp=2,cp=2,pp=2
}

@test "documents, with learned positions, QK norm and a window" {
    for model in gpt2 qwen3 qwen2-window; do
        rm -f run.*
        by_document "$model" 1 "" --mbs 2
    done
}

@test "documents with learned positions, under tp=2,cp=2,pp=2 and zero-bubble" {
    by_document gpt2 8 tp=2,cp=2,pp=2,schedule=zero-bubble --mbs 1
}

@test "documents with QK norm, under dp=2,cp=3 and full recomputation" {
    by_document qwen3 6 dp=2,cp=3,recompute=full --mbs 2
}

@test "documents and a window, under tp=2,cp=2,pp=2 in interleaved chunks" {
    by_document qwen2-window 8 tp=2,cp=2,pp=2,vpp=2
}

@test "documents reach the middle of a pipeline" {
    by_document qwen2-window 3 pp=3,recompute=selective
}

@test "without the option, the same files are one stream" {
    TEXT=$FIXTURES/documents like_transformers qwen3 qwen3 1 ""
    run ! same_mathematics run "$FIXTURES/qwen3-documents/expected"
}

@test "held-out data is masked too" {
    cp "$FIXTURES"/documents.{bin,idx} .
    TEXT=$FIXTURES/documents train run 3 pp=3 --model "$FIXTURES/qwen2-window" --document-mask \
        --seq 24 --batch 4 --steps 1 --lr 0 --no-shuffle \
        --eval-data documents --eval-batches 1
    jq -es '(.[0].eval_loss - .[1].loss | fabs) < 1e-4' run.jsonl \
        "$FIXTURES/qwen2-window-documents/expected.jsonl"
}

@test "data without document bounds is refused" {
    local options=(--model "$FIXTURES/qwen3" --seq 24 --document-mask)
    refused 2 'text.txt is text, which has no document bounds .* pentad-tokenize' \
        pentad run -n 2 --layout dp=2 -- pentad-train "${options[@]}" --data "$TEXT"
    refused 2 'text.txt is text, which has no document bounds' \
        pentad-train "${options[@]}" --data "$FIXTURES/documents" --eval-data "$TEXT"
}

@test "a resumed run says that the mask has changed" {
    local options=(--model "$FIXTURES/qwen3" --seq 24 --data "$FIXTURES/documents" --checkpoint saved)
    pentad-train "${options[@]}" --steps 1 --document-mask
    run -0 pentad-train "${options[@]}" --steps 2
    [[ $output == *records:*--document-mask* && $output != *changed* ]]
    run -0 pentad-train "${options[@]}" --steps 3 --document-mask=default
    [[ $output == *"--document-mask has changed from on to default"* ]]
}

@test "a dry run without data makes up documents" {
    pentad-train --dry-run --layout cp=2,pp=3 --model "$FIXTURES/qwen2-window" --seq 24 \
        --backend cpu --document-mask
}
