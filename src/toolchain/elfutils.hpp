// Calls into libelf and libdw, as in ELFUTILS(elf_getscn)(elf, index).
//
// They are loaded on first use, and not linked. This code is part of libcudart, and linking would
// put them, with zlib, liblzma and libbz2, ahead of the copies that a target brings. Their static
// libraries cannot go into a shared one. A target whose kernels come as PTX never loads them.
#pragma once

#include <gelf.h>

#include <memory>
#include <string_view>

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a function's name
#define ELFUTILS(name)                                                                    \
  [] {                                                                                    \
    static const auto function = reinterpret_cast<decltype(&name)>(find_elfutils(#name)); \
    return function;                                                                      \
  }()
// NOLINTEND(bugprone-macro-parentheses)

namespace lanewise::toolchain {

// Throws InputError if the function's library is not installed.
void* find_elfutils(const char* function);

// An ELF file or an archive, which is only read. Null if libelf refuses it, which libelf's
// functions answer with an error.
std::shared_ptr<Elf> open_elf(std::string_view bytes);

}  // namespace lanewise::toolchain
