// Puts a chain of causes into a few notes on source lines.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/cause.hpp"
#include "support/error.hpp"

namespace lanewise::findings {

struct Note {
  Location where;
  std::string text;
};

using LineOf = std::function<const Location&(const ptx::Place&)>;

// From the source of the divergence on. `subject` is the place that is being explained.
std::vector<Note> notes_of(const ptx::Module& module, const analysis::Explanation& explanation,
                           const ptx::Place& subject, const LineOf& line_of);

}  // namespace lanewise::findings
