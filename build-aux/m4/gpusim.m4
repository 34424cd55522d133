# PENTAD_GPUSIM
# Finds what the GPU simulator needs besides CUDA's headers: Boost.Context, and the compiler's
# alignment and address sanitizers. Sets HAVE_GPUSIM. Comes after PENTAD_CUDA.
AC_DEFUN([PENTAD_GPUSIM], [
  AC_ARG_ENABLE([gpusim],
    [AS_HELP_STRING([--disable-gpusim], [do not build the GPU simulator, which only tests use])],
    [], [enable_gpusim=check])

  gpusim_problem=
  AS_IF([test "$enable_gpusim" = no], [gpusim_problem="it was disabled"],
    [test "$have_cuda" != yes], [gpusim_problem="it needs CUDA"], [
    AC_LANG_PUSH([C++])
    _PENTAD_GPUSIM_NEEDS([Boost.Context], [-lboost_context],
      [#include <boost/context/detail/fcontext.hpp>],
      [return !boost::context::detail::make_fcontext(0, 0, 0);])
    _PENTAD_GPUSIM_NEEDS([GCC's sanitizers], [-fsanitize=address,alignment -lasan],
      [#include <sanitizer/asan_interface.h>], [return __SANITIZE_ADDRESS__;])
    AC_LANG_POP([C++])
  ])
  AS_IF([test -n "$gpusim_problem" && test "$enable_gpusim" = yes],
    [AC_MSG_ERROR([cannot build the GPU simulator: $gpusim_problem])])

  AM_CONDITIONAL([HAVE_GPUSIM], [test -z "$gpusim_problem"])
  AS_IF([test -z "$gpusim_problem"], [gpusim_summary=yes], [gpusim_summary="no: $gpusim_problem"])
  PENTAD_SUMMARY([GPU simulator], [$gpusim_summary])
])

# _PENTAD_GPUSIM_NEEDS(NAME, FLAGS, PROLOGUE, BODY)
AC_DEFUN([_PENTAD_GPUSIM_NEEDS], [
  AC_MSG_CHECKING([for $1])
  gpusim_saved_LIBS=$LIBS
  LIBS="$2 $LIBS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[$3]], [[$4]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     gpusim_problem="it needs $1"])
  LIBS=$gpusim_saved_LIBS
])
