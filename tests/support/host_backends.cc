#include "layertap/tests/support/backends.h"

namespace layertap::testing {

std::vector<TestBackend> TestBackends() {
  return {{.name = "cpu", .kind = "cpu"},
          {.name = "reference", .kind = "reference", .separate_memories = true}};
}

}  // namespace layertap::testing
