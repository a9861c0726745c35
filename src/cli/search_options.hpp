// The options of `lanewise optimize` that belong to the pass `schedule`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/subcommand.hpp"
#include "model/device.hpp"
#include "optimize/gpu/card.hpp"
#include "optimize/schedule/search.hpp"

namespace lanewise::cli {

class SearchSetup {
 public:
  void add_options(Subcommand& command);

  // Throws InputError if one of the options was given.
  void refuse_options() const;

  // Opens the card and the checkpoint, to which the result refers.
  optimize::SearchOptions open(const model::Device& device, jobs::Ranks& ranks, unsigned threads,
                               bool has_launches);

  const std::filesystem::path& checkpoint_path() const { return checkpoint_path_; }

 private:
  void open_card(const model::Device& device, const jobs::Ranks& ranks, bool has_launches);

  std::string objective_;
  std::string method_;
  std::string feedback_;
  std::optional<unsigned> budget_;
  std::optional<std::uint64_t> seed_;
  bool no_alias_ = false;
  std::filesystem::path checkpoint_path_;
  optimize::CardOptions card_options_;

  std::optional<optimize::Card> card_;
  optimize::Checkpoint checkpoint_;
};

}  // namespace lanewise::cli
