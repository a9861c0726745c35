// The sizes beyond which PTX is refused. docs/ptx.md lists them.
#pragma once

#include <cstdint>

namespace lanewise::ptx {

inline constexpr std::uint64_t kMaxTextBytes = std::uint64_t{1} << 30;
inline constexpr std::uint64_t kMaxVariableBytes = std::uint64_t{1} << 40;
inline constexpr std::uint64_t kMaxInitialBytes = std::uint64_t{1} << 30;  // of a whole module
inline constexpr std::uint64_t kMaxAlignment = std::uint64_t{1} << 30;
inline constexpr unsigned kMaxNesting = 256;  // of scopes, and of constant expressions
inline constexpr unsigned kMaxDimensions = 32;
inline constexpr unsigned kMaxModifiers = 32;

// The length of all the names that name<N> and calls' tables stand for in a module. Registers do
// not count.
inline constexpr std::uint64_t kMaxExpandedBytes = std::uint64_t{1} << 20;

// Frames of inlining beyond this depth are folded into the outermost call site.
inline constexpr unsigned kMaxInlineDepth = 256;

}  // namespace lanewise::ptx
