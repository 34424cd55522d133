# PENTAD_CUDNN
# Finds cuDNN, NVRTC and the headers of cudnn-frontend. Without them the cuda backend has only its
# own attention, unless an option asked for cuDNN. Sets HAVE_CUDNN, CUDNN_CPPFLAGS and CUDNN_LIBS.
# Comes after PENTAD_CUDA.
AC_DEFUN([PENTAD_CUDNN], [
  AC_ARG_WITH([cudnn],
    [AS_HELP_STRING([--with-cudnn@<:@=DIR@:>@],
      [use cuDNN's attention, with cuDNN in DIR @<:@default: check@:>@])])
  AC_ARG_WITH([cudnn-frontend],
    [AS_HELP_STRING([--with-cudnn-frontend=DIR], [the include directory that has cudnn_frontend.h])])
  AS_CASE([$with_cudnn_frontend], [no], [with_cudnn=no], [''], [: ${with_cudnn:=check}],
    [: ${with_cudnn:=yes}])

  cudnn_problem=
  AS_IF([test "$with_cudnn" = no || test "$with_cuda" = no || test "$enable_worker" = no],
    [cudnn_problem="it was disabled"], [
    AS_IF([test "$have_cuda" = yes], [_PENTAD_CUDNN_LIBRARIES], [cudnn_problem="it needs CUDA"])
    AS_IF([test -n "$cudnn_problem" && test "$with_cudnn" != check],
      [AC_MSG_ERROR([cannot use cuDNN: $cudnn_problem])])
  ])
  AS_IF([test -z "$cudnn_problem"], [cudnn_summary=yes],
    [cudnn_summary="no: $cudnn_problem" CUDNN_CPPFLAGS= CUDNN_LIBS=])

  AC_SUBST([CUDNN_CPPFLAGS])
  AC_SUBST([CUDNN_LIBS])
  AM_CONDITIONAL([HAVE_CUDNN], [test -z "$cudnn_problem"])
  PENTAD_SUMMARY([cuDNN], [$cudnn_summary])
])

# 9.8 is the first cuDNN that describes a GPU, and builds graphs from a description. The frontend
# knows which releases have faults in attention, and refuses those at run time.
AC_DEFUN([_PENTAD_CUDNN_LIBRARIES], [
  cudnn_run_path=
  AS_CASE([$with_cudnn], [yes|check|/usr], [], [
    cudnn_libdir=$with_cudnn/lib64
    test -d "$cudnn_libdir" || cudnn_libdir=$with_cudnn/lib
    CUDNN_CPPFLAGS="-isystem $with_cudnn/include"
    cuda_search="-L$cudnn_libdir $cuda_search" cudnn_run_path="-L$cudnn_libdir -R$cudnn_libdir"])
  AS_CASE([$with_cudnn_frontend], [''|yes|/usr/include], [],
    [CUDNN_CPPFLAGS="-isystem $with_cudnn_frontend $CUDNN_CPPFLAGS"])
  CUDNN_LIBS="$cudnn_run_path -lcudnn -lnvrtc -lstdc++ -lm"

  cuda_saved_CPPFLAGS=$CPPFLAGS cuda_saved_LIBS=$LIBS
  CPPFLAGS="$CUDNN_CPPFLAGS $CUDA_CPPFLAGS $CPPFLAGS"
  _PENTAD_CUDNN_FRONTEND
  _PENTAD_CUDA_LIBRARY([NVRTC 12.0], [nvrtc.h], [-lnvrtc], [1], [nvrtcVersion(0, 0)],
    [--with-cuda=DIR])
  _PENTAD_CUDA_LIBRARY([cuDNN 9.8], [cudnn.h], [-lcudnn], [CUDNN_VERSION >= 90800],
    [cudnnGetVersion()], [--with-cudnn=DIR])
  cudnn_problem=$cuda_problem
  CPPFLAGS=$cuda_saved_CPPFLAGS LIBS=$cuda_saved_LIBS
])

# Only its version is read, since all of it takes a minute to compile. The path is one that its
# own headers use, and so needs their directory to be named include.
AC_DEFUN([_PENTAD_CUDNN_FRONTEND], [
  AC_MSG_CHECKING([for cudnn-frontend 1.35 or later])
  AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <../include/cudnn_frontend_version.h>]],
      [[_Static_assert(CUDNN_FRONTEND_VERSION >= 13500, "too old");]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     cuda_problem="cudnn-frontend 1.35 or later was not found; ./quickstart fetches it, or name\
 its include directory with --with-cudnn-frontend=DIR"])
])
