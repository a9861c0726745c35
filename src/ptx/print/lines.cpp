#include "ptx/print/lines.hpp"

#include <fmt/core.h>

#include <tuple>

#include "ptx/syntax/lexer.hpp"

namespace lanewise::ptx {
namespace {

constexpr std::uint32_t kFirstVersionWithInlining = 72;

}  // namespace

LinePrinter::LinePrinter(const Module& module, std::string& text) : module_(module), text_(text) {
  std::map<std::tuple<Place, std::uint32_t, std::string_view>, std::uint32_t> firsts;
  for (std::uint32_t id = 0; id < module.origins.size(); ++id) {
    const Origin& origin = module.origins[id];
    first_alike_.push_back(
        firsts.try_emplace({place_of(id), call_site_of(origin), function_of(origin)}, id)
            .first->second);
  }
}

// A call site always stands before the origins that refer to it.
std::uint32_t LinePrinter::call_site_of(const Origin& origin) const {
  const bool is_printed =
      origin.inlined_at != kNone && module_.version >= kFirstVersionWithInlining;
  return is_printed ? first_alike_.at(origin.inlined_at) : kNone;
}

std::string_view LinePrinter::function_of(const Origin& origin) const {
  if (call_site_of(origin) == kNone || origin.function == kNone) return {};
  return module_.inlined_functions[origin.function];
}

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
  if (origin != kNone && first_alike_[origin] != current_) print_loc(first_alike_[origin]);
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
  if (const std::uint32_t caller = call_site_of(at); caller != kNone) {
    const Place site = place_of(caller);
    const auto latest = latest_at_.find(site);
    if (latest == latest_at_.end() || latest->second != caller) print_loc(caller);
    const std::string_view name = function_of(at);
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
