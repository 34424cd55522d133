# shellcheck shell=bash

make_tokens() {
    python3 "$PENTAD_SRCDIR/tests/worker/data/make_tokens.py" "$@"
}

# mixed_chats PREFIX COUNT: of 8 to 60 tokens, with prompts of all lengths.
mixed_chats() {
    local shapes=() i length
    for ((i = 0; i < $2; i++)); do
        length=$((8 + i * 37 % 53))
        shapes+=("$length:$((1 + i * 11 % (length - 1)))")
    done
    make_tokens chats "$1" "${shapes[@]}"
}
