// The simulated GPUs of a rehearsal of the hardware check.
#ifndef LAYERTAP_TESTS_CUDA_REHEARSAL_CARDS_H_
#define LAYERTAP_TESTS_CUDA_REHEARSAL_CARDS_H_

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "layertap/tests/cuda/sim/sim.h"

namespace layertap::sim {

// Two cards. With SIMULATE_FREE_BYTES there is one, which has that much memory. With
// SIMULATE_WRONG_GPU, the first one's products are wrong.
inline void ConfigureForRehearsal() {
  Setup setup = {.cards = {2, Card{.memory = 256 << 20}}, .schedule = Schedule::kRandom};
  const char* free = std::getenv("SIMULATE_FREE_BYTES");
  if (free != nullptr && absl::SimpleAtoi(free, &setup.cards[0].memory)) setup.cards.resize(1);
  if (std::getenv("SIMULATE_WRONG_GPU") != nullptr) setup.faults.wrong_gpu = 0;
  Configure(setup);
}

}  // namespace layertap::sim

#endif  // LAYERTAP_TESTS_CUDA_REHEARSAL_CARDS_H_
