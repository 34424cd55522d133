# PENTAD_CUTLASS
# Finds CUTLASS's headers, if the cuda backend is built for sm_90 or sm_100. Without them it has
# only its own grouped matmul. Sets HAVE_CUTLASS_SM90, HAVE_CUTLASS_SM100, CUTLASS_FLAGS and
# CUTLASS_LIBS. Comes after PENTAD_CUDA.
AC_DEFUN([PENTAD_CUTLASS], [
  AC_ARG_WITH([cutlass],
    [AS_HELP_STRING([--with-cutlass=DIR],
      [use CUTLASS for experts, with cutlass/cutlass.h under DIR @<:@default: check@:>@])],
    [], [with_cutlass=check])
  AS_CASE([$with_cutlass], [yes|no|check|/usr/include], [], [CUTLASS_FLAGS="-isystem $with_cutlass"])

  cutlass_targets= cutlass_problem=
  for cutlass_arch in $cuda_targets; do
    AS_CASE([$cutlass_arch], [sm_90|sm_100], [cutlass_targets="$cutlass_targets ${cutlass_arch}a"])
  done
  AS_IF([test "$with_cutlass" = no], [cutlass_problem="it was disabled"],
    [test "$have_cuda" != yes || test -z "$cutlass_targets"],
      [cutlass_problem="it needs CUDA for sm_90 or sm_100"],
    [_PENTAD_CUTLASS_HEADERS
     AS_IF([test -n "$cutlass_problem" && test "$with_cutlass" != check],
       [AC_MSG_ERROR([cannot use CUTLASS: $cutlass_problem])])])
  AS_IF([test -n "$cutlass_problem"],
    [cutlass_summary="no: $cutlass_problem" cutlass_targets=],
    [cutlass_summary="for$cutlass_targets" CUTLASS_LIBS=-lstdc++])

  # With assertions, ptxas runs the tensor cores' instructions one at a time.
  CUTLASS_FLAGS="$CUTLASS_FLAGS -DNDEBUG --expt-relaxed-constexpr -fexceptions"
  AC_SUBST([CUTLASS_FLAGS])
  AC_SUBST([CUTLASS_LIBS])
  AM_CONDITIONAL([HAVE_CUTLASS_SM90], [echo "$cutlass_targets" | grep -q sm_90a])
  AM_CONDITIONAL([HAVE_CUTLASS_SM100], [echo "$cutlass_targets" | grep -q sm_100a])
  PENTAD_SUMMARY([CUTLASS], [$cutlass_summary])
])

# Only its version is read, since a kernel takes long to compile. Its grouped GEMM changes tensor
# maps on the device, which came with CUDA 12.3.
AC_DEFUN([_PENTAD_CUTLASS_HEADERS], [
  AC_MSG_CHECKING([for CUTLASS 4.2 or later, with CUDA 12.3 or later])
  cuda_saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$CUTLASS_FLAGS $CUDA_CPPFLAGS $CPPFLAGS"
  AC_LANG_PUSH([C++])
  AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <cuda_runtime_api.h>
                       #include <cutlass/version.h>]],
      [[static_assert(CUTLASS_VERSION >= 420 && CUDART_VERSION >= 12030, "too old");]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     cutlass_problem="CUTLASS 4.2 or later, which needs CUDA 12.3, was not found; ./quickstart\
 fetches it, or name its include directory with --with-cutlass=DIR"])
  AC_LANG_POP([C++])
  CPPFLAGS=$cuda_saved_CPPFLAGS
])
