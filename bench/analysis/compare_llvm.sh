#!/usr/bin/env bash
# Counts the conditional branches that LLVM's print<uniformity> proves uniform in each CUDA file
# (the examples, by default), and those that Lanewise does in the PTX made from the same IR.
# Neither is told the block's shape. Needs clang-19 and llvm-19.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
(($#)) || set -- "$root"/examples/*.cu
cuda=$(dirname "$(dirname "$(realpath "$(sed -n 's/^LANEWISE_NVCC:[A-Z]*=//p' "$root/build/CMakeCache.txt")")")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
# Clang 19 includes headers that CUDA 13 has dropped, or keeps in another package.
touch "$work"/{texture_fetch_functions.h,curand_mtgp32_kernel.h}

printf '%-16s %16s %16s\n' file LLVM Lanewise
for file in "$@"; do
  clang++-19 -x cuda --cuda-device-only --cuda-path="$cuda" --cuda-gpu-arch=sm_80 -w -O2 \
    -D_NV_RSQRT_SPECIFIER= -I"$work" -S -emit-llvm "$file" -o "$work/all.ll"
  # Only what the kernels use is compared.
  kernels=$(sed -n 's/.*ptr @\([^,]*\), !"kernel".*/\1/p' "$work/all.ll" | paste -sd,)
  opt-19 -passes=internalize,globaldce -internalize-public-api-list="$kernels" "$work/all.ll" -o "$work/k.bc"
  opt-19 -passes='print<uniformity>' -disable-output "$work/k.bc" 2>&1 |
    grep -E '^ *(DIVERGENT:)? *(br i1|switch) ' > "$work/llvm.txt"
  llc-19 -mcpu=sm_80 "$work/k.bc" -o "$work/k.ptx"
  "$root/build/bin/lanewise" analyze "$work/k.ptx" --json - | grep '"class"' > "$work/lanewise.txt"
  printf '%-16s %10d of %2d %10d of %2d\n' "$(basename "$file")" \
    "$(grep -vc DIVERGENT "$work/llvm.txt")" "$(wc -l < "$work/llvm.txt")" \
    "$(grep -c uniform "$work/lanewise.txt")" "$(wc -l < "$work/lanewise.txt")"
done
