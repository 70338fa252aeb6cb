// Attention of one head, compiled for each instruction set.
//
// The lanes of a vector of scores are queries, so the softmax needs no sum across lanes, and a
// query's bytes depend neither on the other queries nor on hidden keys.
#ifndef LAYERTAP_KERNELS_CPU_SIMD_ATTENTION_H_
#define LAYERTAP_KERNELS_CPU_SIMD_ATTENTION_H_

#include <cstdint>

namespace layertap::cpu {

struct HeadShape {
  int64_t queries;
  int64_t keys;
  int64_t size;
  float scale;
  // How far a query sees to each side. The queries stand at the last positions of the keys.
  int64_t back;
  int64_t ahead;
  // From one token to the next. That of the bias is 0 if all queries share one line.
  int64_t query_pitch;
  int64_t key_pitch;
  int64_t value_pitch;
  int64_t bias_pitch;
  int64_t out_pitch;
};

struct Head {
  const float* queries;
  const float* keys;
  const float* values;
  // May be null.
  const float* bias;
  float* out;
};

struct AttentionLoops {
  // A multiple of 16. It grows with the keys, and not with the queries.
  int64_t (*scratch_floats)(const HeadShape& shape);
  // `scratch` is aligned to 64 bytes.
  void (*attend)(const HeadShape& shape, const Head& head, float* scratch);
};

// For the best instruction set that this processor has.
const AttentionLoops& BestAttentionLoops();

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_SIMD_ATTENTION_H_
