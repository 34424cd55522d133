# shellcheck shell=bash
# Fetches the headers of NVIDIA's cudnn-frontend. Source it after shell.sh and packages.sh.

CUDNN_FRONTEND_VERSION=1.35.1
# Every wheel has the same headers, so every machine takes this one.
CUDNN_FRONTEND_WHEEL=(--platform=manylinux_2_28_x86_64 --python-version=3.11)
CUDNN_FRONTEND_SHA256=fde19f36d52b93a2a99f01b7d6f3226a7bb1b36a82f27e7e044d261683a263a2
# The headers name each other as ../include/NAME.
CUDNN_FRONTEND=$PWD/build/cudnn-frontend-$CUDNN_FRONTEND_VERSION/include

# wants_cudnn_frontend CONFIGURE-OPTION...: whether that build would use the headers.
wants_cudnn_frontend() {
    local option named='' path=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin nvcc=${NVCC:-nvcc}
    for option; do
        case $option in
        --without-cud* | --with-cud*=no | --without-nccl | --disable-worker) return 1 ;;
        --with-cudnn-frontend=*) return 1 ;;
        --with-cudnn | --with-cudnn=*) named=yes ;;
        --with-cuda=/*) path=${option#*=}/bin:$path ;;
        NVCC=*) nvcc=${option#*=} ;;
        esac
    done
    [[ $named ]] || PATH=$path "$nvcc" -E -x c -include cudnn_version.h /dev/null &>/dev/null
}

fetch_cudnn_frontend() {
    fetch_headers "$CUDNN_FRONTEND" include nvidia-cudnn-frontend "$CUDNN_FRONTEND_VERSION" \
        "$CUDNN_FRONTEND_SHA256" "${CUDNN_FRONTEND_WHEEL[@]}"
}
