// The failures that Lanewise keeps apart: bad input, which says where it is and how to mend it,
// and bugs of its own. (A fault in the user's kernel is a result, engine::Fault.)
#pragma once

#include <cstdint>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace lanewise {

// A place in a file. Line 0 means the file as a whole, and an empty name means no place.
struct Location {
  std::string file;
  std::uint32_t line = 0;

  bool operator==(const Location&) const = default;
};

// "file:line", or as much of it as is known.
std::string to_string(const Location& where);

// A message as a compiler prints it, "file:line: error: cause", with the fix on a second line.
std::string format_diagnostic(const Location& where, std::string_view severity,
                              std::string_view cause, std::string_view fix = {});

// Bad usage or input: exit status 2. what() is the whole message.
class InputError : public std::runtime_error {
 public:
  InputError(Location where, std::string cause, std::string fix = {});

  const Location& where() const { return where_; }
  const std::string& cause() const { return cause_; }
  const std::string& fix() const { return fix_; }

 private:
  Location where_;
  std::string cause_;
  std::string fix_;
};

// A broken invariant of Lanewise's own.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(std::string_view what,
                         std::source_location where = std::source_location::current());
};

}  // namespace lanewise
