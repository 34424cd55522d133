# PENTAD_SUMMARY(LABEL, VALUE)
# Adds a line to the table that configure prints last.
AC_DEFUN([PENTAD_SUMMARY], [pentad_summary="$pentad_summary
$(printf '  %-16s %s' "$1" "$2")"])
