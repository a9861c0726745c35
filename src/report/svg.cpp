#include "report/svg.hpp"

#include <fmt/core.h>

#include "report/terminal.hpp"

namespace lanewise::report {

std::string svg_text(double x, double y, std::string_view text, std::string_view attributes) {
  std::string escaped;
  for (const char letter : printable(text)) {
    escaped += letter == '&'   ? "&amp;"
               : letter == '<' ? "&lt;"
               : letter == '>' ? "&gt;"
                               : std::string(1, letter);
  }
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped);
}

std::string svg_rectangle(double x, double y, double width, double height,
                          std::string_view attributes, std::string_view body) {
  return fmt::format("<rect x='{:g}' y='{:g}' width='{:g}' height='{:g}' {}>{}</rect>\n", x, y,
                     width, height, attributes, body);
}

std::string svg_picture(double width, double height, std::string_view attributes,
                        std::string_view body) {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' class='picture' width='{0:.0f}' height='{1:.0f}' "
      "viewBox='0 0 {0:.0f} {1:.0f}' fill='currentColor' {2}>\n"
      "<rect class='paper' width='100%' height='100%' fill='white'/>\n{3}</svg>\n",
      width, height, attributes, body);
}

}  // namespace lanewise::report
