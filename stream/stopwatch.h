#ifndef LAYERTAP_STREAM_STOPWATCH_H_
#define LAYERTAP_STREAM_STOPWATCH_H_

#include <chrono>

namespace layertap {

// Measures the time since it was made.
class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace layertap

#endif  // LAYERTAP_STREAM_STOPWATCH_H_
