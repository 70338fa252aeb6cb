// What the tests of models/ share.
#ifndef LAYERTAP_TESTS_MODELS_FIXTURES_H_
#define LAYERTAP_TESTS_MODELS_FIXTURES_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "layertap/core/tensor_map.h"

namespace layertap::testing {

// The scripts in tools/references write it.
inline constexpr std::string_view kModelData = "tests/models/data/";

uint32_t Fnv1a(std::string_view text);

// The bytes of a safetensors file with this header.
std::string WithHeader(std::string_view header, std::string_view data = {});
// The same for tensors of f32 or i64.
std::string ToSafetensors(const TensorMap& tensors);

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_MODELS_FIXTURES_H_
