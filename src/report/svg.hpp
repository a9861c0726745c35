// The parts of SVG pictures, which serve as files and inside pages. What is drawn in currentColor
// is black in a file, and follows a page's light or dark scheme.
#pragma once

#include <string>
#include <string_view>

namespace lanewise::report {

// `text` may hold any bytes. `attributes` and `body` are markup.
std::string svg_text(double x, double y, std::string_view text, std::string_view attributes = {});
std::string svg_rectangle(double x, double y, double width, double height,
                          std::string_view attributes, std::string_view body = {});
std::string svg_picture(double width, double height, std::string_view attributes,
                        std::string_view body);

}  // namespace lanewise::report
