# Inputs past each limit on the files and numbers that the worker and the planner read, and ordinary
# ones of any size. Shared by limits.bats and tests/bench/limits-files.sh. Each function writes its
# files in the working directory, and leaves what to run in `command`.
# shellcheck disable=SC2034 # those two read the variables

# shellcheck source=tests/launcher/limits.bash
source "${BASH_SOURCE[0]%/*}/../launcher/limits.bash"

SAMPLES=${BASH_SOURCE[0]%/*}/../fixtures
# Each thread of OpenBLAS reserves 128 MiB of addresses, which the cap would count.
export PENTAD_BACKEND=cpu OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# A function, and a part of the message that refuses its input.
LIMITS='
config_bytes at most 4194304
config_stream a pipe or a device
config_values over 262144 JSON values
config_keys over 1024 keys
config_depth maximum parsing depth
config_layers from 1 to 4096
config_width from 1 to 1048576
config_vocabulary from 1 to 16777216
config_heads from 1 to 4096
config_head_width the limit, 1048576
config_positions from 1 to 1073741824
config_experts from 1 to 16384
config_all_experts the limit of 1048576 in all
config_parameters the limit of 1e+15
option_count from 1 to 2147483647
option_whole a whole number, 0 or more
option_real a number, 0 or more
option_tokens over 16777216 tokens
option_routed over 1073741824 tokens
option_activations the limit of 1e+16
option_micro_batches at most 1048576
data_sources at most 1024 sources
data_files over 262144 files
data_path longer than 4095 bytes
data_weight must be a number above 0
data_stream a pipe or a device
data_index_stream a pipe or a device
data_index_count cannot describe its 18446744073709551615 sequences
weights_header_bytes limit of 100000000
weights_header_values over 1048576 JSON values
weights_header_depth maximum parsing depth
weights_shape an invalid shape
weights_index_bytes at most 100000000
weights_index_values over 1048576 JSON values
weights_outside a file in the same directory
weights_stream a pipe or a device
checkpoint_manifest_bytes at most 4194304
checkpoint_manifest_values over 262144 JSON values
checkpoint_config_bytes at most 4194304
checkpoint_index_bytes has the wrong size
checkpoint_pieces 1 to 67108864 pieces
checkpoint_position over 2^62 steps or samples
checkpoint_stream a pipe or a device
export_tokenizer_bytes at most 268435456
export_receipt_bytes at most 16777216
export_receipt_values over 262144 JSON values
export_receipt_stream a pipe or a device
table_bytes at most 16777216
table_stream a pipe or a device
table_columns over 256 columns
table_cell over 159 bytes
table_number from 1e-09 to 1e+12
table_model the limit, 1048576
table_runs over 20000 rows
table_device_rows over 1024 rows
table_devices over 1024 devices
table_stack_rows over 1024 rows
table_stacks over 64 stacks
metrics_line over 16777216 bytes
metrics_stream a pipe or a device
metrics_jobs over 1048576 jobs
metrics_job_values over 524288 JSON values
metrics_diagnosis_values over 1024 JSON values
metrics_appended_line over 16777216 bytes
'

# A function, and its usual size.
SIZES='
sized_config 12
sized_batch 64
sized_text 100
sized_shards 1000
sized_weights 1000
sized_weight_shards 50
sized_checkpoint 12
sized_runs 2000
sized_devices 90
sized_metrics 2000
'

as_pentad() { command=(pentad "$@"); }
as_worker() { command=(pentad-train "$@"); }

# write_config [MEMBERS]: a tiny Llama's, of whose members the later win.
write_config() {
    echo '{"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 16, "vocab_size": 256,
        "num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 16'"${1:+, $1}}" \
        >config.json
}

# as_training OPTION...: one short step, unless the options say otherwise.
as_training() {
    [[ -e config.json ]] || write_config
    as_worker --model config.json --steps 1 --seq 8 --batch 1 "$@"
}

on_text() { as_training --data "$SAMPLES/text.txt" "$@"; }
with_config() { write_config "$1" && on_text "${@:2}"; }

# What costs Jansson most memory for each byte.
empty_objects() { printf '{"a": [' && repeat "$1" '{},' && printf '{}]}'; }

config_bytes() { truncate --size=1T config.json && on_text; }
config_stream() { mkfifo config.json && on_text; }
config_values() { empty_objects 1000000 >config.json && on_text; }
config_keys() { with_config "$(repeat 100000 '"key_of_that_length_%d": 0,') \"a\": 0"; }
config_depth() { fill 200000 '[' >config.json && on_text; }
config_layers() { with_config '"num_hidden_layers": 4097'; }
config_width() { with_config '"hidden_size": 1048577'; }
config_vocabulary() { with_config '"vocab_size": 16777217'; }
config_heads() { with_config '"num_attention_heads": 4097'; }
config_head_width() { with_config '"head_dim": 1048576'; }
config_positions() { with_config '"max_position_embeddings": 1073741825'; }
config_experts() { with_config '"model_type": "mixtral", "num_local_experts": 16385'; }
config_all_experts() {
    with_config '"model_type": "mixtral", "num_local_experts": 16384, "num_hidden_layers": 4096'
}
config_parameters() { with_config '"hidden_size": 1048576, "num_hidden_layers": 4096'; }

option_count() { on_text --steps 2147483648; }
option_whole() { on_text --seed 9223372036854775808; }
option_real() { on_text --lr 1e39; }
option_tokens() { on_text --seq 16777217; }
option_routed() {
    with_config '"model_type": "mixtral", "num_local_experts": 128, "num_experts_per_tok": 128' \
        --seq 16777216
}
option_activations() {
    with_config '"num_hidden_layers": 4096, "intermediate_size": 1048576' --seq 16777216
}
option_micro_batches() { on_text --batch 300000000; }

data_sources() { on_text --data=a{1..1024}; }
data_files() {
    local patterns
    touch {1..512}.bin && mapfile -t patterns < <(repeat 513 '*.bin\n')
    as_training --data "${patterns[@]}"
}
data_path() { as_training --data "$(fill 100000 a)"; }
data_weight() { as_training --data "$SAMPLES/text.txt@1e31"; }
data_stream() { ln -s /dev/zero a.txt && as_training --data a.txt; }
data_index_stream() { touch a.bin && mkfifo a.idx && as_training --data a; }
data_index_count() {
    { printf 'MMIDIDX\0\0' && word 1 && printf '\10' && word -1; } >a.idx
    truncate --size=1T a.idx a.bin && as_training --data a
}

# word NUMBER: as eight bytes, the lowest first.
word() {
    local shift byte
    for ((shift = 0; shift < 64; shift += 8)); do
        printf -v byte '\\x%02x' $(($1 >> shift & 255))
        printf %b "$byte"
    done
}

# as_weights: its input is the header of model.safetensors.
as_weights() {
    cat >header && { word "$(stat -c %s header)" && cat header; } >model.safetensors
    on_text --model .
}

as_index() { cat >model.safetensors.index.json && on_text --model .; }

weights_header_bytes() {
    { word 100000001 && echo '{'; } >model.safetensors
    truncate --size=1T model.safetensors && on_text --model .
}
weights_header_values() { as_weights < <(empty_objects 5000000); }
weights_header_depth() { as_weights < <(printf '{"a": ' && fill 200000 '['); }
weights_shape() { as_weights <<<'{"a": {"dtype": "F32", "shape": [4294967296, 4294967296]}}'; }
weights_index_bytes() { truncate --size=1T model.safetensors.index.json && on_text --model .; }
weights_index_values() { as_index < <(empty_objects 5000000); }
weights_outside() { as_index <<<'{"weight_map": {"a": "../a"}}'; }
weights_stream() { mkfifo shard && as_index <<<'{"weight_map": {"a": "shard"}}'; }

as_checkpoint() {
    cp -r "$SAMPLES/checkpoint-1/step-00000002" saved && chmod -R u+w saved
    as_worker --resume-from saved --export exported
}

# edit_manifest KEY VALUE CHECKSUM: the last is that of the edited manifest.
edit_manifest() {
    sed -i -E "s/(\"$1\": )[0-9]+/\1$2/; s/(\"checksum\": \")[0-9a-f]+/\1$3/" saved/manifest.json
}

checkpoint_manifest_bytes() { as_checkpoint && truncate --size=1T saved/manifest.json; }
checkpoint_manifest_values() { as_checkpoint && empty_objects 1000000 >saved/manifest.json; }
checkpoint_config_bytes() { as_checkpoint && truncate --size=1T saved/config.json; }
checkpoint_index_bytes() { as_checkpoint && truncate --size=1T saved/index.bin; }
checkpoint_pieces() {
    as_checkpoint && edit_manifest pieces 67108865 945e1e67a398a6e8
    truncate --size=$((2 * 24 + 67108865 * 48)) saved/index.bin
}
checkpoint_position() { as_checkpoint && edit_manifest samples 9223372036854775807 b9156b824725fd64; }
checkpoint_stream() { as_checkpoint && rm saved/index.bin && mkfifo saved/index.bin; }

as_export() { mkdir exported && on_text --export exported; }

export_tokenizer_bytes() {
    as_training --data "$SAMPLES/documents" --export exported && truncate --size=1T tokenizer.json
}
export_receipt_bytes() { as_export && truncate --size=1T exported/pentad-export.json; }
export_receipt_values() { as_export && empty_objects 5000000 >exported/pentad-export.json; }
export_receipt_stream() { as_export && mkfifo exported/pentad-export.json; }

# as_runs HEADINGS CELLS [ROWS]: beside those that a run needs.
as_runs() {
    echo "layers,hidden,seq,gpu,global_batch,$1" >runs.csv
    repeat "${3:-1}" "8,1024,512,h100,64,$2\n" >>runs.csv
    as_pentad plan --replay runs.csv
}

# with_table OPTION HEADINGS CELLS ROWS
with_table() {
    { echo "$2" && repeat "$4" "$3\n"; } >table.csv
    as_runs id a && command+=("$1" table.csv)
}

with_stacks() { with_table --calibration stack,runs,kernel_speed,network_speed,launch_speed "$@"; }

table_bytes() { as_runs id a && truncate --size=1T runs.csv; }
table_stream() { as_pentad plan --replay /dev/zero; }
table_columns() { as_runs "$(repeat 100000 'a%d,')" a; }
table_cell() { as_runs id "$(fill 160 a)"; }
table_number() { as_runs step_seconds 1e-320; }
table_model() { as_runs heads,head_dim 4194304,4194304; }
table_runs() { as_runs id a 700000; }
table_device_rows() { with_table --devices device,like a,h100 1000000; }
table_devices() { with_table --devices device,like d%d,h100 1024; }
table_stack_rows() { with_stacks a,5,1,1,1 1000000; }
table_stacks() { with_stacks s%d,5,1,1,1 65; }

as_metrics() { cat >metrics.jsonl && as_pentad report metrics.jsonl; }

metrics_line() { as_metrics <<<'{"format": 1, "step": 1}' && truncate --size=1T metrics.jsonl; }
metrics_stream() { as_pentad report /dev/zero; }
metrics_jobs() { as_metrics < <(repeat 1048577 '{"step":1}\n'); }
metrics_job_values() { as_metrics <<<"{\"step\": 1, \"job\": $(empty_objects 1000000)}"; }
metrics_diagnosis_values() { as_metrics <<<"{\"step\": 1, \"diagnosis\": $(empty_objects 1024)}"; }
metrics_appended_line() { metrics_line && on_text --metrics metrics.jsonl --checkpoint saved; }

# Layers, and micro-batches in a step.
sized_config() { with_config "\"num_hidden_layers\": $1"; }
sized_batch() { on_text --batch "$1"; }

# GiB of one sparse file, and files.
sized_text() { echo a >a.txt && truncate --size="$1G" a.txt && as_training --data a.txt; }
sized_shards() {
    mkdir data && seq -f data/%g.txt "$1" | xargs sh -c 'echo a | tee "$@"' - >/dev/null
    truncate --size=1M data/*
    as_training --data data
}

# with_spare_weights SHARDS TENSORS: a sharded model, and further shards of inert constants.
with_spare_weights() {
    local shard
    cp "$SAMPLES"/llama/{config.json,model*} . && chmod u+w ./*
    for ((shard = 0; shard < $1; shard++)); do
        echo "{$(repeat "$2" "\"$shard.%d.attn.bias\": {\"dtype\": \"F32\", \"shape\": [0, 8], \
            \"data_offsets\": [0, 0]},") \"__metadata__\": {}}" >header
        { word "$(stat -c %s header)" && cat header; } >"spare-$shard"
        repeat "$2" "\"$shard.%d.attn.bias\": \"spare-$shard\",\n"
    done >lines
    sed -i '/"weight_map"/r lines' model.safetensors.index.json
    on_text --model .
}

sized_weights() { with_spare_weights 1 "$1"; }
sized_weight_shards() { with_spare_weights "$1" 20; }

# Layers of a checkpoint, all of which an export reads.
sized_checkpoint() {
    with_config "\"num_hidden_layers\": $1, \"hidden_size\": 128" --checkpoint saved
    "${command[@]}" >/dev/null 2>&1
    as_worker --checkpoint saved --export exported
}

# Rows, and steps.
sized_runs() { as_runs source,micro_batch,step_seconds site-%d,1,0.5 "$1"; }
sized_devices() { with_table --devices device,like d%d,h100 "$1"; }
sized_metrics() {
    as_metrics < <(awk -v steps="$1" -v world=64 -f "$SAMPLES/../launcher/reports/long-run.awk")
}
