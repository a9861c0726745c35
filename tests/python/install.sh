#!/usr/bin/env bash
# install.sh ENVIRONMENT CUDA_ROOT DRIVER_FOLDER
# Installs requirements.txt into a virtual environment, unless that has been done.
set -euo pipefail
environment=$1 cuda=$2 driver=$3
requirements=$(dirname "$0")/requirements.txt
if cmp -s "$requirements" "$environment/installed.txt"; then exit; fi

[[ -x $environment/bin/pip ]] || /usr/bin/python3 -m venv "$environment"

# PyCUDA comes as source, and reads its build options from the home folder alone. Without
# optimisation it compiles several times as fast, and pip keeps the wheel.
cat >"$environment/.aksetup-defaults.py" <<END
CUDA_ROOT = "$cuda"
CUDADRV_LIB_DIR = ["$driver"]
CUDA_ENABLE_CURAND = False
CXXFLAGS = ["-O0", "-g0", "-w"]
END
XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} XDG_CONFIG_HOME=${XDG_CONFIG_HOME:-$HOME/.config} \
  HOME=$environment "$environment/bin/pip" install --quiet --no-compile -r "$requirements"
# CUDA 12's headers and runtime, apart from the packages that look for a toolkit.
"$environment/bin/pip" install --quiet --no-compile --upgrade --target "$environment/cuda12" \
  nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86
cp "$requirements" "$environment/installed.txt"
