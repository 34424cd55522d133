# Writes the commands of a Markdown page or a man page into the current directory, in their order.
#
#   ```sh, .EX   commands                 NNN.command for each
#   ```console   commands after "$ "      the same, and what follows each in NNN.output
#   ```bash      a job script             NNN.sbatch, and an NNN.command that submits it
#   ```text      anything else
#
# Any other block is an error, so that none goes unrun by oversight.

function begin_command() {
    close(name ".command")
    close(name ".output")
    name = sprintf("%03d", ++count)
}

function add(line) {
    if (!continued)
        begin_command()
    continued = sub(/ *\\$/, "", line)
    sub(/^ +/, " ", line)
    printf "%s%s", line, (continued ? "" : "\n") >(name ".command")
}

/^\.EX$/ { block = "man"; next }
/^\.EE$/ { block = ""; next }
/^```/ && block { block = ""; next }
/^```/ {
    block = substr($0, 4)
    if (block !~ /^(sh|console|bash|text)$/) {
        print FILENAME ":" FNR ": mark this block as sh, console, bash or text" >"/dev/stderr"
        exit 1
    }
    if (block == "bash")
        add(sprintf("sbatch --quiet --wait %03d.sbatch", count + 1))
    next
}

block == "man" { gsub(/\\-/, "-"); gsub(/\\\(aq/, "'"); sub(/\\e$/, "\\") }
block == "bash" { print >(name ".sbatch") }
(block == "sh" || block == "man") && NF { add($0) }
block == "console" {
    if (continued || sub(/^\$ /, ""))
        add($0)
    else
        print >(name ".output")
}
