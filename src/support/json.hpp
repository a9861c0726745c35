// A JSON value that is cheap to include. Objects keep their keys in the order added.
//
//   Json kernel = Json::object({{"name", name}, {"launches", 3}, {"lines", Json::array()}});
//   kernel["lines"].push_back(...);
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace lanewise {

// Text that is not JSON, or a value that is not what its reader expects. The reader knows the file,
// and turns this into an InputError.
class JsonError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  Json();  // null
  Json(std::nullptr_t);
  Json(bool value);
  Json(double value);  // written as null if it is not finite
  template <std::signed_integral T>
  Json(T value) : value_(std::int64_t{value}) {}
  template <std::unsigned_integral T>
  Json(T value) : value_(std::uint64_t{value}) {}
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <class T>
  Json(const std::vector<T>& values) : Json(array(Array(values.begin(), values.end()))) {}

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json array(Array elements = {});
  static Json object(Object members = {});

  // Throws JsonError for malformed text, and for nesting deeper than kMaxDepth.
  static Json parse(std::string_view text);
  // Also lists the line of each value, in the order in which they start, and then that of an error.
  static Json parse(std::string_view text, std::vector<std::uint32_t>& lines);
  static constexpr std::size_t kMaxDepth = 64;

  // Bytes that are not UTF-8 become U+FFFD. Indented text ends with a newline.
  std::string dump(bool indented = true) const;

  // Building. A null value becomes an object or an array as needed.
  Json& operator[](std::string_view key);
  void push_back(Json element);

  // Reading. Each throws JsonError if the value is of another kind, or the key or index is absent.
  bool is_null() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;
  bool boolean() const;
  double number() const;
  std::uint64_t count() const;  // a whole number, 0 or more
  const std::string& string() const;
  const Array& elements() const;
  const Object& members() const;
  const Json& at(std::string_view key) const;
  const Json& at(std::size_t index) const;
  const Json* find(std::string_view key) const;  // null if absent

 private:
  friend class JsonWriter;
  std::variant<std::nullptr_t, bool, std::int64_t, std::uint64_t, double, std::string, Array,
               Object>
      value_;
};

}  // namespace lanewise
