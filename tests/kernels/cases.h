// The conformance table: small graphs that cover each op, with sizes that are odd on purpose.
#ifndef LAYERTAP_TESTS_KERNELS_CASES_H_
#define LAYERTAP_TESTS_KERNELS_CASES_H_

#include <string>
#include <vector>

#include "layertap/graph/model.h"

namespace layertap::testing {

struct ConformanceCase {
  std::string name;
  Model model;
};

const std::vector<ConformanceCase>& ConformanceCases();

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_KERNELS_CASES_H_
