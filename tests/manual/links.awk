# Prints "anchor FILE#NAME" for each heading of some Markdown files, with the name that GitHub gives
# it, and "link FILE:LINE TARGET" for each relative link, with the file's directory put before it.

FNR == 1 {
    fenced = 0
    directory = FILENAME
    sub(/[^\/]*$/, "", directory)
}
/^ *```/ { fenced = !fenced }
fenced { next }

/^#+ / {
    name = tolower($0)
    sub(/^#+ /, "", name)
    gsub(/[^a-z0-9 _-]/, "", name)
    gsub(/ /, "-", name)
    repeats = seen[FILENAME, name]++
    print "anchor", FILENAME "#" name (repeats ? "-" repeats : "")
}

{
    for (rest = $0; match(rest, /\]\([^) ]*\)/); rest = substr(rest, RSTART + RLENGTH)) {
        target = substr(rest, RSTART + 2, RLENGTH - 3)
        if (target !~ /^[a-z]+:/)
            print "link", FILENAME ":" FNR, (target ~ /^#/ ? FILENAME : directory) target
    }
}
