# PENTAD_LIBXML
# Finds libxml2, and the name under which topology/node/libxml.c is to load it.
AC_DEFUN([PENTAD_LIBXML], [
  PKG_CHECK_MODULES([LIBXML], [libxml-2.0 >= 2.9])
  AC_CACHE_CHECK([for libxml2's soname], [pentad_cv_libxml_soname], [
    pentad_saved_LIBS=$LIBS
    LIBS="$LIBXML_LIBS $LIBS"
    AC_LINK_IFELSE([AC_LANG_CALL([], [xmlNewParserCtxt])],
      [pentad_cv_libxml_soname=$($OBJDUMP -p conftest$EXEEXT | sed -n 's/^ *NEEDED *libxml2/libxml2/p')])
    LIBS=$pentad_saved_LIBS])
  AS_IF([test -z "$pentad_cv_libxml_soname"],
    [AC_MSG_ERROR([cannot link with a shared libxml2; install libxml2-dev and binutils])])
  AC_DEFINE_UNQUOTED([PT_LIBXML_SONAME], ["$pentad_cv_libxml_soname"], [libxml2's soname.])
  AC_DEFINE_UNQUOTED([PT_LIBXML_DIR], ["$($PKG_CONFIG --variable=libdir libxml-2.0)"],
    [The directory that held libxml2.])
])
