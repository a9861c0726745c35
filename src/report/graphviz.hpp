// Runs Graphviz's `dot`.
#pragma once

#include <string>

namespace lanewise::report {

// Lays out the graphs of `text`, and gives them in `format`, such as "svg". Throws InputError if
// `dot` is missing or fails. `alternative` ends the message's fix, as in ", or use --dot".
std::string run_dot(const std::string& text, const std::string& format,
                    const std::string& alternative = {});

}  // namespace lanewise::report
