#include "layertap/core/option_names.h"

#include <gtest/gtest.h>

namespace layertap {
namespace {

constexpr std::string_view kMessage =
    "the model's 'options.mean' lacks a size: give options.image_size, options.model_args or "
    "(options.format=npy), or name options.taps. See its options. Or not";

TEST(OptionNames, BecomeFlagsOutsideQuotes) {
  EXPECT_EQ(WithFlags(kMessage),
            "the model's 'options.mean' lacks a size: give --image-size, --model-arg or "
            "(--format npy), or name -t. See its options. Or not");
}

TEST(OptionNames, BecomeKeywordsOutsideQuotes) {
  EXPECT_EQ(WithKeywords(kMessage),
            "the model's 'options.mean' lacks a size: give image_size=, model_args= or "
            "(format=npy), or name taps=. See its options. Or not");
}

}  // namespace
}  // namespace layertap
