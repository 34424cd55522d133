# Questions to one rank's trace, read with --slurp. machine/trace.h gives its format.

def lines: if .[0].version == 1 then .[1:] else error("not a trace of version 1") end;

# Whether a line lies in a range whose whole name matches.
def within($pattern): any(.ranges[]; test("^(\($pattern))$"));

# Of an array of lines: those in a range, the work of an operation, and those with an NCCL call.
def part($range): map(select(within($range)));
def running($operation):
    map(select(.type == "work" and (.operation // "" | test("^(\($operation))$"))));
def calling($call): map(select(any(.calls[]?; .name | test($call))));

# Like `all`, but false of nothing.
def each(condition): length > 0 and all(condition);

# The lines, each NCCL operation with `under`: all work that is neither before nor after it.
def annotated:
    lines
    | . as $lines
    | reduce (.[] | .id as $id | .beside[]? | [$id, .] | ., reverse) as [$one, $other]
        (map(if .type == "nccl" then .under = [] else . end);
         if $lines[$one - 1].type == "nccl" and $lines[$other - 1].type == "work"
         then .[$one - 1].under += [$lines[$other - 1]] else . end);

# The runs of lines between the host's waits.
def stretches:
    reduce .[] as $line ([[]]; if $line.type == "host" then . + [[]] else .[-1] += [$line] end)
    | map(select(length > 0));

# The lines after the last but one optimizer pass, or all if there was only one.
def last_step:
    part("forward .*")[-1].id as $forward
    | (part("optimizer") | map(select(.id < $forward))[-1].id // 0) as $start
    | map(select(.id > $start));

# Whether an NCCL operation may run throughout $work, which must not be empty.
def hidden_by($work): ($work | length > 0) and ($work | map(.id)) - (.under | map(.id)) == [];
