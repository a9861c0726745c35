#include "ptx/print/lines.hpp"

#include <fmt/core.h>

#include "ptx/syntax/lexer.hpp"

namespace lanewise::ptx {
namespace {

constexpr std::uint32_t kFirstVersionWithInlining = 72;

}  // namespace

void LinePrinter::print_files() {
  for (std::size_t file = 0; file < module_.files.size(); ++file) {
    text_ += fmt::format(".file {} {}\n", file + 1, string_token(module_.files[file]));
  }
}

void LinePrinter::start_function() {
  current_ = kNone;
  latest_at_.clear();
}

void LinePrinter::move_to(std::uint32_t origin) {
  if (origin != kNone && origin != current_) print_loc(origin);
}

LinePrinter::Place LinePrinter::place_of(std::uint32_t origin) const {
  const Origin& at = module_.origins[origin];
  return {at.file + 1, at.line, at.column};
}

// inlined_at refers to the latest .loc at a place, so the call site's own .loc may have to go
// first.
void LinePrinter::print_loc(std::uint32_t origin) {
  const Origin& at = module_.origins[origin];
  std::string inlining;
  if (at.inlined_at != kNone && module_.version >= kFirstVersionWithInlining) {
    const Place site = place_of(at.inlined_at);
    const auto latest = latest_at_.find(site);
    if (latest == latest_at_.end() || latest->second != at.inlined_at) print_loc(at.inlined_at);
    const std::string_view name =
        at.function == kNone ? std::string_view() : module_.inlined_functions[at.function];
    const auto [number, is_new] = name_numbers_.try_emplace(name, names_.size());
    if (is_new) names_.push_back(name);
    inlining = fmt::format(", function_name $L__inlined{}, inlined_at {} {} {}", number->second,
                           site[0], site[1], site[2]);
  }
  const Place place = place_of(origin);
  text_ += fmt::format("\t.loc {} {} {}{}\n", place[0], place[1], place[2], inlining);
  latest_at_[place] = current_ = origin;
}

void LinePrinter::print_names() {
  if (names_.empty()) return;
  text_ += "\n.section .debug_str\n{\n";
  for (std::size_t number = 0; number < names_.size(); ++number) {
    text_ += fmt::format("$L__inlined{}:\n.b8 ", number);
    for (const unsigned char byte : names_[number]) text_.append(std::to_string(byte)).append(",");
    text_ += "0\n";
  }
  text_ += "}\n";
}

}  // namespace lanewise::ptx
