#include "report/html/page.hpp"

#include <fmt/core.h>

#include "support/error.hpp"
#include "support/output_path.hpp"

namespace lanewise::report {
namespace {

struct Asset {
  std::string_view folder;
  std::string_view extension;
  std::string_view text;
};

constexpr Asset kAssets[] = {
#include "html_assets.inc"
};

// The policy forbids every request, so a page cannot come to depend on a network.
constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>Lanewise</title>
)";

std::string assets(std::string_view folder, std::string_view extension) {
  std::string text;
  for (const Asset& asset : kAssets) {
    if (asset.folder == folder && asset.extension == extension) text += asset.text;
  }
  return text;
}

// In JSON a '<' stands only in strings, and without one nothing can end the element early.
void add_data(std::string& page, std::string_view id, const Json& data) {
  page += fmt::format(R"(<script type="application/json" id="{}">)", id);
  for (const char letter : data.dump(false)) {
    if (letter == '<') {
      page += "\\u003c";
    } else {
      page += letter;
    }
  }
  page += "</script>\n";
}

}  // namespace

void write_page(const std::filesystem::path& path, std::string_view kind, const Json& document,
                std::span<const Json> parts) {
  const std::string scripts = assets(kind, ".js");
  if (scripts.empty()) throw InternalError(fmt::format("there is no page '{}'", kind));
  std::string page = fmt::format(
      "{}<style>\n{}{}</style>\n<body>\n<noscript>This page needs JavaScript.</noscript>\n", kHead,
      assets("shared", ".css"), assets(kind, ".css"));
  add_data(page, "document", document);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    add_data(page, fmt::format("part-{}", index), parts[index]);
  }
  page += fmt::format("<script>\n'use strict';\n{}{}show({}_page);\n</script>\n</html>\n",
                      assets("shared", ".js"), scripts, kind);
  write_output(path, page);
}

}  // namespace lanewise::report
