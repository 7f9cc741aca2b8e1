// The demo's reader and model.
#include <sstream>

#include "demo/logistic.h"
#include "tests/support.h"

namespace tilewise::testing {
namespace {

demo::Dataset parse_libsvm(const std::string& text) {
  std::istringstream stream(text);
  demo::Labels labels;
  return demo::read_libsvm(stream, "file", labels);
}

/// Trains and tests on generated examples that `transform` has modified.
template <class Transform>
double compute_accuracy_after(Transform transform) {
  demo::Dataset train = demo::generate_dataset(4000, 1), test = demo::generate_dataset(1000, 2);
  std::ranges::for_each(train, transform);
  std::ranges::for_each(test, transform);
  return demo::LogisticModel(train).compute_accuracy(test);
}

}  // namespace

TEST(Libsvm, ParsesLineEndingsCommentsAndBom) {
  const demo::Dataset expected{{1, {{3, 1}, {10, 0.5}}}, {0, {{0, -2}}}, {0, {}}};
  for (const char* text : {
           "1 3:1 10:0.5\n0 0:-2\n0\n",
           "+1 3:1 10:.5\r\n-0 0:-2\r\n+0",
           "# title\r1 3:1 10:0.5\r0 0:-2\r0\r",
           "\xEF\xBB\xBF# title\n\n  1.0\t3:+1   10:5e-1 # note 4:4\n \r\n0.0 qid:7 0:-2#\n0\n\n",
       }) {
    EXPECT_EQ(parse_libsvm(text), expected) << text;
  }
}

TEST(Libsvm, ReportsMalformedLineNumber) {
  for (const std::string line :
       {"nan 1:1", "yes 1:1", "1:1", "1 7", "1 7:", "1 :1", "1 -7:1", "1 1.5:1", "1 7:1,5",
        "1 7:nan", "1 7:1e999", "1 7:1:1", "1 18446744073709551616:1", "+-1 7:1"}) {
    EXPECT_THAT(
        [&] { parse_libsvm("# comment\r\n\n1 1:1\r\n" + line + "\n"); },
        ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("file, line 4: ")))
        << line;
  }
  EXPECT_THROW(parse_libsvm("# nothing\n"), std::runtime_error);
  demo::Labels labels;
  EXPECT_THROW(demo::read_libsvm("no such file", labels), std::system_error);
}

TEST(Libsvm, RejectsThirdLabelInEitherFile) {
  const auto throws_at_line_3 = ::testing::ThrowsMessage<std::runtime_error>(
      ::testing::HasSubstr("file, line 3: \"1\" is a third label, after -1 and 0"));
  EXPECT_THAT([] { parse_libsvm("0\n-1\n1\n"); }, throws_at_line_3);
  std::istringstream test_file("0\n0\n1\n");
  demo::Labels training_labels{-1, 0};
  EXPECT_THAT([&] { demo::read_libsvm(test_file, "file", training_labels); }, throws_at_line_3);
  EXPECT_THROW(demo::LogisticModel(parse_libsvm("1 1:1\n1 2:1\n")), std::runtime_error);
}

TEST(Libsvm, AccuracyIsInvariantToLabelOffsetAndFeatureScale) {
  const double expected = compute_accuracy_after([](demo::Example&) {});
  EXPECT_GT(expected, 0.85);
  for (const double offset : {-1, 1, 2}) {
    EXPECT_EQ(compute_accuracy_after([&](demo::Example& e) { e.label += offset; }), expected);
  }
  for (const double unit : {1e-200, 0.01, 5e4, 1e200}) {
    const auto rescale = [&](demo::Example& example) {
      for (demo::Feature& feature : example.features) feature.value *= feature.id % 3 ? unit : 1;
    };
    EXPECT_NEAR(compute_accuracy_after(rescale), expected, 0.002) << unit;
  }
}

TEST(Libsvm, LearnsFeatureWithLargeMean) {
  std::mt19937 rng(1);
  const auto add_column = [&](demo::Example& example) {
    example.features.push_back({5000, 50000 + 100 * example.label + static_cast<int>(rng() % 50)});
  };
  EXPECT_GT(compute_accuracy_after(add_column), 0.99);
}

TEST(Libsvm, TrainingFindsASparseAccurateModel) {
  const demo::LogisticModel model(demo::generate_dataset(10000, 1));
  EXPECT_GT(model.compute_accuracy(demo::generate_dataset(2000, 2)), 0.9);
  EXPECT_GT(std::count(model.get_weights().begin(), model.get_weights().end(), 0.0f), 500);
}

TEST(Libsvm, LargeAndUnseenIdsAllocateNoExtraWeights) {
  std::string text;
  for (int i = 0; i < 50; ++i) text += "1 18446744073709551615:1\n0 2:1\n";
  const demo::LogisticModel model(parse_libsvm(text));
  EXPECT_EQ(model.get_weights().size(), 3U);
  EXPECT_EQ(model.compute_accuracy(parse_libsvm("1 18446744073709551615:1 5:1\n0 2:1\n")), 1);
}

}  // namespace tilewise::testing
