# shellcheck shell=bash
# Fetches the headers of NVIDIA's cudnn-frontend. Source it after shell.sh and packages.sh.

CUDNN_FRONTEND_VERSION=1.35.1
# Every wheel has the same headers, so every machine takes this one, and none of its code is run.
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

# unpack_cudnn_frontend SCRATCH
unpack_cudnn_frontend() {
    echo "nvidia-cudnn-frontend==$CUDNN_FRONTEND_VERSION --hash=sha256:$CUDNN_FRONTEND_SHA256" \
        >"$1/wanted" &&
        python3 -m venv "$1/venv" &&
        "$1/venv/bin/pip" download --no-deps --only-binary=:all: "${CUDNN_FRONTEND_WHEEL[@]}" \
            --retries=2 --require-hashes --requirement "$1/wanted" --dest "$1" &&
        python3 -m zipfile --extract "$1"/*.whl "$1/wheel" &&
        mkdir -p "${CUDNN_FRONTEND%/*}" &&
        mv --no-target-directory "$1/wheel/include" "$CUDNN_FRONTEND"
}

fetch_cudnn_frontend() {
    local scratch status=0
    [[ ! -d $CUDNN_FRONTEND ]] || return 0
    install_packages python3-venv || return
    say "fetching the headers of cudnn-frontend $CUDNN_FRONTEND_VERSION from PyPI"
    mkdir -p build && scratch=$(mktemp -d build/fetch.XXXXXX) || return
    quietly build/log/cudnn-frontend.log unpack_cudnn_frontend "$scratch" || status=$?
    rm -rf "$scratch"
    return "$status"
}
