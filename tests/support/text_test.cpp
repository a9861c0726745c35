#include "support/text.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/kernel_filter.hpp"

namespace lanewise {
namespace {

TEST(Text, SpellsNumbersWithoutRoundingToAllOrNothing) {
  EXPECT_EQ(with_commas(1234567), "1,234,567");
  EXPECT_EQ(abbreviated(9999), "9,999");
  EXPECT_EQ(abbreviated(12345), "12.3 k");
  EXPECT_EQ(abbreviated(999999), "1.00 M");
  EXPECT_EQ(abbreviated(~std::uint64_t{0}), "18.4 E");
  EXPECT_EQ(percent(0.99999), "99.9%");
  EXPECT_EQ(percent(1e-9), "<0.1%");
  EXPECT_EQ(percent(0.374), "37%");
}

TEST(Json, KeepsOrderAndWholeNumbers) {
  const std::string text = R"({"z":[18446744073709551615,-1,0.5,null,true],"a":{"\"\n":[]}})";
  EXPECT_EQ(Json::parse(text).dump(false), text);
  EXPECT_EQ(Json::parse(Json::parse(text).dump()).dump(false), text);
  EXPECT_EQ(Json::array({"\xE9", std::nan("")}).dump(false), "[\"\xEF\xBF\xBD\",null]");
}

TEST(Json, RefusesWhatIsMalformedOrUnexpected) {
  EXPECT_THROW(Json::parse("[1,"), JsonError);
  EXPECT_THROW(Json::parse(std::string(100, '[') + std::string(100, ']')), JsonError);
  EXPECT_THROW(Json::parse("-1").count(), JsonError);
  EXPECT_THROW(Json::parse("{}").at("key"), JsonError);
}

TEST(KernelFilter, SearchesEveryFormOfTheName) {
  const std::string symbol = "_Z4blurILi3EEvPf";  // void blur<3>(float*)
  for (const char* pattern : {"", "^_Z4", "^blur<\\d>$", "float\\*", "sharpen|blur", "<[\\d]+>"}) {
    EXPECT_TRUE(KernelFilter(pattern).matches(symbol)) << pattern;
  }
  EXPECT_FALSE(KernelFilter("^lur").matches(symbol));
  EXPECT_THROW(KernelFilter("blur("), InputError);
}

}  // namespace
}  // namespace lanewise
