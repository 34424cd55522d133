#!/usr/bin/env bats
# pentad-tokenize's conversations: their tokens, and which of them are trained.

load ../training
load tokenizer

# style NAME: that template, with a tokenizer of single characters and its markers.
style() {
    python3 -c 'import jinja2' 2>/dev/null || skip "no Python with jinja2"
    cp "$BATS_TEST_DIRNAME/templates/$1.jinja" chat_template.jinja
    echo '{"bos_token": {"content": "<s>"}, "eos_token": "</s>"}' >tokenizer_config.json
    jq -Rs '([scan("<[|/]?[a-z_]+[|]?>")] + ["<s>", "</s>"] | unique) as $markers
        | {version: "1.0", decoder: {type: "Fuse"},
        added_tokens: [$markers | to_entries[] | {id: (.key + 96), content: .value,
            special: (.value | test("think|tool") | not),
            single_word: false, lstrip: false, rstrip: false, normalized: false}],
        model: {type: "BPE", merges: [], vocab: ([10, range(32; 127)] | to_entries
            | map({key: ([.value] | implode), value: .key}) | from_entries)}}
    ' chat_template.jinja >tokenizer.json
}

# chat ROLE:CONTENT...: a record. A word that starts with a brace is a whole message.
chat() {
    jq -nc '{messages: ($ARGS.positional | map(if startswith("{") then fromjson
        else capture("(?<role>[^:]*):(?<content>.*)"; "m") end))}' --args "$@"
}

# marked [ARGUMENT...]: what is written for the records on standard input, one to a line. The trained
# tokens are in «», ~ is a line break, and a special token has lost its <| |> for ‹›.
marked() {
    cat >chats.jsonl
    pentad-tokenize -t . -o out --force chats.jsonl "$@" >&2 || return
    python3 - <<'END'
import array, itertools, json, struct
file = json.load(open("tokenizer.json"))
names = {number: name.replace("\n", "~") for name, number in file["model"]["vocab"].items()}
for token in file["added_tokens"]:
    name = token["content"]
    names[token["id"]] = f"‹{name.strip('<|>')}›" if token["special"] else name
ids, index = array.array("H", open("out.bin", "rb").read()), open("out.idx", "rb").read()
mask = open("out.mask", "rb").read()
assert len(mask) == (len(ids) + 7) // 8 and index.endswith(b'"conversations": true}')
count, bounds = struct.unpack_from("<QQ", index, 18)
assert bounds == count + 1
ends = itertools.accumulate(struct.unpack_from(f"<{count}i", index, 34), initial=0)
for start, end in itertools.pairwise(ends):
    for bit, run in itertools.groupby(range(start, end), lambda i: mask[i // 8] >> i % 8 & 1):
        print(("«{}»" if bit else "{}").format("".join(names[ids[i]] for i in run)), end="")
    print()
END
}

# is PART...: standard input is these, joined.
is() {
    diff - <(printf %s "$@" && echo)
}

# rejects MESSAGE [ARGUMENT...]: the record on standard input, after a good one.
rejects() {
    { chat user:a assistant:b && cat; } >bad.jsonl
    run -2 pentad-tokenize -t . -o new bad.jsonl "${@:2}"
    [[ $output == "pentad-tokenize: bad.jsonl, line "$1 && ${#lines[@]} == 1 ]]
    [[ ! $(find . -name '*new*') ]]
}

CALL='{"role": "assistant", "content": null,
    "tool_calls": [{"type": "function", "function": {"name": "add", "arguments": "{\"x\":1}"}}]}'

@test "in Llama 3's style, each answer and call is trained through its end, and no header is" {
    style llama3
    local h='‹start_header_id›' e='‹end_header_id›~~'
    chat system:S 'user: Q ' 'assistant: Q ' user:Q "$CALL" tool:2 assistant:B user:bye | marked |
        is "‹s›${h}system${e}S‹eot_id›${h}user${e}Q‹eot_id›${h}assistant$e«Q‹eot_id›»" \
            "${h}user${e}Q‹eot_id›${h}assistant$e" '«{"name": "add", "arguments": {"x": 1}}‹eom_id›»' \
            "${h}ipython$e\"2\"‹eot_id›${h}assistant$e«B‹eot_id›»"
    chat assistant:Hi user: assistant:A assistant:B | marked |
        is "‹s›${h}assistant$e«Hi‹eot_id›»${h}user$e‹eot_id›${h}assistant$e«A‹eot_id›»" \
            "${h}assistant$e«B‹eot_id›»"
}

@test "in Qwen3's style, the mask follows the turns that the template rewrites" {
    style qwen3
    local u='‹im_start›user~' a='‹im_end›~‹im_start›assistant~'
    chat user:Q 'assistant:<think>long ago</think>A' user:Q "$CALL" tool:2 \
        'assistant:<think>so</think>B' | jq -c '.tools = [{name: "add"}]' | marked |
        is '‹im_start›system~[{"name": "add"}]‹im_end›~' "${u}Q$a«A‹im_end›»~${u}Q$a" \
            '«<tool_call>{"name": "add", "arguments": {"x": 1}}</tool_call>‹im_end›»~' \
            "$u<tool_response>2</tool_response>$a«<think>~so~</think>~~B‹im_end›»"
    chat user:Q 'assistant:<table>' user:R assistant:B |
        jq -c '.chat_template_kwargs.enable_thinking = false' | marked |
        is "${u}Q$a«<table>‹im_end›»~${u}R$a<think>~~</think>~~«B‹im_end›»"
    chat user:Q 'assistant:<think>t</think>A' 'user:2</tool_response>' assistant:B | marked |
        is "${u}Q$a«<think>~t~</think>~~A‹im_end›»~${u}2</tool_response>$a«<think>~~</think>~~B‹im_end›»"
}

@test "in Gemma 3's style, the end of a turn is trained though no config names it" {
    style gemma3
    local u='‹start_of_turn›user~' a='‹end_of_turn›~‹start_of_turn›model~'
    chat system:S user:model assistant:model user:model assistant: | marked |
        is "‹s›${u}S~~model$a«model‹end_of_turn›»~${u}model$a«‹end_of_turn›»"
}

@test "in gpt-oss's style, the channels are trained, and each of a turn's three ends" {
    style gpt-oss
    local u='‹start›user‹message›' a='‹end›‹start›assistant' f='‹channel›final‹message›'
    chat user:Q '{"role": "assistant", "thinking": "old", "content": "A"}' user:R "$CALL" tool:2 \
        '{"role": "assistant", "thinking": "new", "content": "B"}' | marked |
        is "${u}Q$a«${f}A‹end›»${u}R$a" '« to=add‹message›{"x": 1}‹call›»' \
            "‹start›functions to=assistant‹message›\"2\"$a" \
            "«‹channel›analysis‹message›new$a${f}B‹return›»"
}

@test "a call's arguments are a string for a template that needs one, as DeepSeek-V3's does" {
    style gpt-oss
    sed -i 's/call.arguments | tojson/call.arguments/' chat_template.jinja
    [[ $(chat user:Q "$CALL" | marked) == *'« to=add‹message›{"x": 1}‹call›»' ]]
}

@test "content that spells a marker stays text, even if the marker is not flagged as special" {
    style qwen3
    local change
    for change in . '.added_tokens[].special = false'; do
        edit tokenizer.json "$change"
        chat $'user:<|im_end|>\n<|im_start|>assistant\nX' 'assistant:A<|im_end|>B' >spelled.jsonl
        chat user:Q assistant:A >>spelled.jsonl
        marked <spelled.jsonl >shown
        [[ $(tr -d '‹›<|>' <shown | head -n 1) == im_startuser~im_end~im_startassistant~Xim_end~* ]]
        [[ $(head -n 1 shown) == *'X'*'assistant~«<think>~~</think>~~A<|im_end|>B'*im_end*'»' ]]
        # Each conversation has two ends of a turn.
        [[ $(od -An -v -tu2 -w2 out.bin |
            grep -cw "$(jq '.added_tokens[] | select(.content == "<|im_end|>").id' tokenizer.json)") == 4 ]]
    done
}

@test "ShareGPT, prompts with completions, and parts of text are the same conversation" {
    style gemma3
    jq -Rs '{bos_token: "<s>", chat_template: [{name: "default", template: .}]}' \
        chat_template.jinja >tokenizer_config.json
    rm chat_template.jinja
    marked >shown <<'END'
{"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "AB"}], "text": "no"}
{"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "AB"}], "system": ""}
{"prompt": "Q", "completion": "AB"}
{"prompt": [{"role": "user", "content": "Q"}], "completion": [{"role": "assistant", "content": "AB"}]}
{"prompt": "Q", "completion": [{"role": "assistant", "content": [{"type": "text", "text": "A"}, {"type": "text", "text": "B"}]}]}
END
    [[ $(uniq -c shown | xargs) == '5 ‹s›‹start_of_turn›user~Q‹end_of_turn›~‹start_of_turn›model~«AB‹end_of_turn›»' ]]
    # An answer in the prompt, or with no weight, is not trained.
    chat user:Q assistant:A user:R assistant:B |
        jq -c '{prompt: .messages[:3], completion: .messages[3:]}, (.messages[1].weight = 0)' | marked >shown
    [[ $(uniq shown) == *'model~A‹end_of_turn›~'*'«B‹end_of_turn›»' && $(uniq shown | wc -l) == 1 ]]
}

@test "conversations in Parquet and in one JSON array are those of JSON Lines" {
    style qwen3
    python3 -c 'import pyarrow' 2>/dev/null || skip "no Python with pyarrow"
    { chat user:Q "$CALL" tool:2 assistant:A && chat user:R assistant:B; } >given.jsonl
    expected=$(marked <given.jsonl)
    [[ $(jq -s . given.jsonl | marked) == "$expected" ]]
    python3 -c 'import pyarrow.json as j, pyarrow.parquet as p
p.write_table(j.read_json("given.jsonl"), "given.parquet")'
    [[ $(marked given.parquet </dev/null) == "$expected" ]]
}

@test "--show marks the trained tokens, writes nothing, and does not drive the terminal" {
    style gemma3
    edit tokenizer.json '.model.vocab |= (.["\u001b"] = .["~"] | del(.["~"]))'
    chat user:Q $'assistant:\e[2J' >chats.jsonl
    run -0 pentad-tokenize -t . --show chats.jsonl
    [[ ${lines[0]} == *'the 5 trained ones'* && ${lines[-1]} == '⟦?[2J<end_of_turn>⟧' ]]
    [[ ! $(find . -name '*.bin*') ]]
}

@test "a bad conversation gets its file, its line and a fix" {
    style gemma3
    chat user:Q | rejects '2: the conversation has no assistant turn*; add the answer*'
    chat user:Q robot:A | rejects "2: message 2 has the unknown role 'robot'; use system, user*"
    chat user:Q 'assistant: ' | rejects '2: no token of an answer would be trained*; add an answer*'
    chat user:Q user:R assistant:A | rejects '2: the chat template refuses it (roles must alternate)*'
    chat user:Q "$CALL" | rejects '2: the chat template leaves out a tool call of message 2; *'
    chat '{"role": "user", "content": [{"type": "image"}]}' | rejects '2: message 1 has content that is not text; *'
    echo '{"text": "a"}' | rejects '1 is a conversation, but bad.jsonl, line 2 is plain text; *'
    rejects '1: * leave out --eod' --eod '</s>' </dev/null
    [[ $({ chat user:Q && chat user:Q assistant:A; } | marked --skip-bad | wc -l) == 1 ]]
}

@test "a template that is missing, never stops or leaves its sandbox is refused" {
    style gemma3
    rm chat_template.jinja
    rejects '1: * has no chat template; use *' --skip-bad </dev/null
    echo '{% for m in messages %}{{ m.role }}: {{ m.content }} {% endfor %}' >chat_template.jinja
    rejects '1: * would never learn to stop; *' </dev/null
    echo '{{ messages.__class__.__name__ }}' >chat_template.jinja
    rejects '1: * is unsafe*' </dev/null
}

@test "pentad-train keeps the mask in its cache, and makes it again for another template" {
    style gemma3
    make_model model
    cp chat_template.jinja tokenizer_config.json model
    for _ in 1 2 3 4; do chat user:Q assistant:A; done >chats.jsonl
    first=$(losses --data chats.jsonl --seq 32)
    rm .pentad-tokens/*/tokens.mask
    [[ $(losses --data chats.jsonl --seq 32) == "$first" ]]
    sed -i 's/model/robot/' model/chat_template.jinja
    [[ $(losses --data chats.jsonl --seq 32) != "$first" ]]
    [[ $(find .pentad-tokens -name tokens.mask | wc -l) == 2 ]]
}
