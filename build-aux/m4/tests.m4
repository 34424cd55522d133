# PENTAD_TESTS
# Finds the test frameworks. Without them the product still builds, and `make check` runs less.
AC_DEFUN([PENTAD_TESTS], [
  PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
  AC_PATH_PROG([BATS], [bats], [no])
  AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
  AM_CONDITIONAL([HAVE_BATS], [test "$BATS" != no])
  PENTAD_SUMMARY([Tests], [cmocka: $have_cmocka, bats: $BATS])
])
