#include "sweep/helpers.hpp"
#include "sweep/measurements.hpp"
#include "sweep/score.hpp"
#include "sweep/statistics.hpp"

namespace lanewise::sweep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class MeasuredTest : public SweepTest {
 protected:
  // In microseconds, in the order of the space.
  std::vector<double> times(const std::string& text) {
    const Measurements read =
        parse_measurements(normalize_text(text), file, spec, {model::find_device("rtx3090")});
    notes = read.notes;
    std::vector<double> result;
    for (const auto& [point, measured] : read.by_gpu.at(0)) result.push_back(measured.time_us);
    return result;
  }

  std::string error(const std::string& text) {
    return error_of([&] { times(text); });
  }

  Spec spec = toml("[macros]\nN = 100\n[parameters]\nBLOCK = [64, 1024]\nF = [0.5]\n");
  MeasuredFile file{"m.csv"};
  Texts notes;
};

TEST_F(MeasuredTest, SpreadsheetsFilesReadTheSame) {
  for (const char* text :
       {"BLOCK,time_ms\n64,1.5\n1024,2000.25\n",
        "\xEF\xBB\xBF"
        "BLOCK;F;time_ms\r\n64;0,5;1,5\r\n;;\r\n\r\n1024;0,50;2000,25",
        "sep=;\nTimes, second try;;\n\nBlock ;Time (ms);\n64;1,5;\n1.024;2.000,25;\n",
        "\"BLOCK\",\"note\",\"time_ms\"\n\"64\",\"a "
        "\"\"b\"\",\nc\",\"1.5\"\n\"1,024\",,\"2,000.25\"\n",
        "BLOCK,time_ms\r64,\"1,5\"\r1024,\"2000,25\"\r",
        "time [\xC2\xB5s]\tBLOCK\n1.5E+03\t64.0\n2\xC2\xA0"
        "000\xC2\xA0"
        "250\t1024\n",
        "BLOCK,time_s\n64,0.0015\nBLOCK,time_s\n# again\n1024,2.00025\n"}) {
    EXPECT_THAT(times(text), ElementsAre(testing::DoubleEq(1500), testing::DoubleEq(2000250)))
        << text;
    EXPECT_THAT(notes, testing::IsEmpty()) << text;
  }
}

TEST_F(MeasuredTest, OnlyTheRowsOfThisGpuAndProblemCount) {
  EXPECT_THAT(times("gpu,N,BLOCK,time_us\nNVIDIA GeForce RTX 3090,100,64,1\nRTX "
                    "3090,100,64,9\nrtx3090,100,64,2\n"
                    "RTX 3090 Ti,100,64,50\nRTX 3090,200,64,60\nRTX 3090,100,32,70\nRTX "
                    "3090,100,1024,Failed\n"),
              ElementsAre(2));
  EXPECT_THAT(notes,
              ElementsAre(HasSubstr("does not list, the first on line 7"),
                          HasSubstr("without a time, the first on line 8"), HasSubstr("median")));
}

TEST_F(MeasuredTest, NothingAmbiguousIsGuessed) {
  const std::string thousands = "BLOCK;time_us\n64;1.234\n";
  const std::string variants = "BLOCK,kind,time_us\n64,old,1\n64,new,2\n";
  const std::string unitless = "BLOCK,time\n64,1\n";
  EXPECT_THAT(error(thousands),
              HasSubstr("m.csv:2: error: time_us: '1.234' could be 1.234 or 1234"));
  EXPECT_THAT(error(variants), HasSubstr("--where 'kind=old'"));
  EXPECT_THAT(error(unitless), HasSubstr("--time-column time:ms"));
  file = {"m.csv", {}, "", ','};
  EXPECT_THAT(times(thousands), ElementsAre(1234));
  file = {"m.csv", {"kind=new"}};
  EXPECT_THAT(times(variants), ElementsAre(2));
  file = {"m.csv", {"kind=2.5"}};
  EXPECT_THAT(times("BLOCK;kind;time_us\n64;1.5;1\n64;2.5;2\n"), ElementsAre(2));
  file = {"m.csv", {}, "time:ms"};
  EXPECT_THAT(times(unitless), ElementsAre(1000));
}

TEST_F(MeasuredTest, MistakesHaveTheirLine) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "m.csv:1: error: no row names a parameter"},
           {"BLOCK,time_us\n", "no rows below"},
           {"\nF,time_us\n0.5,1\n", "m.csv:2: error: there is no column 'BLOCK'"},
           {"BLOCK,time_us,time_ms\n64,1,2\n", "mean the same"},
           {"BLOCK,time_us\n64,1,5\n", "m.csv:2: error: this row has 3 cells"},
           {"BLOCK,time_us\n64,1\n64,\"2\n", "m.csv:3: error: a quote is not closed"},
           {"BLOCK,time_us\n64,1.5 ms\n", "m.csv:2: error: time_us: '1.5 ms' is not a number"},
           {"BLOCK;time_us\n64;1,5\n1024;2.5\n",
            "m.csv:3: error: time_us: '2.5' does not have ','"},
           {"gpu,BLOCK,time_us\nT4,64,1\n", "gpu = rtx3090; the column holds T4"},
           {"N,BLOCK,time_us\n7,64,1\n", "N = 100; the column holds 7"}}) {
    EXPECT_THAT(error(text), HasSubstr(message));
  }
}

TEST(Statistics, TiesShareTheirRanks) {
  EXPECT_DOUBLE_EQ(*rank_correlation({1, 2, 3, 4, 5}, {5, 6, 7, 8, 7}), 8 / std::sqrt(95.0));
  EXPECT_DOUBLE_EQ(*rank_correlation({1, 10, 1000}, {3, 2, 1}), -1);
  EXPECT_FALSE(rank_correlation({1, 2}, {3, 3}));
  EXPECT_EQ(median({9, 1, 4, 2}), 3);
}

TEST(Score, TheShortlistIsJudgedAgainstAllThatWereMeasured) {
  std::vector<std::pair<Outcome, Measured>> pairs;
  for (const double time : {60, 50, 40, 30, 20, 10})
    pairs.push_back({{.time_us = time}, {2 * time}});
  const Score halved = *score(pairs);
  EXPECT_DOUBLE_EQ(halved.mean_error, 0.5);
  EXPECT_DOUBLE_EQ(halved.bias, 0.5);
  EXPECT_NEAR(halved.mean_error_without_bias, 0, 1e-12);
  EXPECT_EQ(halved.shortlist_loss, 0);
  pairs[0].second.time_us = 16;  // ranked sixth
  EXPECT_DOUBLE_EQ(score(pairs)->shortlist_loss, 0.25);
  pairs.push_back({{Outcome::Status::does_not_fit}, {10}});
  EXPECT_DOUBLE_EQ(score(pairs)->shortlist_loss, 1);
  EXPECT_EQ(score(pairs)->count, 6);
  EXPECT_FALSE(score({pairs.back()}));
}

}  // namespace
}  // namespace lanewise::sweep
