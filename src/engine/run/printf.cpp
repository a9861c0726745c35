#include "engine/run/printf.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <string_view>

#include "support/align.hpp"

namespace lanewise::engine {
namespace {

constexpr int kWidestField = 1 << 20;  // the size of CUDA's whole output buffer

class Printer {
 public:
  Printer(const MemoryReader& read, std::string_view format, std::uint64_t arguments,
          std::string& text)
      : read_(read), rest_(format), next_(arguments), text_(text) {}

  int run() {
    while (!rest_.empty()) {
      text_ += take(std::min(rest_.find('%'), rest_.size()));
      if (!rest_.empty()) convert();
    }
    return used_;
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_any(std::string_view characters) {
    return take(rest_.find_first_not_of(characters));
  }

  std::uint64_t argument(unsigned bytes) {
    ++used_;
    next_ = align_up(next_, bytes) + bytes;
    return read_(next_ - bytes, bytes);
  }

  int number() {
    if (rest_.starts_with('*')) {
      take(1);
      return std::clamp(static_cast<int>(argument(4)), -kWidestField, kWidestField);
    }
    int value = 0;
    for (const char digit : take_any("0123456789"))
      value = std::min(value * 10 + (digit - '0'), kWidestField);
    return value;
  }

  template <typename T>
  void append(const std::string& specification, T value) {
    const int length = std::max(std::snprintf(nullptr, 0, specification.c_str(), value), 0);
    const std::size_t start = text_.size();
    text_.resize(start + length);
    std::snprintf(&text_[start], length + 1, specification.c_str(), value);
  }

  void convert() {
    const std::string_view whole = rest_;
    take(1);
    std::string specification = "%" + std::string(take_any("-+ #0"));
    if (const int width = number(); width != 0) specification += std::to_string(width);
    int precision = -1;
    if (rest_.starts_with('.')) {
      take(1);
      precision = number();
    }
    if (precision >= 0) specification += "." + std::to_string(precision);
    const std::string_view length = take_any("hlzjtL");
    const char conversion = rest_.empty() ? ' ' : take(1)[0];
    const auto is_one_of = [&](std::string_view conversions) {
      return conversions.find(conversion) != std::string_view::npos;
    };

    if (is_one_of("diouxX") && !length.empty() && length[0] != 'h') {
      append(specification + "ll" + conversion, static_cast<long long>(argument(8)));
    } else if (is_one_of("diouxX")) {
      append(specification + std::string(length.substr(0, length == "hh" ? 2 : 1)) + conversion,
             static_cast<int>(argument(4)));
    } else if (is_one_of("eEfFgGaA")) {
      append(specification + conversion, std::bit_cast<double>(argument(8)));
    } else if (conversion == 'c') {
      append(specification + 'c', static_cast<int>(argument(4)));
    } else if (conversion == 'p') {
      append(specification + 'p', reinterpret_cast<void*>(argument(8)));
    } else if (conversion == 's') {
      const std::uint64_t address = argument(8);
      append(specification + 's',
             (address == 0 ? "(null)" : read_string(read_, address, precision)).c_str());
    } else {
      text_ += conversion == '%' ? "%" : whole.substr(0, whole.size() - rest_.size());
    }
  }

  const MemoryReader& read_;
  std::string_view rest_;
  std::uint64_t next_;
  std::string& text_;
  int used_ = 0;
};

}  // namespace

std::string read_string(const MemoryReader& read, std::uint64_t address, std::size_t most) {
  std::string text;
  while (text.size() < most) {
    const auto character = static_cast<char>(read(address + text.size(), 1));
    if (character == '\0') break;
    text += character;
  }
  return text;
}

int format_printf(const MemoryReader& read, std::uint64_t format, std::uint64_t arguments,
                  std::string& text) {
  return format == 0 ? -1 : Printer(read, read_string(read, format), arguments, text).run();
}

}  // namespace lanewise::engine
