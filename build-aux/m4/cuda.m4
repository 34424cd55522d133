# PENTAD_CUDA
# Finds nvcc, the CUDA runtime, cuBLASLt, NVTX and NCCL. Without them the cuda backend is left out,
# unless one of its options asked for it. Sets have_cuda, HAVE_CUDA, NVCC, CUDA_CPPFLAGS,
# CUDA_LIBS, CUDA_ARCH_FLAGS, CUDA_FP4_FLAGS and CUDA_WARNING_FLAGS.
AC_DEFUN([PENTAD_CUDA], [
  AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
      [build the cuda backend, with the toolkit in DIR @<:@default: if nvcc is found@:>@])],
    [], [with_cuda=check])
  AC_ARG_WITH([nccl],
    [AS_HELP_STRING([--with-nccl=DIR], [where NCCL is, if not with the toolkit or the system])])
  AC_ARG_WITH([cuda-arch],
    [AS_HELP_STRING([--with-cuda-arch=LIST],
      [GPU architectures @<:@default: those of 80,90,100,120 that nvcc knows@:>@])])
  AC_ARG_VAR([NVCC], [CUDA compiler])
  AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags @<:@default: -O3@:>@])
  : ${NVCCFLAGS=-O3}

  AS_CASE([$with_nccl], [no], [with_cuda=no], [''], [],
    [AS_IF([test "$with_cuda" = check], [with_cuda=yes])])
  have_cuda=no
  cuda_problem=
  AS_IF([test "$with_cuda" = no || test "$enable_worker" = no], [cuda_summary=no], [
    _PENTAD_CUDA_COMPILER
    AS_IF([test -z "$cuda_problem"], [_PENTAD_CUDA_LIBRARIES])
    AS_IF([test -z "$cuda_problem"], [_PENTAD_CUDA_ARCHITECTURES])
    AS_IF([test -z "$cuda_problem"],
        [have_cuda=yes cuda_summary="$cuda_root, for$cuda_targets"],
      [test "$with_cuda" = check],
        [cuda_summary="no: $cuda_problem"],
      [AC_MSG_ERROR([$cuda_problem])])
  ])

  CUDA_WARNING_FLAGS="-Wall -Wextra"
  AS_IF([test "$enable_werror" = yes],
    [CUDA_WARNING_FLAGS="$CUDA_WARNING_FLAGS --Werror=all-warnings"])
  AC_SUBST([CUDA_CPPFLAGS])
  AC_SUBST([CUDA_LIBS])
  AC_SUBST([CUDA_ARCH_FLAGS])
  AC_SUBST([CUDA_FP4_FLAGS])
  AC_SUBST([CUDA_WARNING_FLAGS])
  AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])
  PENTAD_SUMMARY([CUDA], [$cuda_summary])
])

# Sets NVCC and cuda_root.
AC_DEFUN([_PENTAD_CUDA_COMPILER], [
  AS_CASE([$with_cuda],
    [yes|check], [cuda_path="${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin"],
    [cuda_path="$with_cuda/bin"])
  AC_PATH_PROG([NVCC], [nvcc], [no], [$cuda_path])
  AS_IF([test "$NVCC" = no],
    [cuda_problem="nvcc was not found; name the CUDA toolkit's directory with --with-cuda=DIR"],
    [AS_CASE([$with_cuda],
      [yes|check], [cuda_root=$(dirname "$(dirname "$(readlink -f "$(command -v "$NVCC")")")")],
      [cuda_root=$with_cuda])])
])

# Sets CUDA_CPPFLAGS and CUDA_LIBS. The libraries' directories go into the module's run path, so that a
# job finds them with no environment module loaded.
AC_DEFUN([_PENTAD_CUDA_LIBRARIES], [
  cuda_nccl_root=
  AS_CASE([$with_nccl], [yes], [], [cuda_nccl_root=$with_nccl])
  cuda_search= cuda_run_path=
  for cuda_prefix in $cuda_nccl_root $cuda_root; do
    # -isystem /usr/include would break the C++ library's #include_next.
    test "$cuda_prefix" = /usr && continue
    CUDA_CPPFLAGS="$CUDA_CPPFLAGS -isystem $cuda_prefix/include"
    cuda_libdir=$cuda_prefix/lib64
    test -d "$cuda_libdir" || cuda_libdir=$cuda_prefix/lib
    cuda_search="$cuda_search -L$cuda_libdir"
    cuda_run_path="$cuda_run_path -R$cuda_libdir"
  done
  CUDA_LIBS="$cuda_search $cuda_run_path -lnccl -lcublasLt -lcudart -ldl"

  cuda_saved_CPPFLAGS=$CPPFLAGS cuda_saved_LIBS=$LIBS
  CPPFLAGS="$CUDA_CPPFLAGS $CPPFLAGS"
  _PENTAD_CUDA_LIBRARY([NCCL 2.18], [nccl.h], [-lnccl], [NCCL_VERSION_CODE >= 21800],
    [ncclGroupStart()], [--with-nccl=DIR])
  _PENTAD_CUDA_LIBRARY([cuBLASLt 12.0], [cublasLt.h], [-lcublasLt], [CUBLAS_VER_MAJOR >= 12],
    [cublasLtGetVersion()], [--with-cuda=DIR])
  _PENTAD_CUDA_LIBRARY([NVTX 3], [nvtx3/nvToolsExt.h], [-ldl], [NVTX_VERSION >= 3],
    [nvtxRangePop()], [--with-cuda=DIR])
  _PENTAD_CUDA_LIBRARY([the CUDA runtime 12.0], [cuda_runtime_api.h], [-lcudart],
    [CUDART_VERSION >= 12000], [cudaGetLastError()], [--with-cuda=DIR])
  CPPFLAGS=$cuda_saved_CPPFLAGS LIBS=$cuda_saved_LIBS
])

# _PENTAD_CUDA_LIBRARY(NAME, HEADER, LIBRARY, VERSION-TEST, CALL, OPTION)
AC_DEFUN([_PENTAD_CUDA_LIBRARY], [
  AC_MSG_CHECKING([for $1 or later])
  LIBS="$cuda_search $3 $cuda_saved_LIBS"
  AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <$2>]], [[_Static_assert($4, "too old"); return (int)$5;]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     cuda_problem="$1 or later was not found; name its directory with $6"])
])

# Sets CUDA_ARCH_FLAGS: machine code for each architecture, and PTX for the newest, which the
# driver compiles for GPUs that are newer still. Sets CUDA_FP4_FLAGS: further code that may convert
# to fp4 in hardware, and so runs on one architecture alone.
AC_DEFUN([_PENTAD_CUDA_ARCHITECTURES], [
  cuda_known=" $("$NVCC" --list-gpu-code 2>/dev/null | sed 's/^sm_//' | sort -n | tr '\n' ' ')"
  AS_CASE([$with_cuda_arch], [''|yes], [with_cuda_arch= cuda_wanted=80,90,100,120],
    [cuda_wanted=$with_cuda_arch])
  cuda_targets= cuda_newest=
  for cuda_arch in $(echo "$cuda_wanted" | sed 's/sm_//g' | tr ', ' '\n\n' | sort -n | uniq); do
    AS_CASE([$cuda_known], [*" $cuda_arch "*], [], [
      test -z "$with_cuda_arch" && continue
      AC_MSG_ERROR([$NVCC does not know the architecture $cuda_arch; choose from$cuda_known])])
    AS_IF([test "$cuda_arch" -lt 80],
      [AC_MSG_ERROR([sm_$cuda_arch has no bf16 tensor cores; choose 80 or later])])
    CUDA_ARCH_FLAGS="$CUDA_ARCH_FLAGS -gencode=arch=compute_$cuda_arch,code=sm_$cuda_arch"
    AS_CASE([$cuda_arch], [100|120],
      [CUDA_FP4_FLAGS="$CUDA_FP4_FLAGS -gencode=arch=compute_${cuda_arch}a,code=sm_${cuda_arch}a"])
    cuda_targets="$cuda_targets sm_$cuda_arch" cuda_newest=$cuda_arch
  done
  CUDA_ARCH_FLAGS="$CUDA_ARCH_FLAGS -gencode=arch=compute_$cuda_newest,code=compute_$cuda_newest"
  AS_IF([test -z "$cuda_newest"],
    [cuda_problem="$NVCC knows none of the architectures $cuda_wanted; use CUDA 12.0 or later"])
])
