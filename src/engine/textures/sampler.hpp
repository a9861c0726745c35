// Reads a texture as the programming guide's appendix on texture fetching describes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/texture.hpp"

namespace lanewise::engine {

using Texel = std::array<std::uint32_t, 4>;  // the bits of floats or of integers

// A place in one slice of a texture, or in a volume.
struct TexturePoint {
  unsigned dimensions = 1;
  std::array<float, 3> at{};
  std::uint64_t slice = 0;
  bool is_on_face = false;  // of a cubemap, so from 0 to 1 whatever the texture says
};

// The face that a direction points at, and the place on it.
TexturePoint point_on_cube(std::array<float, 3> direction, std::uint64_t layer);

// The texture's memory must be valid. The address of each texel that is read goes into `touched`.
class Sampler {
 public:
  Sampler(const Texture& texture, std::vector<std::uint64_t>& touched)
      : texture_(texture), touched_(touched) {}

  Texel fetch(std::array<std::int64_t, 3> index, unsigned dimensions, std::uint64_t slice,
              unsigned level = 0) const;
  Texel sample(const TexturePoint& point, float level) const;

  // One component of the four texels that filtering in two dimensions would read.
  Texel gather(const TexturePoint& point, unsigned component) const;

 private:
  struct Footprint {
    std::array<std::int64_t, 3> first{};
    std::array<float, 3> weights{};  // of the next texel along each axis
  };

  Footprint footprint(const TexturePoint& point, unsigned level, bool is_linear) const;
  Texel sample_level(const TexturePoint& point, unsigned level) const;
  Texel convert(const std::byte* stored) const;
  Texel border() const;
  bool gives_floats() const;

  const Texture& texture_;
  std::vector<std::uint64_t>& touched_;
};

}  // namespace lanewise::engine
