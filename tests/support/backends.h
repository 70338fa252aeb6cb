// Lets one suite run on every backend. A test program links one definition of TestBackends.
#ifndef LAYERTAP_TESTS_SUPPORT_BACKENDS_H_
#define LAYERTAP_TESTS_SUPPORT_BACKENDS_H_

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "layertap/parallel/executor.h"

namespace layertap::testing {

struct TestBackend {
  // Options for devices 0 to `devices` - 1.
  ExecutorOptions Options(int devices = 1) const {
    ExecutorOptions options = base;
    options.devices.clear();
    for (int i = 0; i < devices; ++i) {
      options.devices += (i == 0 ? "" : ",") + kind + ":" + std::to_string(i);
    }
    return options;
  }

  // In the names of tests.
  std::string name;
  // "cpu"
  std::string kind;
  bool separate_memories = false;
  // The relative L2 error that one op may have against the reference.
  double op_tolerance = 2e-6;
  ExecutorOptions base;
};

inline void PrintTo(const TestBackend& backend, std::ostream* out) { *out << backend.name; }

std::vector<TestBackend> TestBackends();

using BackendTest = ::testing::TestWithParam<TestBackend>;

#define LAYERTAP_TEST_ON_EVERY_BACKEND(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(Backends, suite, ::testing::ValuesIn(TestBackends()), \
                           [](const auto& test) { return test.param.name; })

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_SUPPORT_BACKENDS_H_
